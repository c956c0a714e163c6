"""The forms in which a caller names a file, and reading those that need no front."""

import asyncio
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from blockhost.model import files, media_types
from blockhost.model.media_types import is_data_uri, is_web_url
from blockhost.model.text import excerpt
from blockhost.model.urls import without_url_secrets
from blockhost.process.copying import PIECE_BYTES
from blockhost.sdk.host_work import host_work

_FORMS = "a reference from PutFile, a data URI, an http(s) URL or a file:// URL"


class TooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it has more than {limit:,} bytes (--max-file-size)")


class Written(NamedTuple):
    path: Path
    name: str
    media_type: str


def is_local_url(text: str) -> bool:
    return text[:7].lower() == "file://"


def form_problem(value: object) -> str:
    """Returns why the value cannot name a file, or "" if it can."""
    if not isinstance(value, str):
        return f"Input should be a file, which is a string: {_FORMS}"
    if files.is_reference(value) or is_data_uri(value) or is_web_url(value) or is_local_url(value):
        return ""
    return f"{shown(value)} is not a file; give {_FORMS}"


def shown(source: str) -> str:
    """Names a source in a message. A URL loses its password and its query, which may be secret."""
    if is_data_uri(source):
        return repr(excerpt(source, 40))
    return repr(excerpt(source if is_local_url(source) else without_url_secrets(source)))


@host_work()
def write_data_uri(uri: str, folder: Path, limit: int) -> Written:
    """Decodes a data URI into the folder. Its parameter `name`, if it has one, names the file."""
    head, comma, payload = uri[len("data:") :].partition(",")
    if not comma:
        raise ValueError("a data URI has the form data:TYPE;base64,PAYLOAD")
    kind, *parameters = (part.strip() for part in head.split(";"))
    if parameters and parameters[-1].lower() == "base64":
        data = media_types.decode_strict_base64(payload)
        parameters.pop()
    else:
        data = unquote_to_bytes(payload)
    if len(data) > limit:
        raise TooLarge(limit)
    kind = kind.lower() or "text/plain"
    names = [part for part in parameters if part.lower().startswith(("name=", "filename="))]
    media_type = "; ".join([kind, *(part for part in parameters if part and part not in names)])
    if problem := files.label_problem("", media_type):
        raise ValueError(problem)
    name = _named(unquote(names[0].partition("=")[2]) if names else "", kind)
    path = folder / files.safe_name(name)
    path.write_bytes(data)
    return Written(path, name, media_type)


async def download(url: str, folder: Path, limit: int) -> Written:
    """Fetches a URL into the folder through the address guard, a piece at a time."""
    from blockhost.sdk.http.client import HTTPServerError, Requests, ResponseTooLarge

    requests = Requests(raise_for_status=False, max_response_size=limit, retry_max_wait=10)
    async with requests.stream("GET", url) as response:
        if not response.ok:
            # The class carries the status, from which the caller learns whether to try again.
            raise HTTPServerError(f"the server answered HTTP {response.status}", response.status)
        stated = response.content_type
        is_known = files.is_media_type(stated) and stated != media_types.UNKNOWN_TYPE
        name = _named(PurePosixPath(unquote(urlsplit(url).path)).name, stated if is_known else "")
        path, pending = folder / files.safe_name(name), bytearray()
        try:
            async for piece in response.chunks():
                pending += piece
                if len(pending) >= PIECE_BYTES:
                    await asyncio.to_thread(_append, path, pending)
                    pending = bytearray()
        except ResponseTooLarge:
            raise TooLarge(limit) from None
    await asyncio.to_thread(_append, path, pending)
    return Written(path, name, stated if is_known else media_types.type_of_name(name))


def _append(path: Path, data: bytearray) -> None:
    with open(path, "ab") as file:
        file.write(data)


def _named(name: str, media_type: str) -> str:
    """Returns a label that has an extension, since many libraries choose a format by it."""
    name = files.as_label(name)
    if media_type and not PurePosixPath(name).suffix:
        return files.as_label(name + media_types.extension_for(media_type))
    return name
