"""Finds out which run a piece of code belongs to, also in the threads and processes it starts."""

import contextvars
import functools
import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from blockhost.ipc.messages import SHORTEST_HOLD_SECONDS
from blockhost.ipc.pulse import THREAD_HOLDER
from blockhost.model.redaction import Redactor
from blockhost.process import table


class Owner:
    """Stands for one run in all that it has set going: its callbacks, threads and processes."""

    __slots__ = ("children", "hold_to_report", "redactor", "ticket")

    def __init__(self, ticket: int) -> None:
        self.ticket = ticket
        self.hold_to_report = SHORTEST_HOLD_SECONDS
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


def install(pulse: memoryview) -> None:
    _watch_threads(pulse)
    _watch_processes()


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
