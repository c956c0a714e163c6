"""Writes and reads the JSON text of a value of block state, without changing any number."""

import json
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from blockhost.model.state import MAX_VALUE_BYTES, StateError

_MAX_DEPTH = 100
_json = json.JSONEncoder(ensure_ascii=False).encode


def encode(value: object) -> bytes:
    """Returns the value as JSON. Raises StateError if it has no such form, or is too large."""
    text = bytearray()
    try:
        for piece in _pieces(value, _MAX_DEPTH):
            text += piece.encode()
            if len(text) > MAX_VALUE_BYTES:
                raise ValueError(f"its JSON text is larger than {MAX_VALUE_BYTES >> 20} MiB")
    except ValueError as error:
        cause = "it has a lone surrogate" if isinstance(error, UnicodeError) else error
        raise StateError(f"block state cannot hold this value: {cause}") from None
    return bytes(text)


def decode(text: bytes) -> Any:
    return json.loads(text, parse_float=lambda n: Decimal(n) if "E" in n else float(n))


def _pieces(value: object, depth: int) -> Iterator[str]:
    if depth < 0:
        raise ValueError(f"it contains itself, or is nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            if not isinstance(key, str):
                raise ValueError(f"a dict has a key of type {type(key).__name__}; use strings")
            yield f"{',' if index else ''}{_scalar(key)}:"
            yield from _pieces(item, depth - 1)
        yield "}"
    elif isinstance(value, list | tuple):
        yield "["
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _pieces(item, depth - 1)
        yield "]"
    else:
        yield _scalar(value)


def _scalar(value: object) -> str:
    if isinstance(value, Decimal) and value.is_finite():
        # Python writes no float with a capital E, so `decode` can tell the two types apart.
        return f"{value:E}"
    if isinstance(value, str):
        return _json(value if len(value) <= MAX_VALUE_BYTES else value[:MAX_VALUE_BYTES])
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return _json(value)
    if isinstance(value, float | Decimal):
        raise ValueError(f"{value} is not a JSON number")
    raise ValueError(
        f"{type(value).__module__}.{type(value).__qualname__} is not a JSON type; convert it to "
        'dicts, lists, strings and numbers, as model_dump(mode="json") does for a model'
    )
