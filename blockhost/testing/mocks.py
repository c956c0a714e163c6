"""Replacing a block's methods for a test."""

import difflib
import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import CodeType
from typing import Any

from blockhost.sdk.block import Block

# The similarity from which one name is taken for a misspelling of another.
_TYPO = 0.75


@dataclass(frozen=True)
class UnknownMock:
    """A mock that replaces nothing."""

    name: str
    message: str
    tolerated: bool
    """It is no typo. Fixtures written for AutoGPT, which ignores unknown names, have these."""


def unknown_mocks(block: Block, mocks: Mapping[str, Any]) -> list[UnknownMock]:
    unknown = [name for name in mocks if not _has(block, name)]
    own = _own_names(block) if unknown else []
    found = []
    for name in unknown:
        message = f'{block.name} has no "{name}" to mock'
        if nearest := difflib.get_close_matches(str(name), own, 1, 0.5):
            message += f'; did you mean "{nearest[0]}"?'
        else:
            message += f"; it has {', '.join(own)}" if own else "; it has no method but run"
        is_typo = bool(difflib.get_close_matches(str(name), own, 1, _TYPO))
        # Left over beside a mock that works, or aimed at something outside the block.
        is_stray = len(unknown) < len(mocks) or _names_something_else(block, str(name))
        found.append(UnknownMock(name, message, tolerated=is_stray and not is_typo))
    return found


def install_mocks(block: Block, mocks: Mapping[str, Any]) -> None:
    """Sets them on the instance, so they get no `self`. Unknown names are passed over."""
    for name, mock in mocks.items():
        if not _has(block, name):
            continue
        # Reading a property would run the very code that the mock is there to avoid.
        is_property = isinstance(getattr(type(block), name, None), property | cached_property)
        original = None if is_property else getattr(block, name)
        if inspect.isasyncgenfunction(original):
            mock = partial(_Stream, mock)
        elif inspect.iscoroutinefunction(original):
            mock = partial(_call, mock)
        try:
            setattr(block, name, mock)
        except AttributeError:
            raise TypeError(
                f'"{name}" is a read-only property of {block.name}; make it a method to mock it'
            ) from None


async def _call(mock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = mock(*args, **kwargs)
    return await result if inspect.iscoroutine(result) else result


class _Stream:
    """The call of a mocked async generator. AutoGPT makes it awaitable, so it is that too."""

    def __init__(self, mock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._result = partial(_call, mock, *args, **kwargs)
        self._items = self._iterate()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._result().__await__()

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> Any:
        return await anext(self._items)

    async def aclose(self) -> None:
        await self._items.aclose()

    async def _iterate(self) -> AsyncGenerator[Any, None]:
        items = await self._result()
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            for item in items:
                yield item


def _has(block: Block, name: object) -> bool:
    return isinstance(name, str) and (name in dir(block) or hasattr(block, name))


def _own_names(block: Block) -> list[str]:
    """What the block's author added."""
    inherited = {*dir(Block), *inspect.signature(Block.__init__).parameters, "Input", "Output"}
    return [name for name in dir(block) if name not in inherited and not name.startswith("__")]


def _names_something_else(block: Block, name: str) -> bool:
    """Whether it is a dotted path, a name in the block's module, or one that its code uses."""
    classes = [cls for cls in type(block).__mro__ if cls not in Block.__mro__]
    if "." in name or any(hasattr(sys.modules.get(cls.__module__), name) for cls in classes):
        return True
    members = [getattr(value, "__func__", value) for cls in classes for value in vars(cls).values()]
    return any(name in _names_in(f.__code__) for f in members if inspect.isfunction(f))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
