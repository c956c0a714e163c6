"""Forks children that are detached from their parent's terminal and die with their parent."""

import ctypes
import os
import signal
import traceback
from collections.abc import Callable, Iterable

from blockhost.process.libc import libc

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def fork_detached(work: Callable[[], object], reset_signals: Iterable[int]) -> int:
    """Calls `work` in a new process, and returns that process's id.

    The child leads a session of its own, so that one signal to its group reaches all that it
    starts, and Ctrl-C does not. `reset_signals` get their default action back in the child.

    The child exits with 0 when `work` returns. If `work` raises, it prints the traceback and exits
    with 1. It neither runs the parent's exit handlers nor waits for threads.
    """
    parent, leave = os.getpid(), os._exit  # The child may replace `os._exit`.
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        die_with_parent()
        if os.getppid() != parent:  # The parent died before the line above took effect.
            leave(1)
        signal.set_wakeup_fd(-1)
        for number in reset_signals:
            signal.signal(number, signal.SIG_DFL)
        work()
        leave(0)
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        leave(1)


def die_with_parent() -> None:
    """Asks the kernel to kill this process when the thread that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def outlive_parent() -> None:
    """Undoes `die_with_parent`. If this process is stopped when its parent dies, it goes on."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)


def adopt_orphans() -> None:
    """Makes this process the new parent of each descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if hasattr(libc, "prctl"):
        libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0)
