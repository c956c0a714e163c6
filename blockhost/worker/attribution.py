"""Notes whose code a worker is running, where the front can read it.

A worker that is stuck or dead can say nothing, so it writes the holder of its event loop to
shared memory before each callback. asyncio has no public hook for that; `Handle._run` has been
the one place through which callbacks and task steps pass since Python 3.4. It is also why
workers use asyncio's own loop rather than uvloop.
"""

import asyncio
import contextvars
import gc
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from blockhost.worker import system
from blockhost.worker.protocol import EXCUSES, HOLDER, STEPS, THREAD_HOLDER


class Owner:
    """What one job has set going."""

    __slots__ = ("id", "processes")

    def __init__(self, job_id: int) -> None:
        self.id = job_id
        self.processes: list[subprocess.Popen[Any]] = []

    def kill_processes(self) -> None:
        system.kill_trees(child.pid for child in self.processes if child.poll() is None)

    def has_threads(self) -> bool:
        return self.id in list(_thread_work.values())


current: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("owner", default=None)
_thread_work: dict[object, int] = {}


def install(pulse: memoryview, loop: asyncio.AbstractEventLoop) -> None:
    _watch_callbacks(pulse, loop)
    _watch_threads(pulse)
    _watch_processes()
    _watch_excuses(pulse)


def _watch_callbacks(pulse: memoryview, loop: asyncio.AbstractEventLoop) -> None:
    run = asyncio.Handle._run

    def watched(handle: Any) -> None:
        if handle._loop is not loop:  # A block's own loop, in a thread.
            return run(handle)
        owner = handle._context.get(current)
        pulse[HOLDER] = owner.id if owner else 0
        pulse[STEPS] += 1
        try:
            run(handle)
        finally:
            pulse[HOLDER] = 0

    asyncio.Handle._run = watched  # type: ignore[method-assign,assignment]


def _watch_threads(pulse: memoryview) -> None:
    submit = ThreadPoolExecutor.submit

    def work(owner: Owner, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        key, token = object(), current.set(owner)
        pulse[THREAD_HOLDER] = _thread_work[key] = owner.id
        try:
            return function(*args, **kwargs)
        finally:
            current.reset(token)
            del _thread_work[key]
            pulse[THREAD_HOLDER] = [0, *list(_thread_work.values())][-1]

    def watched(executor: ThreadPoolExecutor, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if owner := current.get():
            return submit(executor, work, owner, fn, args, kwargs)
        return submit(executor, fn, *args, **kwargs)

    ThreadPoolExecutor.submit = watched  # type: ignore[method-assign,assignment]


def _watch_processes() -> None:
    start = subprocess.Popen.__init__

    def watched(process: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        start(process, *args, **kwargs)
        if owner := current.get():
            owner.processes = [p for p in owner.processes if p.returncode is None] + [process]

    subprocess.Popen.__init__ = watched  # type: ignore[method-assign,assignment]


def _watch_excuses(pulse: memoryview) -> None:
    """A lazy import or a garbage collection holds the loop through no fault of the block."""

    class ImportCounter:
        @staticmethod
        def find_spec(*_: object) -> None:
            pulse[EXCUSES] += 2

    def count_collection(phase: str, info: dict[str, int]) -> None:
        # Young collections are quick, and frequent enough to excuse any busy loop.
        if info["generation"] == 2:
            pulse[EXCUSES] += 1

    sys.meta_path.insert(0, ImportCounter)
    gc.callbacks.append(count_collection)
