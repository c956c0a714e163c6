"""Finds the content of a container or of an arbitrary object, and refuses one that shows none."""

import dataclasses
import inspect
import sys
from collections.abc import AsyncIterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from itertools import islice
from types import GeneratorType, SimpleNamespace
from typing import Any

from blockhost.sdk.values.not_encodable import no_json_form

# An endless iterator such as `itertools.count()` would otherwise fill the worker's memory.
_MAX_ITERATED = 1_000_000


class _Ordinary:
    """A class whose instances keep everything in `__dict__`."""


class _Namespace(SimpleNamespace):
    """The same, on the one built-in base that holds nothing else."""


def content_of(value: Any) -> dict[Any, Any] | list[Any]:
    """Returns the entries, items or attributes of a value. Raises NotEncodable."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | Set | ValuesView):
        return list(value)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_iterator(value):
        return drain(value)
    if _is_mail_with_body(value):  # Its keys lead only to its headers.
        raise no_json_form(value, "yield what its as_string() returns")
    with suppress(TypeError):
        # A database row has keys. So has an XML element, whose content is elsewhere.
        if callable(getattr(value, "keys", None)) and (entries := dict(value)):
            return entries
    if isinstance(value, Sequence):
        return list(value)
    if type(value) is SimpleNamespace or (_shows_its_state(value) and vars(value)):
        return dict(vars(value))
    raise no_json_form(value, _way_out(value))


def is_iterator(value: object) -> bool:
    """Returns whether the value is an iterator that is sent as a list. A file is not."""
    return issubclass(type(value), Iterator) and not _is_file(value)


def drain(iterator: Iterator[Any]) -> list[Any]:
    """Returns an iterator's items. Raises NotEncodable if it seems to be endless."""
    if type(iterator) is GeneratorType:
        return list(iterator)
    items = list(islice(iterator, _MAX_ITERATED + 1))
    if len(items) > _MAX_ITERATED:
        raise no_json_form(iterator, f"it has over {_MAX_ITERATED:,} items. If it ends, use list()")
    return items


def _shows_its_state(value: object) -> bool:
    """Returns whether `vars(value)` is all that the object holds.

    State that lives in C, or in slots, makes an instance larger than an ordinary one.
    """
    kind = type(value)
    ordinary = _Namespace if isinstance(value, SimpleNamespace) else _Ordinary
    has_slots = any(
        inspect.ismemberdescriptor(member) and name not in ("__dict__", "__weakref__")
        for base in kind.__mro__
        for name, member in (vars(base).items() if "__slots__" in vars(base) else ())
    )
    hidden = has_slots or kind.__basicsize__ > ordinary.__basicsize__ or _is_file(value)
    return hasattr(value, "__dict__") and not hidden


def _is_file(value: object) -> bool:
    return all(callable(getattr(value, method, None)) for method in ("read", "close"))


def _is_mail_with_body(value: Any) -> bool:
    module = sys.modules.get("email.message")
    return bool(module and isinstance(value, module.Message) and value.get_payload())


def _way_out(value: object) -> str:
    if isinstance(value, type):
        return "yield an instance of the class, or its name"
    if isinstance(value, BaseException):
        return "raise it, or yield its text with str()"
    if _is_file(value):
        return "yield what its read() returns"
    if inspect.isawaitable(value):
        return "await it first"
    if isinstance(value, AsyncIterable):
        return "collect its items in a list with `async for`"
    if hasattr(type(value), "tolist"):
        return "yield what its tolist() returns"
    return "convert it to a dict, a list or a string, or give the pin a PlainSerializer"
