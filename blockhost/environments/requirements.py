"""Tells when a requirements file, or anything that it includes, has changed."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from blockhost._secret_files import decode_text
from blockhost.environments.errors import EnvironmentFailed

_INCLUDE = re.compile(r"(?:--requirements?|--constraints?|-r|-c)[=\s]*(.+)")
# What may come before a local path: an option, or the package's name and "@".
_BEFORE_A_PATH = re.compile(r"^((--editable|--find-links|-e|-f)[=\s]*|[^@/]+@\s*)?(file:(//)?)?")
_AFTER_A_PATH = re.compile(r"(?:\[.*\])?(?:\s*;.*|\s+--.*)?$")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def digest(path: str) -> str:
    """Returns a hash of what the file asks for. Comments and line endings do not count."""
    hashed = hashlib.sha256()
    try:
        for part in _parts(Path(path), Path(path).parent, set()):
            hashed.update(os.fsencode(part) + b"\n")
    except OSError as error:
        raise EnvironmentFailed(
            f"cannot read {error.filename or path}: {error.strerror}; check `requirements`"
        ) from None
    return hashed.hexdigest()


def _parts(file: Path, top: Path, seen: set[str]) -> Iterator[str]:
    """An included file counts from the file that names it, and a local package from `top`."""
    if (real := os.path.realpath(file)) in seen:
        return
    seen.add(real)
    for line in _lines(file):
        yield line
        if not (include := _INCLUDE.fullmatch(line)):
            yield from _local_package(line, top)
        elif "://" not in include[1] and "${" not in include[1]:
            yield from _parts(file.parent / include[1].strip("\"'"), top, seen)


def _lines(file: Path) -> Iterator[str]:
    try:
        text = decode_text(file.read_bytes())
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise EnvironmentFailed(f"{file} is not UTF-8 text; save it as UTF-8")
    lines = (re.sub(r"(^|\s)#.*", "", line).rstrip() for line in text.splitlines())
    return filter(None, map(str.strip, "\n".join(lines).replace("\\\n", "").splitlines()))


def _local_package(line: str, top: Path) -> Iterator[str]:
    """Yields what identifies the archive or folder that this line names, if it names one."""
    name = _AFTER_A_PATH.sub("", _BEFORE_A_PATH.sub("", line), count=1).strip("\"'")
    if not (name.startswith(".") or "/" in name or name.endswith(_ARCHIVES) or line[0] == "-"):
        return
    path = top / (unquote(name) if "file:" in line else name)
    if os.path.isfile(path):
        yield _hash_of(path)
    elif os.path.isdir(path):
        # An editable package stays in its folder, so a copy of the project needs its own build.
        yield os.path.abspath(path)
        for entry in sorted(path.iterdir()):
            if entry.name in _PROJECT_FILES:
                yield _hash_of(entry)
            elif entry.name.endswith(_ARCHIVES):
                yield entry.name


def _hash_of(path: Path) -> str:
    status = path.stat()
    return _hash_of_version(path, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _hash_of_version(path: Path, size: int, changed: int) -> str:
    """Remembers the hash, because `--reload` asks several times a second."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
