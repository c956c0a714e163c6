"""Says where a value breaks its schema, and why."""

from collections.abc import Iterable
from typing import NamedTuple

MAX_VIOLATIONS = 100
_VIOLATIONS_IN_MESSAGE = 5
_MAX_QUOTED_NAME = 200


class Violation(NamedTuple):
    """One fault in a value. `path` is a JSON Pointer; "" is the whole value."""

    path: str
    message: str


def pointer(segments: Iterable[object]) -> str:
    """The JSON Pointer for a sequence of keys and indexes."""
    return "".join("/" + printable(s).replace("~", "~0").replace("/", "~1") for s in segments)


def printable(name: object, limit: int = _MAX_QUOTED_NAME) -> str:
    """Someone else's text, short enough for a message and free of lone surrogates."""
    text = str(name)
    if len(text) > limit:
        text = text[:limit] + "..."
    return text.encode(errors="backslashreplace").decode()


def summarize(violations: list[Violation]) -> str:
    """The first few violations as one line."""
    shown = violations[:_VIOLATIONS_IN_MESSAGE]
    line = "; ".join(f"{path}: {message}" if path else message for path, message in shown)
    return line if len(shown) == len(violations) else f"{line}; and more"
