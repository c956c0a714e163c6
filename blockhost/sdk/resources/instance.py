"""One resource with one set of arguments, from the call of its factory to its clean-up.

A `def` factory has a thread and an `async def` factory has a task. The same thread or task runs
the clean-up, because SQLite connections and task groups, among others, require that.
"""

import asyncio
import contextlib
import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from inspect import BoundArguments
from time import monotonic
from types import TracebackType
from typing import Any, Protocol

from blockhost.sdk.resources.factory import Factory

log = logging.getLogger("blockhost.resources")

current: "contextvars.ContextVar[Instance | None]" = contextvars.ContextVar(
    "resource", default=None
)
"""The instance to which the running code belongs."""


class Table(Protocol):
    """What an instance reports to. Each method may be called from any thread."""

    def settle(self, instance: "Instance", value: object, error: BaseException | None) -> None:
        """The factory has given its value, or has failed."""

    def close(self, instance: "Instance") -> None:
        """The instance asks to be closed."""

    def remove(self, instance: "Instance") -> None:
        """The instance has ended."""


def _new_signal() -> Future[None]:
    """Returns a future that no waiter can cancel."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


class Instance:
    def __init__(
        self,
        factory: Factory,
        arguments: BoundArguments,
        loop: asyncio.AbstractEventLoop | None,
        secrets: tuple[str, ...],
    ) -> None:
        """`loop` is where an `async def` factory runs, and where a `def` one asks for others."""
        self.factory = factory
        self.loop = loop
        self.secrets = secrets
        self.settled = _new_signal()
        """Done once there is a value or an error."""
        self.released = _new_signal()
        """Done once the clean-up may begin."""
        self.ended = _new_signal()
        self.uses: set[Instance] = set()
        self.used_by: set[Instance] = set()
        self.asked_for: set[Factory] = set()
        """The resources that it has asked for, including those that a test had substituted."""
        self.is_closing = False
        self.begun = self.last_used = monotonic()
        self.error: BaseException | None = None
        self._arguments = arguments
        self._value: Any = None
        self._traceback: TracebackType | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def has_arguments(self) -> bool:
        return bool(self._arguments.arguments)

    def keep(self, value: object, error: BaseException | None) -> None:
        """Stores what `result` will give. An error that would end a waiter's task is wrapped."""
        if error and (isinstance(error, StopIteration) or not isinstance(error, Exception)):
            cause, name = error, type(error).__name__
            error = RuntimeError(f'resource "{self.factory.name}" was interrupted by {name}')
            error.__cause__ = cause
        self._value, self.error = value, error
        self._traceback = error.__traceback__ if error else None

    def result(self) -> Any:
        """Returns the value, or raises the factory's error without other waiters' frames."""
        if self.error:
            raise self.error.with_traceback(self._traceback)
        return self._value

    def start(self, table: Table, context: contextvars.Context) -> None:
        """Calls the factory in this context, which must not be that of a run."""
        context.run(current.set, self)
        if self.factory.is_async:
            self._call_on_loop(lambda: self._start_task(table, context))
            return
        name = f"resource {self.factory.name}"
        # A thread that is no daemon would keep the process from reaching its clean-up at exit.
        thread = threading.Thread(target=context.copy().run, args=[self._live, table], name=name)
        thread.daemon = True
        context.run(thread.start)

    def interrupt(self) -> None:
        """Cancels an `async def` factory that has not given its value. A thread cannot be."""

        def cancel() -> None:
            if self._task and (self.error or not self.settled.done()):
                self._task.cancel()

        if self.factory.is_async:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._call_on_loop(cancel)

    def _call_on_loop(self, callback: Callable[[], None]) -> None:
        assert self.loop
        self.loop.call_soon_threadsafe(callback, context=contextvars.Context())

    def _start_task(self, table: Table, context: contextvars.Context) -> None:
        def end(_: object) -> None:
            table.settle(self, None, asyncio.CancelledError())  # It may never have taken a step.
            table.remove(self)

        name = f"resource {self.factory.name}"
        self._task = asyncio.create_task(self._live_async(table), name=name, context=context)
        self._task.add_done_callback(end)

    def _live(self, table: Table) -> None:
        try:
            with self.factory.opened(self._arguments) as value:
                table.settle(self, value, None)
                if not self.factory.yields:  # There is no clean-up to keep the thread for.
                    self.released.add_done_callback(lambda _: table.remove(self))
                    return
                self.released.result()
        except BaseException as error:
            self._fail(table, error)
        table.remove(self)

    async def _live_async(self, table: Table) -> None:
        try:
            async with self.factory.opened_async(self._arguments) as value:
                table.settle(self, value, None)
                while not self.released.done():
                    try:
                        await asyncio.wrap_future(self.released)
                    except asyncio.CancelledError:
                        # The loop is ending, or a task group around the factory's `yield` failed.
                        table.close(self)
        except BaseException as error:
            if isinstance(error, GeneratorExit):  # Its loop was dropped while it waited.
                raise
            self._fail(table, error)

    def _fail(self, table: Table, error: BaseException) -> None:
        if not self.settled.done():
            table.settle(self, None, error)
        elif not self.error:
            log.error('the clean-up of resource "%s" failed', self.factory.name, exc_info=error)
