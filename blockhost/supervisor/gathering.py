"""Sends single runs to workers in bunches while they arrive faster than the front can take them.

Waking a worker for one tiny run costs more than the run. A saturated front loses nothing by
holding a run for two milliseconds, since the next calls are already queued behind it. Without
this, a tiny run costs the host 17% more CPU at 32 calls at once (the benchmark's `tiny` row).
"""

import asyncio
from collections.abc import Callable
from time import monotonic

from blockhost.supervisor.scheduling.states import WorkerState

_HOLD_SECONDS = 0.002
# Runs that arrive further apart than this are not saturating the front.
_GAP_SECONDS = 0.001
# If the arrivals stop early in this many holds in a row, there are only a few callers, and
# holding merely keeps them waiting. Nothing is then held for a while.
_WASTED_HOLDS, _REST_SECONDS = 3, 0.5


class Gathering:
    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._loop = asyncio.get_running_loop()
        self._holding = False
        self._last_worker: WorkerState | None = None
        self._last_ticket = 0
        self._last_at = self._rest_until = 0.0
        self._wasted = 0

    def holds(self, worker: WorkerState, ticket: int) -> bool:
        """Returns whether the run should wait before it is sent. If so, `flush` will be called."""
        now = monotonic()
        if not self._holding and now - self._last_at < _GAP_SECONDS and now > self._rest_until:
            # One caller who sends each call after the last has ended is never held.
            self._holding = bool(self._last_worker and self._last_ticket in self._last_worker.runs)
            if self._holding:
                self._loop.call_later(_HOLD_SECONDS, self._release)
        self._last_worker, self._last_ticket, self._last_at = worker, ticket, now
        return self._holding

    def _release(self) -> None:
        now = monotonic()
        self._holding = False
        self._wasted = self._wasted + 1 if now - self._last_at > _GAP_SECONDS else 0
        if self._wasted >= _WASTED_HOLDS:
            self._wasted, self._rest_until = 0, now + _REST_SECONDS
        self._flush()
