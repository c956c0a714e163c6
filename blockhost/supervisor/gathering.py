"""Sends single runs to workers in bunches while they arrive faster than the front can take them.

Waking a worker for one tiny run costs more than the run. A saturated front loses nothing by
holding a run for a few milliseconds, since the next calls are already queued behind it. Without
this, a tiny run costs the host half as much again at 32 calls at once (the benchmark's `tiny` row).
"""

import asyncio
from collections.abc import Callable
from time import monotonic, process_time

from blockhost.supervisor.scheduling.states import WorkerState

# A hold ends after this long, or at the end of the loop's turn in which it has this many runs.
_HOLD_SECONDS, _ENOUGH_RUNS = 0.004, 12
# Runs that arrive further apart than this are not saturating the front.
_GAP_SECONDS = 0.001
# A hold has paid if it gathered this many runs, and the front worked for this share of it.
_MANY_RUNS, _BUSY_SHARE = 3, 0.5
# After such a hold, a run that arrives within this time begins the next one.
_SATURATED_SECONDS = 0.01
# If this many holds in a row do not pay, there are only a few callers, and holding merely keeps
# them waiting. Nothing is then held for a while.
_WASTED_HOLDS, _REST_SECONDS = 3, 0.5


class Gathering:
    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._loop = asyncio.get_running_loop()
        self._held = self._wasted = 0
        self._last_worker: WorkerState | None = None
        self._last_ticket = 0
        self._timer: asyncio.TimerHandle | None = None
        self._worked_before = 0.0
        self._last_at = self._rest_until = self._saturated_until = 0.0

    def holds(self, worker: WorkerState, ticket: int) -> bool:
        """Returns whether the run should wait before it is sent. If so, `flush` will be called."""
        if self._held:
            self._held += 1
            if self._held == _ENOUGH_RUNS and self._timer:
                self._timer.cancel()
                self._loop.call_soon(self._release)
            return True
        now = monotonic()
        if now > self._rest_until and (now < self._saturated_until or self._overlaps_last(now)):
            self._held, self._worked_before = 1, process_time()
            self._timer = self._loop.call_later(_HOLD_SECONDS, self._release)
        self._last_worker, self._last_ticket, self._last_at = worker, ticket, now
        return self._held > 0

    def _overlaps_last(self, now: float) -> bool:
        """Returns whether the last run came just now and has not ended.

        That is never so for one caller who sends each call after the last has ended.
        """
        runs = self._last_worker.runs if self._last_worker else ()
        return now - self._last_at < _GAP_SECONDS and self._last_ticket in runs

    def _release(self) -> None:
        now, held, self._held = monotonic(), self._held, 0
        self._flush()
        seconds = now - self._last_at
        if seconds < _GAP_SECONDS:  # The runs came together, as on a session, which tells nothing.
            return
        if held >= _MANY_RUNS and process_time() - self._worked_before > _BUSY_SHARE * seconds:
            self._wasted, self._saturated_until = 0, now + _SATURATED_SECONDS
        else:
            self._wasted, self._saturated_until = self._wasted + 1, 0.0
        if self._wasted >= _WASTED_HOLDS:
            self._wasted, self._rest_until = 0, now + _REST_SECONDS
