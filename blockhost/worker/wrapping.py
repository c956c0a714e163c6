"""Replaces functions of the standard library with ones that also tell the worker about a call.

An audit hook would tell it too, but would slow every `id()`, `exec` and frame access in a block.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Replacement(functools.partial[Any]):
    """Like the built-in function that it replaces, it can be pickled and never becomes a method."""

    path: str

    def __get__(self, *_: object) -> "_Replacement":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (self.path,)


def wrap(holder: object, name: str, around: Callable[..., Any]) -> None:
    """Makes `holder.name(...)` call `around(original, ...)`. The holder must not be a class."""
    original = getattr(holder, name)
    replacement = _Replacement(around, original)
    functools.update_wrapper(replacement, original, updated=())
    if isinstance(holder, ModuleType):
        replacement.path = f"{holder.__name__}:{name}"
    setattr(holder, name, replacement)
