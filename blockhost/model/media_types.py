"""MIME types, file extensions and data URIs."""

import base64
import binascii
import mimetypes
import posixpath
import re
from urllib.parse import unquote, urlsplit

UNKNOWN_TYPE = "application/octet-stream"

_DATA_URI = re.compile(r"data:([^;,]*)((?:;[^;,]*)*),", re.IGNORECASE)
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/]+")

# Python's table lacks these unless the machine has /etc/mime.types, which slim images do not.
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE_TYPES = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
    ".mkv": "video/x-matroska",
    ".ogg": "audio/ogg",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".yaml": "application/yaml",
}
_MORE_EXTENSIONS = {kind: extension for extension, kind in _MORE_TYPES.items()} | {
    "audio/mp3": ".mp3",
    "audio/wav": ".wav",
    "image/jpg": ".jpg",
}


def is_data_uri(text: str) -> bool:
    return text[:5].lower() == "data:"


def is_web_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def parse_data_uri(value: str) -> tuple[str, str] | None:
    """Returns the lower-case MIME type and the payload of a base64 data URI, or else None."""
    match = _DATA_URI.match(value)
    if not match or not match[2].lower().endswith(";base64"):
        return None
    return match[1].strip().lower() or "text/plain", value[match.end() :]


def decode_base64(payload: str) -> bytes:
    """Decodes base64 that may have line breaks, no padding, percent escapes or URL-safe digits."""
    text = unquote(payload)
    # Blocks' fixtures hold placeholders such as `mock_data`, which decode only without the `_`.
    for spelling in (text.replace("-", "+").replace("_", "/"), text):
        digits = _NOT_BASE64.sub("", spelling)
        if digits or not text.strip():
            try:
                return base64.b64decode(digits + "==")
            except binascii.Error:
                continue
    raise ValueError("The data URI's payload is not valid base64")


def decode_strict_base64(payload: str) -> bytes:
    """Decodes the same spellings as `decode_base64`, but skips no character that is not a space."""
    digits = "".join(unquote(payload).split()).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ValueError("its payload is not valid base64") from None


def get_mime_type(file: str) -> str:
    """Returns the type that a data URI states, or that the extension of a name or URL implies."""
    if match := _DATA_URI.match(file):
        return match[1].strip().lower() or "text/plain"
    return type_of_name(urlsplit(file).path if is_web_url(file) else file)


def type_of_name(name: str) -> str:
    """Returns the type that the name's extension implies."""
    extension = posixpath.splitext(name)[1].lower()
    return mimetypes.guess_type(f"file{extension}")[0] or _MORE_TYPES.get(extension, UNKNOWN_TYPE)


def extension_for(mime_type: str) -> str:
    return _MORE_EXTENSIONS.get(mime_type) or mimetypes.guess_extension(mime_type) or ".bin"
