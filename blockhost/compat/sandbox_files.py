"""`backend.util.sandbox_files`: collects the files that a program has left in an E2B sandbox."""

import base64
import logging
import posixpath
import shlex
from typing import Any

from pydantic import BaseModel

from blockhost.model.media_types import get_mime_type

_log = logging.getLogger(__name__)

_TEXT_ENDINGS = """
    .bash .c .cc .cfg .cjs .conf .cpp .cs .css .csv .env .gitignore .go .graphql .h .hpp .htm .html
    .ini .java .js .json .jsonl .jsx .kt .less .log .lua .md .mjs .php .pl .properties .proto .py
    .r .rb .rs .rst .sass .scala .scss .sh .sql .svelte .swift .tex .tf .toml .ts .tsv .tsx .txt
    .vue .xml .yaml .yml .zsh dockerfile
"""
_TEXT = tuple(_TEXT_ENDINGS.split())


class SandboxFileOutput(BaseModel):
    path: str
    relative_path: str
    name: str
    content: str
    """The text of a text file, or a data URI for any other."""
    workspace_ref: str | None = None
    """Always None here, because workspaces belong to the AutoGPT platform."""


async def extract_and_store_sandbox_files(
    sandbox: Any,
    working_directory: str,
    execution_context: object,
    since_timestamp: str | None = None,
    text_only: bool = True,
) -> list[SandboxFileOutput]:
    """Returns the files below a folder of the sandbox, or only those changed after an ISO time.

    What cannot be listed or read is logged and left out.
    """
    folder = working_directory if working_directory.startswith("/") else f"./{working_directory}"
    found = []
    for path in await _paths(sandbox, folder, since_timestamp):
        name = posixpath.basename(path)
        is_text = name.lower().endswith(_TEXT)
        if text_only and not is_text:
            continue
        try:
            read = await sandbox.files.read(path, format="bytes")
        except Exception as error:
            _log.warning("cannot read %s in the sandbox: %s", path, error)
            continue
        data = read.encode() if isinstance(read, str) else bytes(read)
        content = data.decode(errors="replace") if is_text else _data_uri(path, data)
        relative = path.removeprefix(folder).lstrip("/")
        found.append(
            SandboxFileOutput(path=path, relative_path=relative, name=name, content=content)
        )
    return found


async def _paths(sandbox: Any, folder: str, since: str | None) -> list[str]:
    skipped = ["(", "-name", "node_modules", "-o", "-name", ".git", ")", "-prune"]
    wanted = ["-type", "f", *(["-newermt", since] if since else []), "-print0"]
    command = shlex.join(["find", "-H", folder, "-mindepth", "1", *skipped, "-o", *wanted])
    try:
        # One unreadable folder makes `find` fail, and E2B would then raise instead of answering.
        listing = await sandbox.commands.run(f"{command} || true")
    except Exception as error:
        _log.warning("cannot list %s in the sandbox: %s", folder, error)
        return []
    return sorted(filter(None, (listing.stdout or "").split("\0")))


def _data_uri(path: str, data: bytes) -> str:
    return f"data:{get_mime_type(path)};base64,{base64.b64encode(data).decode()}"
