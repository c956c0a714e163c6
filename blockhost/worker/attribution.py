"""Finds out which run a piece of code belongs to, also in the threads and processes it starts."""

import asyncio
import contextvars
import functools
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import msgspec

from blockhost.ipc.messages import SHORTEST_HOLD_SECONDS, Damage, Damaged, Lingering, Logged
from blockhost.ipc.pulse import THREAD_HOLDER
from blockhost.model.redaction import Redactor
from blockhost.process import table
from blockhost.sdk.run_thread import RunThread
from blockhost.worker.uplink import Uplink

# What a run's leftover thread or task changes after the run has ended is undone this much later.
_LATE_UNDO_SECONDS = 1.0


class Owner(msgspec.Struct, eq=False):
    """Stands for one run in all that it has set going: its callbacks, threads and processes."""

    ticket: int
    _uplink: Uplink
    block: str
    """The name of its block."""
    caller: str
    """The name of its caller, if that has one."""
    on_interrupt: Callable[[BaseException], None] | None = None
    hold_to_report: float = SHORTEST_HOLD_SECONDS
    started_threads: bool = False
    children: tuple[int, ...] = ()
    """The ids of the last processes that it started."""
    redactor: Redactor | None = None
    """Hides its secret inputs."""
    ended: bool = False
    cancelled: bool = False
    """It was cancelled and has cleaned up, so no more of its work may begin."""
    is_stuck: bool = False
    """One of its calls in a thread has gone on for so long after a cancel that it may never end."""
    _endings: tuple[Callable[[], object], ...] = ()

    def at_end(self, action: Callable[[], object]) -> None:
        """Plans an action on the event loop for the end of the run. Any thread may call this.

        The action that was planned last is done first.
        """
        with _endings_lock:
            self._endings += (action,)
        if self.ended:
            plan = functools.partial(_loop.call_later, _LATE_UNDO_SECONDS, self.end)
            _loop.call_soon_threadsafe(plan, context=contextvars.Context())

    def end(self) -> None:
        self.ended, self.on_interrupt = True, None
        if self._endings:
            with _endings_lock:
                actions, self._endings = self._endings, ()
            for action in reversed(actions):
                action()

    def interrupt(self, error: BaseException) -> None:
        """Fails the run with an error that its code raised outside its task."""
        if self.on_interrupt:
            self.on_interrupt(error)
        else:
            self.warn(f"left a signal handler that raised {type(error).__name__}")

    def report_damage(self, damage: Damage) -> None:
        """Asks the front to replace the worker, and to name this run's block as the cause."""
        self._uplink.send(Damaged(damage), self.ticket)

    def report_lingering(self, goes_on: bool) -> None:
        self._uplink.send(Lingering(goes_on), self.ticket)

    def warn(self, rest: str) -> None:
        """Writes a sentence about the block to the host's log, once in the worker's life."""
        text = f'block "{self.block}" {rest}'
        if text not in _warnings:
            _warnings.add(text)
            self._uplink.send(Logged(logging.WARNING, text, False, time.time(), "blockhost", False))

    def kill_processes(self) -> None:
        table.kill_trees(filter(_is_running_child, self.children))

    def cancel_timer_threads(self) -> None:
        for key, owner in _thread_work.copy().items():
            if owner is self and isinstance(key, threading.Timer):
                key.cancel()

    def has_threads(self) -> bool:
        """Returns whether a thread works for it, other than that of a synchronous `run`."""
        work = _thread_work.copy().items()
        return any(owner is self and not isinstance(key, RunThread) for key, owner in work)


def _is_running_child(pid: int) -> bool:
    """Returns whether the process is still our child. If not, its id may have been reused."""
    state = table.process_state(pid)
    return state is not None and state.parent == os.getpid()


current: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("owner", default=None)
_thread_work: dict[object, Owner] = {}
"""The work that is going on in threads. A thread that a run started is its own key."""
_warnings: set[str] = set()
_endings_lock = threading.RLock()
_loop: asyncio.AbstractEventLoop


def acting_owner() -> Owner | None:
    """Returns the current owner, or None while a module is imported on its behalf."""
    owner = current.get()
    frame = sys._getframe() if owner else None
    while frame:
        if frame.f_code.co_name == "_find_and_load":
            return None
        frame = frame.f_back
    return owner


def owners_of_threads() -> list[Owner]:
    """Returns the owner of each living thread that a block has started."""
    return [owner for key, owner in _thread_work.copy().items() if _is_blocks_thread(key)]


def owners_of_calls() -> list[Owner]:
    """Returns the owner of each synchronous run, and of each call that an executor is making."""
    return [owner for key, owner in _thread_work.copy().items() if not _is_blocks_thread(key)]


def _is_blocks_thread(key: object) -> bool:
    return isinstance(key, threading.Thread) and not isinstance(key, RunThread)


def in_own_thread() -> bool:
    """Returns whether this is a thread that a run started, which may serve other runs too."""
    return "run" in vars(threading.current_thread())


def install(pulse: memoryview, loop: asyncio.AbstractEventLoop) -> None:
    global _loop
    _loop = loop
    _watch_threads(pulse)
    _watch_processes()


def _watch_threads(pulse: memoryview) -> None:
    submit, start = ThreadPoolExecutor.submit, threading.Thread.start

    def work(owner: Owner, key: object, function: Callable[[], Any]) -> Any:
        token = current.set(owner)
        _thread_work[key] = owner
        pulse[THREAD_HOLDER] = owner.ticket
        try:
            return function()
        finally:
            current.reset(token)
            del _thread_work[key]
            others = list(_thread_work.values())
            pulse[THREAD_HOLDER] = others[-1].ticket if others else 0

    def submit_watched(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        if not (owner := current.get()):
            return submit(pool, function, *args, **kwargs)
        # What is submitted after the cancel is clean-up, or is for a client that others share.
        before_cancel = not owner.cancelled

        def begin() -> Any:
            if before_cancel and owner.cancelled:
                raise CancelledError
            return work(owner, object(), functools.partial(function, *args, **kwargs))

        # In an empty context, since the pool's threads outlive the run that starts them.
        return contextvars.Context().run(submit, pool, begin)

    def start_watched(thread: threading.Thread) -> None:
        if owner := current.get():
            owner.started_threads |= _is_blocks_thread(thread)
            thread.run = functools.partial(work, owner, thread, thread.run)  # type: ignore[method-assign]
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
