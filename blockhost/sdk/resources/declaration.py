"""The decorator `@resource`, and the object that it puts in the place of a function."""

import asyncio
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import AbstractContextManager
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from blockhost.sdk.resources import substitutes
from blockhost.sdk.resources.factory import Factory
from blockhost.sdk.resources.instance import Instance, current
from blockhost.sdk.resources.live import live

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# A thread that waits for a resource looks this often whether its run has been cancelled.
_CANCEL_POLL_SECONDS = 0.02

eager_resources: "weakref.WeakSet[Resource[..., Any]]" = weakref.WeakSet()
"""All that this process has declared."""


class Resource(Generic[P, T_co]):
    """A value that is made once for given arguments, and shared by the runs that ask for it."""

    def __init__(self, function: Callable[..., Any], eager: bool) -> None:
        if not callable(function):
            raise TypeError("write @resource or @resource(eager=True) above a function")
        functools.update_wrapper(self, function, updated=())
        self._factory = factory = Factory(function)
        parameters = list(factory.signature.parameters)
        if parameters[:1] in (["self"], ["cls"]):
            raise TypeError(
                f'resource "{factory.name}" cannot be a method, because each run has a new '
                "instance of its block; move it to the top level of the file"
            )
        if eager and parameters:
            raise TypeError(
                f'resource "{factory.name}" is eager, so it is made before any run and can take '
                f"no arguments; remove {', '.join(parameters)} or eager=True"
            )
        if eager:
            eager_resources.add(self)

    def __repr__(self) -> str:
        return f"<resource {self._factory.name}>"

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T_co:
        """Returns the value for these arguments, once it has been made."""
        arguments = self._bind(args, kwargs)
        if substitute := self._substitute():
            value = substitute(*args, **kwargs)
            return cast(T_co, await value if inspect.iscoroutine(value) else value)
        instance = self._ask(arguments, asyncio.get_running_loop())
        if not instance.settled.done():
            await asyncio.wrap_future(instance.settled)
        return cast(T_co, instance.result())

    def get(self, *args: P.args, **kwargs: P.kwargs) -> T_co:
        """Does the same for synchronous code, such as a `run` that is written with `def`."""
        if in_event_loop():
            name = self._factory.name
            raise RuntimeError(f"{name}.get() would hold the event loop; write `await {name}()`")
        arguments = self._bind(args, kwargs)
        if substitute := self._substitute():
            value = substitute(*args, **kwargs)
            return cast(T_co, asyncio.run(value) if inspect.iscoroutine(value) else value)
        instance = self._ask(arguments, live.surroundings.loop_of_thread())
        while not instance.settled.done():
            if live.surroundings.is_cancelled():
                raise asyncio.CancelledError
            futures.wait([instance.settled], _CANCEL_POLL_SECONDS)
        return cast(T_co, instance.result())

    def substitute(self, value: object) -> AbstractContextManager[None]:
        """Gives this value to all who ask, until the `with` statement ends. This is for tests."""
        return substitutes.in_process({self._factory: lambda *_, **__: value})

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            arguments = self._factory.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f'resource "{self._factory.name}": {error}') from None
        arguments.apply_defaults()
        return arguments

    def _substitute(self) -> Callable[..., Any] | None:
        if user := current.get():
            user.asked_for.add(self._factory)
        return substitutes.substitute_for(self._factory)

    def _ask(
        self, arguments: inspect.BoundArguments, loop: asyncio.AbstractEventLoop | None
    ) -> Instance:
        return live.ask(self._factory, arguments, loop, substitutes.context_for_factory())


def factory_of(declared: Resource[..., Any]) -> Factory:
    return declared._factory


def in_event_loop() -> bool:
    """Returns whether an event loop is running in this thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, AsyncIterator[T]], /) -> Resource[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, T]], /) -> Resource[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, Iterator[T]], /) -> Resource[P, T]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Resource[P, T]: ...


@overload
def resource(function: Callable[P, AsyncIterator[T]], /) -> Resource[P, T]: ...
@overload
def resource(function: Callable[P, Coroutine[Any, Any, T]], /) -> Resource[P, T]: ...
@overload
def resource(function: Callable[P, Iterator[T]], /) -> Resource[P, T]: ...
@overload
def resource(function: Callable[P, T], /) -> Resource[P, T]: ...
@overload
def resource(*, eager: bool = False) -> _Decorator: ...
def resource(function: Callable[..., Any] | None = None, /, *, eager: bool = False) -> Any:
    """Declares a value that runs share, such as a model or a pool of connections.

    The function returns the value, or yields it once and cleans up afterwards. A run asks for it
    with `await function(...)`, or with `function.get(...)` if the run is synchronous. An `eager`
    one is made before the host reports that it is ready.
    """
    if function is None:
        return functools.partial(Resource, eager=eager)
    return Resource(function, eager)
