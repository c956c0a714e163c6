"""Turns the files and data URIs among a run's outputs into images, audio and resources."""

import base64
import hashlib
import re
from typing import Any
from urllib.parse import quote

from mcp import types

from blockhost.client import AsyncClient, CallError
from blockhost.model.media_types import (
    UNKNOWN_TYPE,
    decode_strict_base64,
    extension_for,
    parse_data_uri,
)

MAX_ATTACHMENTS = 100
# Models take these. An image of another type, or with the wrong type, can fail every later request
# of the conversation, so a file's first bytes decide and its name does not.
_IMAGES = {
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Attachments:
    """The content that follows the text of one result."""

    def __init__(self, room: int) -> None:
        """`room` is how many bytes of stored files it may take."""
        self.content: list[types.ContentBlock] = []
        self._room = room
        self._labels: dict[str, str] = {}
        self._count = 0

    def take_data_uris(self, value: Any) -> Any:
        """Attaches the data URIs in a JSON value, and returns it with labels in their place."""
        if isinstance(value, dict):
            return {key: self.take_data_uris(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.take_data_uris(each) for each in value]
        if not (isinstance(value, str) and (parsed := parse_data_uri(value))):
            return value
        if value not in self._labels and self._count < MAX_ATTACHMENTS:
            media_type, payload = parsed
            try:
                data = decode_strict_base64(payload)
            except ValueError:
                return value
            if data:
                self._labels[value] = f"[attachment {self._count + 1}: {media_type}]"
                name = hashlib.sha256(data).hexdigest()[:16] + extension_for(media_type)
                self._attach(f"blockhost://data/{quote(name)}", media_type, data)
        return self._labels.get(value, value)

    async def take_files(self, client: AsyncClient, references: list[str]) -> None:
        """Describes each stored file, and attaches those for which there is room."""
        taken = references[: MAX_ATTACHMENTS - self._count]
        for reference in taken:
            try:
                await self._take_file(client, reference)
            except CallError as error:
                self.note(f"The file {reference} cannot be read: {error.message}")
        if left := len(references) - len(taken):
            self.note(f"{left} more files are not attached. Other tools take their references.")

    def note(self, text: str) -> None:
        self.content.append(types.TextContent(text=text))

    async def _take_file(self, client: AsyncClient, reference: str) -> None:
        async with client.stream_file(reference) as download:
            info = download.info
            about = f'{reference} is the file "{info.name}" ({info.media_type}, {info.size} bytes)'
            if info.size > self._room:
                self.note(f"{about}. It is too large to attach. Other tools take its reference.")
                return
            data = b"".join([piece async for piece in download])
        self._room -= len(data)
        self.note(f"{about}.")
        uri = f"blockhost://files/{reference}/{quote(info.name, safe='')}"
        self._attach(uri, info.media_type.partition(";")[0].strip().lower(), data)

    def _attach(self, uri: str, media_type: str, data: bytes) -> None:
        self._count += 1
        self.content.append(_content(uri, media_type, data))


def _content(uri: str, media_type: str, data: bytes) -> types.ContentBlock:
    encoded = base64.b64encode(data).decode()
    for image_type, signature in _IMAGES.items():
        if signature.match(data):
            return types.ImageContent(data=encoded, mime_type=image_type)
    if media_type in (*_IMAGES, "image/jpg"):  # A client may show such a resource as an image.
        media_type = UNKNOWN_TYPE
    if data and media_type.startswith("audio/"):
        # Python's table of extensions has the older name, which clients do not know.
        return types.AudioContent(data=encoded, mime_type=media_type.replace("/x-wav", "/wav"))
    if (text := _as_text(data)) is not None and media_type != "application/pdf":
        readable = types.TextResourceContents(uri=uri, mime_type=media_type, text=text)
        return types.EmbeddedResource(resource=readable)
    blob = types.BlobResourceContents(uri=uri, mime_type=media_type, blob=encoded)
    return types.EmbeddedResource(resource=blob)


def _as_text(data: bytes) -> str | None:
    try:
        return None if _BINARY.search(data) else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
