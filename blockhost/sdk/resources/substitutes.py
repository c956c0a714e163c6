"""What a test has put in the place of resources."""

import contextvars
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from blockhost.sdk.resources.factory import Factory
from blockhost.sdk.resources.live import live

Substitutes = Mapping[Factory, Callable[..., Any]]

# A test framework may run a fixture and its test in different contexts.
_in_process: list[Substitutes] = []
_in_context: contextvars.ContextVar[Substitutes] = contextvars.ContextVar(
    "substitutes", default=MappingProxyType({})
)


def substitute_for(factory: Factory) -> Callable[..., Any] | None:
    """Returns the function to call in place of the resource, if there is one."""
    for substitutes in (_in_context.get(), *reversed(_in_process)):
        if factory in substitutes:
            return substitutes[factory]
    return None


def context_for_factory() -> contextvars.Context:
    """Returns a context that has nothing of the current one but its substitutes."""
    context = contextvars.Context()
    if substitutes := _in_context.get():
        context.run(_in_context.set, substitutes)
    return context


@contextmanager
def in_process(substitutes: Substitutes) -> Iterator[None]:
    """Applies the substitutes to all code in this process."""
    _in_process.append(substitutes)
    try:
        with _users_made_anew(substitutes):
            yield
    finally:
        _in_process.remove(substitutes)


@contextmanager
def in_context(substitutes: Substitutes) -> Iterator[None]:
    """Applies the substitutes to the current task, and to the runs that it starts."""
    token = _in_context.set({**_in_context.get(), **substitutes})
    try:
        with _users_made_anew(substitutes):
            yield
    finally:
        _in_context.reset(token)


@contextmanager
def _users_made_anew(substitutes: Substitutes) -> Iterator[None]:
    """Keeps what was built on the real resources apart from what is built on the substitutes."""
    for factory in substitutes:
        live.close_users_of(factory)
    try:
        yield
    finally:
        for factory in substitutes:
            live.close_users_of(factory)
