"""References, names and descriptions of files, and what a worker asks the front about them."""

import errno
import os
import re
from collections.abc import Callable
from typing import Any, Final

import msgspec

from blockhost.model.flatten import Schema

FORMAT: Final = "blockhost-file"
"""The `format` of a string that stands for a file, in a JSON Schema."""
REFERENCE: Final = re.compile(r"bhfile_[0-9a-f]{32}")
NO_ROOM: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
"""The errors of a disk that is full or read-only."""

_MAX_LABEL_BYTES, _MAX_MEDIA_TYPE_BYTES = 1024, 255
_MAX_NAME_BYTES, _MAX_EXTENSION_BYTES = 200, 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UNSAFE_IN_NAME = re.compile(r'[/\\<>:"|?*\x00-\x1f\ud800-\udfff]')
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[ -~]*)?", re.ASCII)
_JSON_TYPES: dict[type, str] = {str: "string", list: "array", dict: "object"}


class FileInfo(msgspec.Struct, frozen=True):
    """The proto's `FileInfo`, where each field is described."""

    ref: str
    name: str
    media_type: str
    size: int
    sha256: str


class Fetch(msgspec.Struct, tag=True):
    """Asks for the run's own copy of a reference or of a file:// URL. The answer is `Fetched`."""

    source: str


class Fetched(msgspec.Struct):
    path: bytes
    name: str
    media_type: str


class MakeFolder(msgspec.Struct, tag=True):
    """Asks for an empty folder that lasts as long as the run. The answer is `Folder`."""


class Folder(msgspec.Struct):
    path: bytes
    max_file_size: int


class Store(msgspec.Struct, tag=True):
    """Asks the front to store what the path holds now. The answer is a `FileInfo`."""

    ref: str
    path: bytes
    name: str
    media_type: str


Question = Fetch | MakeFolder | Store


def new_reference() -> str:
    return "bhfile_" + os.urandom(16).hex()


def is_reference(text: str) -> bool:
    return REFERENCE.fullmatch(text) is not None


def label_problem(name: str, media_type: str) -> str:
    """Returns why a file cannot have this name or media type, or "". Either may be empty."""
    if _CONTROL.search(name):
        return f"the file name {name[:200]!r} has a control character"
    if len(name.encode()) > _MAX_LABEL_BYTES:
        return f"the file name {name[:50]!r}... has more than {_MAX_LABEL_BYTES} bytes"
    if media_type and not is_media_type(media_type):
        return f'{media_type[:200]!r} is not a media type, such as "application/pdf"'
    return ""


def is_media_type(text: str) -> bool:
    return len(text) <= _MAX_MEDIA_TYPE_BYTES and _MEDIA_TYPE.fullmatch(text) is not None


def as_label(name: str) -> str:
    """Turns a name from a disk or a URL, which may hold anything, into one that a file may have."""
    return _CONTROL.sub("_", name).encode()[:_MAX_LABEL_BYTES].decode(errors="ignore") or "file"


def safe_name(name: str) -> str:
    """Returns a name that is like this one, and can only name a file directly inside a folder."""
    stem, extension = os.path.splitext(_UNSAFE_IN_NAME.sub("_", name))
    if len(extension.encode()) > _MAX_EXTENSION_BYTES:
        stem, extension = stem + extension, ""
    # File systems count bytes, and the extension is kept because it gives the type.
    room = _MAX_NAME_BYTES - len(extension.encode())
    name = stem.encode()[:room].decode(errors="ignore") + extension
    return name if name.strip(".") else "file"


def has_files(schema: object) -> bool:
    """Returns whether a file may stand anywhere in a value of this JSON Schema."""
    if isinstance(schema, dict):
        return schema.get("format") == FORMAT or any(map(has_files, schema.values()))
    return isinstance(schema, list) and any(map(has_files, schema))


def map_files(schema: Schema, value: Any, change: Callable[[str, bool], str]) -> Any:
    """Returns a copy of a JSON value, with `change` applied to each string that may be a file.

    `change` also learns whether the string has to be a file. It need not be one if the schema
    allows other strings in that place too.
    """
    definitions = schema.get("$defs", {})

    def forms(node: Any) -> list[Schema]:
        if not isinstance(node, dict):
            return [] if node is False else [{}]
        if "$ref" in node:
            return forms(definitions.get(node["$ref"].rpartition("/")[2]))
        members = node.get("anyOf") or node.get("oneOf")
        return [form for member in members for form in forms(member)] if members else [node]

    def visit(nodes: list[Any], value: Any) -> Any:
        kind = _JSON_TYPES.get(type(value))
        if kind is None:
            return value
        fitting = [f for node in nodes for f in forms(node) if kind in f.get("type", kind)]
        if not any(fitting):
            return value
        if kind == "array":
            return [visit([_item(f, n) for f in fitting], item) for n, item in enumerate(value)]
        if kind == "object":
            return {key: visit([_member(f, key) for f in fitting], v) for key, v in value.items()}
        marked = [form.get("format") == FORMAT for form in fitting]
        return change(value, all(marked)) if any(marked) else value

    return visit([schema], value)


def _item(schema: Schema, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")


def _member(schema: Schema, key: str) -> Any:
    if key in schema.get("properties", ()):
        return schema["properties"][key]
    # A model that does not declare the key ignores it, so it has no say in what the value is.
    others = schema.get("additionalProperties", "properties" not in schema)
    return next(iter(schema.get("patternProperties", {}).values()), others)
