"""Notes whose code a worker is running, where the front can read it.

A worker that is stuck or dead can say nothing, so it writes the holder of its event loop to
shared memory before each callback. asyncio has no public hook for that; `Handle._run` has been
the one place through which callbacks and task steps pass since Python 3.4. It is also why
workers use asyncio's own loop rather than uvloop.
"""

import asyncio
import contextvars
import functools
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from blockhost.ipc.pulse import HOLDER, HOUSEKEEPING, STEPS, THREAD_HOLDER
from blockhost.model.redaction import Redactor
from blockhost.process import table


class Owner:
    """Stands for one run in all that it has set going: its callbacks, threads and processes."""

    __slots__ = ("children", "redactor", "ticket")

    def __init__(self, ticket: int) -> None:
        self.ticket = ticket
        self.children: tuple[int, ...] = ()
        """The ids of the last processes that it started."""
        self.redactor: Redactor | None = None
        """Hides its secret inputs."""

    def kill_processes(self) -> None:
        table.kill_trees(filter(_is_running_child, self.children))

    def has_threads(self) -> bool:
        return self.ticket in list(_thread_work.values())


def _is_running_child(pid: int) -> bool:
    """Returns whether the process is still our child. If not, its id may have been reused."""
    state = table.process_state(pid)
    return state is not None and state.parent == os.getpid()


current: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("owner", default=None)
_thread_work: dict[object, int] = {}


def in_own_thread() -> bool:
    """Returns whether this is a thread that a run started, which may serve other runs too."""
    return "run" in vars(threading.current_thread())


def install(pulse: memoryview, loop: asyncio.AbstractEventLoop) -> None:
    _watch_callbacks(pulse, loop)
    _watch_threads(pulse)
    _watch_processes()
    _watch_housekeeping(pulse)


def _watch_callbacks(pulse: memoryview, loop: asyncio.AbstractEventLoop) -> None:
    run = asyncio.Handle._run

    def watched(handle: Any) -> None:
        if handle._loop is not loop:  # A block's own loop, in a thread.
            return run(handle)
        owner = handle._context.get(current)
        pulse[HOLDER] = owner.ticket if owner else 0
        pulse[STEPS] += 1
        try:
            run(handle)
        finally:
            pulse[HOLDER] = 0

    asyncio.Handle._run = watched  # type: ignore[method-assign,assignment]


def _watch_threads(pulse: memoryview) -> None:
    submit, start = ThreadPoolExecutor.submit, threading.Thread.start

    def work(owner: Owner, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        key, token = object(), current.set(owner)
        pulse[THREAD_HOLDER] = _thread_work[key] = owner.ticket
        try:
            return function(*args, **kwargs)
        finally:
            current.reset(token)
            del _thread_work[key]
            pulse[THREAD_HOLDER] = [0, *list(_thread_work.values())][-1]

    def submit_watched(pool: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if owner := current.get():
            # In an empty context, since the pool's threads outlive the run that starts them.
            return contextvars.Context().run(lambda: submit(pool, work, owner, *args, **kwargs))
        return submit(pool, *args, **kwargs)

    def start_watched(thread: threading.Thread) -> None:
        if owner := current.get():
            thread.run = functools.partial(work, owner, thread.run)  # type: ignore[method-assign]
        start(thread)

    ThreadPoolExecutor.submit = submit_watched  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_watched  # type: ignore[method-assign,assignment]


def _watch_processes() -> None:
    start, fork = subprocess.Popen.__init__, os.fork

    def note(pid: int) -> int:
        if pid and (owner := current.get()):
            owner.children = (*owner.children[-255:], pid)
        return pid

    def start_watched(process: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        start(process, *args, **kwargs)
        note(process.pid)

    subprocess.Popen.__init__ = start_watched  # type: ignore[method-assign,assignment]
    os.fork = lambda: note(fork())


def _watch_housekeeping(pulse: memoryview) -> None:
    """Counts imports and garbage collections, which hold the loop through no fault of a block."""

    class ImportCounter:
        @staticmethod
        def find_spec(*_: object) -> None:
            pulse[HOUSEKEEPING] += 2

    def count_collection(phase: str, info: dict[str, int]) -> None:
        # Young collections are quick, and so frequent that counting them would hide any stall.
        if info["generation"] == 2:
            pulse[HOUSEKEEPING] += 1

    sys.meta_path.insert(0, ImportCounter)
    gc.callbacks.append(count_collection)
