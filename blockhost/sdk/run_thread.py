"""The thread in which a `run` that is written with a plain `def` executes."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any

_END = object()


class RunThread(threading.Thread):
    """The one thread in which every step of a synchronous run executes. It starts when made.

    Objects such as SQLite connections work only in the thread that made them. It is a daemon
    thread, because an executor's thread would keep the process from exiting while a block hangs.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.loop = asyncio.get_running_loop()
        self.context = contextvars.copy_context()
        """Tells the host which run a print or a log line belongs to."""
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = self.loop.create_future()
        self.start()

    async def outputs_of(self, outputs: Generator[Any, None, Any]) -> AsyncGenerator[Any, None]:
        """Steps the generator in this thread, so that its waits hold up no other run."""
        step = partial(next, outputs, _END)
        try:
            while (item := await self._call(step, self.loop.create_future())) is not _END:
                yield item
        finally:
            # A thread cannot be interrupted, so the generator is closed after the step in progress.
            await self._call(outputs.close, self._closed)

    def stop_waiting(self) -> None:
        """Lets a cancelled run end now. The thread still closes the generator when it can."""
        _settle(self._closed, (None, None))

    def dismiss(self) -> None:
        """Ends the thread once it has done what it was asked. A second call is harmless."""
        self._calls.put((lambda: None, self._closed))

    async def _call(self, function: Callable[[], Any], outcome: asyncio.Future[Any]) -> Any:
        self._calls.put((function, outcome))
        result, error = await outcome
        if error is not None:
            raise error
        return result

    def run(self) -> None:
        self.context.run(self._serve)

    def _serve(self) -> None:
        outcome = None
        while outcome is not self._closed:
            function, outcome = self._calls.get()
            if outcome.cancelled() and outcome is not self._closed:
                continue
            try:
                ending: tuple[Any, BaseException | None] = (function(), None)
            except BaseException as error:
                ending = (None, error)
            with contextlib.suppress(RuntimeError):  # The event loop has closed.
                self.loop.call_soon_threadsafe(_settle, outcome, ending)


def run_threads() -> list[RunThread]:
    """Returns the threads of all synchronous runs in this process."""
    return [thread for thread in threading.enumerate() if isinstance(thread, RunThread)]


def _settle(outcome: asyncio.Future[Any], ending: object) -> None:
    if not outcome.done():
        outcome.set_result(ending)
