"""The function that makes a resource, in any of the forms in which an author may write it."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any


class Factory:
    """Presents the function as a context manager, whether it returns its value or yields it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.signature = inspect.signature(function)
        # A decorator, such as one that retries, may hide what kind of function this is.
        forms = (function, inspect.unwrap(function))
        yields_async = any(map(inspect.isasyncgenfunction, forms))
        self.is_async = yields_async or any(map(inspect.iscoroutinefunction, forms))
        self.yields = yields_async or any(map(inspect.isgeneratorfunction, forms))

    @contextmanager
    def opened(self, arguments: inspect.BoundArguments) -> Iterator[Any]:
        """Calls a `def` factory. Leaving the context runs its clean-up."""
        result = self._function(*arguments.args, **arguments.kwargs)
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(f'resource "{self.name}" returned a coroutine; write it as `async def`')
        if not self.yields:
            yield result
        elif isinstance(result, AbstractContextManager):
            with result as value:
                yield value
        else:
            if (value := next(result, _NOTHING)) is _NOTHING:
                raise self._must_yield_once()
            yield value
            if next(result, _NOTHING) is not _NOTHING:
                result.close()
                raise self._must_yield_once()

    @asynccontextmanager
    async def opened_async(self, arguments: inspect.BoundArguments) -> AsyncIterator[Any]:
        """Calls an `async def` factory. Leaving the context runs its clean-up."""
        result = self._function(*arguments.args, **arguments.kwargs)
        if not self.yields:
            yield await result
        elif isinstance(result, AbstractAsyncContextManager):
            async with result as value:
                yield value
        else:
            if (value := await anext(result, _NOTHING)) is _NOTHING:
                raise self._must_yield_once()
            yield value
            if await anext(result, _NOTHING) is not _NOTHING:
                await result.aclose()
                raise self._must_yield_once()

    def _must_yield_once(self) -> RuntimeError:
        return RuntimeError(f'resource "{self.name}" must yield exactly once')


_NOTHING = object()
