"""Says where a value breaks its schema, and why."""

from collections.abc import Iterable
from typing import NamedTuple

from blockhost.model.text import excerpt

MAX_VIOLATIONS = 100
_VIOLATIONS_IN_MESSAGE = 5


class Violation(NamedTuple):
    """One fault in a value. `path` is a JSON Pointer; "" is the whole value."""

    path: str
    message: str


def pointer(segments: Iterable[object]) -> str:
    """Returns the JSON Pointer for a sequence of keys and indexes."""
    return "".join("/" + excerpt(s).replace("~", "~0").replace("/", "~1") for s in segments)


def summarize(violations: list[Violation]) -> str:
    """Returns the first few violations as one line."""
    shown = violations[:_VIOLATIONS_IN_MESSAGE]
    line = "; ".join(f"{path}: {message}" if path else message for path, message in shown)
    return line if len(shown) == len(violations) else f"{line}; and more"
