"""Makes synchronous runs wait for a thread while the worker has no room for another."""

import asyncio

from blockhost.process import memory
from blockhost.sdk.run_thread import RunThread, run_threads

# Room comes from ended threads and from freed memory alike, so the first in line polls for it.
_POLL_SECONDS = 0.005
# asyncio's default of six threads on two CPUs would queue the blocks that use `to_thread`.
_EXECUTOR_THREADS = 64

_first_in_line = asyncio.Lock()


async def start_run_thread() -> RunThread:
    """Returns a thread for the current run. Runs get theirs in the order in which they ask."""
    async with _first_in_line:
        while True:
            if _has_room():
                try:
                    return RunThread()
                except RuntimeError:  # The system refuses another thread.
                    if not run_threads():  # Waiting would free nothing.
                        raise
            await asyncio.sleep(_POLL_SECONDS)


def _has_room() -> bool:
    """Returns whether runs' threads hold less than a third of the memory that is not in use."""
    room = memory.room_in_threads()
    return room is None or 2 * len(run_threads()) <= max(room, 0)


def executor_size() -> int:
    """Returns how many threads `asyncio.to_thread` may use: at most another third of the room."""
    room = memory.room_in_threads()
    return _EXECUTOR_THREADS if room is None else max(1, min(_EXECUTOR_THREADS, room // 3))
