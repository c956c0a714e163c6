"""Finds the resources that a block uses, by following the names in its code. Nothing is run."""

import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from blockhost.model.module_names import in_package
from blockhost.sdk.block import Block
from blockhost.sdk.resources.declaration import Resource, eager_resources

Resources = list[Resource[..., Any]]

_NOT_OWN = ("blockhost.", "builtins", "abc", "typing")


def used_by(cls: type) -> Resources:
    """Returns the resources that the class names, directly or through the author's other code."""
    homes = {base.__module__ for base in cls.__mro__ if not base.__module__.startswith(_NOT_OWN)}
    found: dict[int, object] = {id(cls): cls}
    pending: list[object] = [cls]
    while pending:
        for value in _named_by(pending.pop(), homes):
            if id(value) not in found:
                found[id(value)] = value
                pending.append(value)
    return [value for value in found.values() if type(value) is Resource]


def in_file_of(cls: type) -> Resources:
    """Returns the resources that the class's file defines or imports by name."""
    return [value for value in _globals_of(cls) if type(value) is Resource]


def eager_for(cls: type) -> Resources:
    """Returns the eager resources that a worker makes when it imports this block.

    Those are the ones that it uses, and the ones in its file that no block there is seen to use.
    """
    if not eager_resources:
        return []
    classes = [value for value in _globals_of(cls) if issubclass(type(value), type)]
    claimed = {each for other in classes if Block in other.__mro__ for each in used_by(other)}
    unclaimed = [each for each in in_file_of(cls) if each not in claimed]
    return [each for each in [*used_by(cls), *unclaimed] if each in eager_resources]


def _globals_of(cls: type) -> list[Any]:
    module = sys.modules.get(cls.__module__)
    return list(vars(module).values()) if module else []


def _named_by(value: Any, homes: set[str]) -> Iterator[object]:
    """Yields what the value refers to. Only code in `homes` or in block files is followed."""

    def is_own(module: object) -> bool:
        return isinstance(module, str) and (module in homes or in_package(module))

    # `isinstance` would make a lazy proxy load its target, and `type(value)` does not.
    kind = type(value)
    if kind in (Resource, staticmethod, classmethod):
        yield value.__wrapped__
    elif kind is property:
        yield value.fget
    elif kind in (functools.partial, functools.cached_property):
        yield value.func
    elif kind in (list, tuple, dict):
        items = value.values() if kind is dict else value
        yield from (item for item in items if type(item) in (Resource, FunctionType))
    elif kind is FunctionType:
        yield vars(value).get("__wrapped__")
        if is_own(value.__globals__.get("__name__")):
            yield from _named_by_function(value)
    elif issubclass(kind, type):
        for base in value.__mro__:
            if is_own(base.__module__):
                yield from list(vars(base).values())
    elif is_own(kind.__module__):
        yield kind


def _named_by_function(function: FunctionType) -> Iterator[object]:
    names = list(dict.fromkeys(names_in(function.__code__)))
    scopes = [function.__globals__]
    for scope in scopes:  # The list grows by the modules that it names, as in `models.encoder`.
        for value in (scope[name] for name in names if name in scope):
            if type(value) is not ModuleType:
                yield value
            elif all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))
    yield function.__defaults__
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue


def names_in(code: CodeType) -> Iterator[str]:
    """Yields the global names and the attributes that the code and its inner functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
