"""Finds out whether a block has left anything running that could disturb the next one."""

import asyncio
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

_SETTLE_SECONDS = 0.2


def settles(loop: asyncio.AbstractEventLoop, threads_before: list[threading.Thread]) -> bool:
    """Cancels the tasks that a block left, and returns whether no task or thread of it remains."""
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=_SETTLE_SECONDS))
    if asyncio.all_tasks(loop) or streams_closed():
        return False
    return threads_end(thread for thread in threading.enumerate() if thread not in threads_before)


def streams_closed() -> bool:
    return sys.stdout.closed or sys.stderr.closed


def threads_end(threads: Iterable[threading.Thread]) -> bool:
    """Waits a moment for the threads, and returns whether they have ended."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    for thread in threads:
        # The threads of the event loop's own executor, known only by name, may stay.
        if not thread.name.startswith("asyncio_"):
            with suppress(RuntimeError, AssertionError):  # Only Python's threads can be joined.
                thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                return False
    return True
