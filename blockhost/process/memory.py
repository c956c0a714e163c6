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
# glibc keeps up to 40 MiB of the stacks of ended threads, which the kernel still counts.
_KEPT_STACKS = 40 * _MIB // _STACK_BYTES

_limit: int | None = None
_most_threads = 0


def volunteer_for_oom_kill() -> None:
    """Makes the kernel kill this process rather than the front when memory runs out."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def limit_memory(limit: int | None) -> str:
    """Makes allocations fail once this process holds `limit` bytes. Call it once.

    Returns why the limit cannot be applied, or "". It does nothing on a system without /proc,
    such as macOS, where the kernel's limit does not count mapped memory either.
    """
    global _limit
    if limit is None or (state := process_state(os.getpid())) is None:
        return ""
    if state.resident_bytes > limit:
        needed = state.resident_bytes // _MIB + 1
        return f"--worker-memory is too low: an idle worker already uses {needed} MiB"
    threading.stack_size(_STACK_BYTES)
    _limit = limit
    _set_data_limit(limit)
    if _STACK_BYTES > _CHARGE_PER_THREAD:
        _make_room_for_stacks(limit)
    return ""


def room_in_threads() -> int | None:
    """Returns how many more threads the limit would allow, or None if there is no limit."""
    if _limit is None:
        return None
    try:
        with open("/proc/self/statm", "rb") as file:
            data_bytes = int(file.read().split()[5]) * resource.getpagesize()
    except OSError:
        return 0
    return (_limit_with_stacks(_limit) - data_bytes) // _CHARGE_PER_THREAD


def _limit_with_stacks(limit: int) -> int:
    """Returns the limit, raised by the part of the threads' stacks that they are not charged."""
    global _most_threads
    # The count includes the main thread, which stands in for one that is about to start.
    threads = threading.active_count()
    _most_threads = max(_most_threads, threads)
    stacks = min(_most_threads, threads + _KEPT_STACKS)
    return limit + stacks * (_STACK_BYTES - _CHARGE_PER_THREAD)


def _make_room_for_stacks(limit: int) -> None:
    """Adjusts the limit to the number of threads whenever one starts."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_with_room(thread: threading.Thread) -> None:
        _set_data_limit(_limit_with_stacks(limit))
        start(thread)

    threading.Thread.start = start_with_room  # type: ignore[method-assign, assignment]


def _set_data_limit(limit: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    soft = min(limit, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
