"""Serves the files of the browser page, for `--ui`."""

import asyncio
import hashlib
import re
from pathlib import Path

from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.http.call import Answer, Call

_FOLDER = Path(__file__).with_name("page")
# No part of the path begins with a dot, so none leads out of the folder.
_PATH = re.compile(r"(?:/[A-Za-z0-9_-][A-Za-z0-9._-]*)+")
# The system's table differs between machines, and a browser runs no script of the wrong type.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".txt": "text/plain; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".woff2": "font/woff2",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "media-src blob:; font-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}
_MISSING = Refusal(RefusalReason.NOT_FOUND, "the page has no such file; the page itself is at /")


async def page_file(call: Call, path: str) -> Answer:
    path = "/index.html" if path == "/" else path
    file = _FOLDER / path.lstrip("/")
    if not (_PATH.fullmatch(path) and file.suffix in _TYPES):
        return _MISSING
    try:
        data, etag = await asyncio.to_thread(_read, file)
    except OSError:
        return _MISSING
    return call.answer_if_changed(data, etag, {**_HEADERS, "Content-Type": _TYPES[file.suffix]})


def _read(file: Path) -> tuple[bytes, str]:
    data = file.read_bytes()
    return data, hashlib.sha256(data).hexdigest()[:24]
