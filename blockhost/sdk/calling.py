"""Calls a block's `run`, whether it is an async generator or a synchronous one."""

import asyncio
import contextlib
import contextvars
import inspect
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator
from functools import partial
from types import AsyncGeneratorType
from typing import Any, Protocol

from blockhost.sdk.context import UserContext
from blockhost.sdk.schema import BlockSchema
from blockhost.sdk.signatures import parameters_of
from blockhost.sdk.values.class_cache import class_cache

_END = object()


class HasRun(Protocol):
    """The part of a `Block` that is needed to call its `run`."""

    @property
    def name(self) -> str: ...

    def run(self, input_data: Any, *args: Any, **kwargs: Any) -> object: ...


def open_run(
    block: HasRun, input_model: BlockSchema, keywords: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    """Calls `run` and returns its outputs. Closing the result runs the block's `finally`."""
    if _takes_user_context(type(block)) and "user_context" not in keywords:
        timezone = getattr(keywords.get("execution_context"), "user_timezone", "UTC")
        keywords = {**keywords, "user_context": UserContext(timezone=timezone)}
    try:
        outputs: object = block.run(input_model, **keywords)
    except TypeError as error:
        if not _accepts(block.run, keywords):
            raise TypeError(f"{error}. Add **kwargs to its parameters") from None
        raise
    if type(outputs) is AsyncGeneratorType:
        return outputs
    if isinstance(outputs, Generator):
        return _from_thread(outputs)
    if isinstance(outputs, AsyncIterator):
        return outputs if isinstance(outputs, AsyncGenerator) else (x async for x in outputs)
    if inspect.iscoroutine(outputs):
        outputs.close()
    raise TypeError(
        f'{block.name}.run must yield its outputs, not return them: write `yield "pin", value`'
    )


def _accepts(run: Callable[..., object], keywords: dict[str, Any]) -> bool:
    """Returns whether `run` has a parameter for each of these keywords."""
    parameters = parameters_of(run)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return takes_any or keywords.keys() <= parameters.keys()


@class_cache
def _takes_user_context(block_class: type[HasRun]) -> bool:
    return "user_context" in parameters_of(block_class.run)


async def _from_thread(outputs: Generator[Any, None, Any]) -> AsyncGenerator[Any, None]:
    """Steps a synchronous generator in a thread, so that its waits hold up no other run."""
    thread = _RunThread()
    try:
        while (item := await thread.call(partial(next, outputs, _END))) is not _END:
            yield item
    finally:
        # A thread cannot be interrupted, so this waits for the step in progress. To the host,
        # a step that never ends is a block that ignores cancellation.
        await thread.call(outputs.close, last=True)


class _RunThread:
    """The one thread in which every step of a synchronous run executes.

    Objects such as SQLite connections work only in the thread that made them. It is a daemon
    thread, because an executor's thread would keep the process from exiting while a block hangs.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # The context tells the host which run a print or a log line belongs to.
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[self._serve], daemon=True).start()

    async def call(self, function: Callable[[], Any], last: bool = False) -> Any:
        outcome = self._loop.create_future()
        self._calls.put((function, outcome, last))
        result, error = await outcome
        if error is not None:
            raise error
        return result

    def _serve(self) -> None:
        last = False
        while not last:
            function, outcome, last = self._calls.get()
            try:
                ending: tuple[Any, BaseException | None] = (function(), None)
            except BaseException as error:
                ending = (None, error)
            with contextlib.suppress(RuntimeError):  # The event loop has closed.
                self._loop.call_soon_threadsafe(_settle, outcome, ending)


def _settle(outcome: asyncio.Future[Any], ending: object) -> None:
    if not outcome.cancelled():
        outcome.set_result(ending)
