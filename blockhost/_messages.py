"""Turns protobuf messages into the plain values that commands print and HTTP sends as JSON."""

import json
from typing import Any


def plain(message: Any) -> dict[str, Any]:
    """Returns a message as a dict under its own field names, with `*_json` fields parsed."""
    result: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name.endswith("_json"):
            result[field.name.removesuffix("_json")] = json.loads(value)
        elif field.has_presence and not message.HasField(field.name):
            result[field.name] = None
        else:
            result[field.name] = _plain_value(value)
    return result


def _plain_value(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "ToNanoseconds"):
        return value.ToNanoseconds() / 1e9
    if hasattr(value, "DESCRIPTOR"):
        return plain(value)
    return dict(sorted(value.items())) if hasattr(value, "items") else [*map(_plain_value, value)]
