"""Files that blocks hand to each other, kept in the scratch folder of their `graph_exec_id`."""

import asyncio
import base64
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args
from urllib.parse import unquote, urlsplit

from blockhost.model.files import is_reference, safe_name
from blockhost.model.media_types import (
    decode_base64,
    extension_for,
    get_mime_type,
    is_data_uri,
    is_web_url,
    parse_data_uri,
)
from blockhost.model.outcome import ErrorCode, RunFailed
from blockhost.process import scratch
from blockhost.sdk import front
from blockhost.sdk.fields import MediaFileType
from blockhost.sdk.host_work import host_work
from blockhost.sdk.http.client import Requests
from blockhost.sdk.settings import max_file_bytes

if TYPE_CHECKING:
    from blockhost.sdk.context import ExecutionContext

__all__ = [
    "MediaFileType",
    "get_exec_file_path",
    "get_mime_type",
    "parse_data_uri",
    "resolve_media_content",
    "store_media_file",
]

ReturnFormat = Literal["for_local_processing", "for_external_api", "for_block_output"]

MAX_FOLDER_BYTES = 1024**3

_PLATFORM_SCHEMES = ("workspace://", "gcs://", "gs://", "s3://")


def get_exec_file_path(graph_exec_id: str, path: str) -> str:
    """Returns the absolute path of `path` in the id's folder, or raises ValueError if outside."""
    return str(_inside(scratch.exec_folder(graph_exec_id, front.caller_name()), path))


async def store_media_file(
    file: str, execution_context: "ExecutionContext", *, return_format: ReturnFormat
) -> MediaFileType:
    """Brings a reference, a data URI, an http(s) URL or a stored name into the scratch folder.

    Returns the file's name there with "for_local_processing", and otherwise a data URI.
    """
    if return_format not in get_args(ReturnFormat):
        raise ValueError(f"return_format must be one of {', '.join(get_args(ReturnFormat))}")
    if not execution_context.graph_exec_id or not execution_context.user_id:
        raise ValueError("Files need an execution context with a graph_exec_id and a user_id")
    if file.startswith(_PLATFORM_SCHEMES):
        raise ValueError(
            f"{file.partition(':')[0]}:// references need the AutoGPT platform. "
            "Pass a data URI or an http(s) URL instead"
        )
    folder = scratch.exec_folder(execution_context.graph_exec_id, front.caller_name())
    if is_data_uri(file):
        name = await asyncio.to_thread(_store_data_uri, folder, file)
    elif is_web_url(file):
        name = await _download(folder, file)
    elif is_reference(file):
        name = await _fetch(folder, file)
    else:
        name = _find(folder, file)
    if return_format == "for_local_processing":
        return MediaFileType(name)
    return await asyncio.to_thread(_as_data_uri, folder, name)


async def resolve_media_content(
    content: str, execution_context: "ExecutionContext", *, return_format: ReturnFormat
) -> MediaFileType:
    """Calls `store_media_file` for a reference, data URI or URL. Returns other text as it is."""
    is_link = is_reference(content) or is_web_url(content) or content.startswith("workspace://")
    if is_link or is_data_uri(content):
        return await store_media_file(content, execution_context, return_format=return_format)
    return MediaFileType(content)


def _inside(folder: Path, name: str) -> Path:
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder):
        raise ValueError(f"The path {str(name)[:200]!r} leads outside the run's file folder")
    return path


def _find(folder: Path, name: str) -> str:
    # The name as given comes first: a block may have written it through `get_exec_file_path`.
    for candidate in (name, safe_name(name)):
        if os.path.isfile(os.path.join(folder, candidate)):
            try:
                return str(_inside(folder, candidate).relative_to(folder))
            except ValueError:
                continue  # The caller must not learn whether a file exists outside the folder.
    raise ValueError(
        f"The file {name[:200]!r} does not exist in this run's folder. Pass a data URI, an "
        "http(s) URL, or the name of a file that a block stored under the same graph_exec_id"
    )


@host_work()
def _store_data_uri(folder: Path, uri: str) -> str:
    if (parsed := parse_data_uri(uri)) is None:
        raise ValueError("Invalid data URI: it must have the form data:TYPE;base64,PAYLOAD")
    mime_type, payload = parsed
    return _write(folder, uuid.uuid4().hex + extension_for(mime_type), decode_base64(payload))


async def _download(folder: Path, url: str) -> str:
    response = await Requests(max_response_size=max_file_bytes()).get(url)
    if not response.ok:
        raise ValueError(f"The download gave HTTP {response.status} {response.reason}, not a file")
    name = safe_name(unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2]))
    if not os.path.splitext(name)[1]:
        name = safe_name(name + extension_for(response.content_type))
    return await asyncio.to_thread(_write, folder, name, response.content)


async def _fetch(folder: Path, ref: str) -> str:
    from blockhost.sdk.files.exchange import fetch

    try:
        file = await fetch(ref)
    except RunFailed as error:
        if error.failure.code is ErrorCode.INVALID_INPUT:
            raise ValueError(str(error)) from None
        raise
    _check_file_size(file.size)
    name = safe_name(file.name)
    if not os.path.splitext(name)[1]:
        name = safe_name(name + extension_for(file.media_type.partition(";")[0].strip()))
    return await asyncio.to_thread(lambda: _write(folder, name, file.path.read_bytes()))


def _write(folder: Path, name: str, content: bytes) -> str:
    _check_file_size(len(content))
    path = folder / name
    if _holds(path, content):
        return name
    if sum(entry.st_size for entry in scratch.contents(folder)) + len(content) > MAX_FOLDER_BYTES:
        raise ValueError(
            f"The files of this graph_exec_id would be over the limit of {MAX_FOLDER_BYTES:,} bytes"
        )
    try:
        # Exclusive creation follows no link, and replaces no file that another block still needs.
        with open(path, "xb") as file:
            file.write(content)
    except FileExistsError:
        unique = f"{uuid.uuid4().hex[:8]}-{name}"
        return _write(folder, safe_name(unique), content)
    except OSError as error:
        if os.path.lexists(path):
            path.unlink()
        raise scratch.unavailable(folder.parent, error) from error
    return name


def _holds(path: Path, content: bytes) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    return path.stat().st_size == len(content) and path.read_bytes() == content


@host_work()
def _as_data_uri(folder: Path, name: str) -> MediaFileType:
    path = _inside(folder, name)
    _check_file_size(path.stat().st_size)
    payload = base64.b64encode(path.read_bytes()).decode()
    return MediaFileType(f"data:{get_mime_type(str(path))};base64,{payload}")


def _check_file_size(size: int) -> None:
    if size > (limit := max_file_bytes()):
        raise ValueError(
            f"The file has {size:,} bytes, over the limit of {limit:,} (MAX_FILE_SIZE_MB)"
        )
