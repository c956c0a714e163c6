"""Limits the memory of a worker."""

import contextlib
import functools
import os
import resource
import sys
import threading
from pathlib import Path

from blockhost.process.table import process_state

_MIB = 2**20
# The kernel counts a thread's whole stack against the limit, however little of it is used. A
# thread is charged this much, and the limit is raised by the rest of its stack.
_CHARGE_PER_THREAD = _MIB
# Python 3.14 measures the stack, and raises RecursionError before it overflows. Earlier versions
# count calls instead, and expect the usual 8 MiB. On 3.13, runaway recursion through `json`
# overflows a stack of 1 MiB, and through `sorted` even one of 4 MiB.
_STACK_BYTES = _MIB if sys.version_info >= (3, 14) else 8 * _MIB


def volunteer_for_oom_kill() -> None:
    """Makes the kernel kill this process rather than the front when memory runs out."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def limit_memory(limit: int | None) -> str:
    """Makes allocations fail once this process holds `limit` bytes. Call it once.

    Returns why the limit cannot be applied, or "". It does nothing on a system without /proc,
    such as macOS, where the kernel's limit does not count mapped memory either.
    """
    if limit is None or (state := process_state(os.getpid())) is None:
        return ""
    if state.resident_bytes > limit:
        needed = state.resident_bytes // _MIB + 1
        return f"--worker-memory is too low: an idle worker already uses {needed} MiB"
    threading.stack_size(_STACK_BYTES)
    _set_data_limit(limit)
    if _STACK_BYTES > _CHARGE_PER_THREAD:
        _make_room_for_stacks(limit)
    return ""


def _make_room_for_stacks(limit: int) -> None:
    """Adjusts the limit to the number of threads whenever one starts."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_with_room(thread: threading.Thread) -> None:
        # The count includes the main thread, which stands in for the one about to start.
        _set_data_limit(limit + threading.active_count() * (_STACK_BYTES - _CHARGE_PER_THREAD))
        start(thread)

    threading.Thread.start = start_with_room  # type: ignore[method-assign, assignment]


def _set_data_limit(limit: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    soft = min(limit, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
