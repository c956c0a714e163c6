"""The error for a value that has no JSON form."""

from collections import deque


class NotEncodable(ValueError):
    """A value has no JSON form. `segments` are the keys and indexes that lead to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.segments: deque[object] = deque()


def no_json_form(value: object, way_out: str) -> NotEncodable:
    """Returns the error that names the value's type, and says what to yield instead."""
    return NotEncodable(f"a value of type {type_name(type(value))} has no JSON form; {way_out}")


def type_name(kind: type) -> str:
    """Returns the name of a class with its module, unless it is a built-in one."""
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
