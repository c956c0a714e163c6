"""Sends single calls to workers in bunches while they arrive faster than the front can take them.

Waking a worker for one tiny run costs more than the run. A saturated front loses nothing by
holding a job for two milliseconds, since the next calls are already queued behind it.
"""

import asyncio
from time import monotonic

from blockhost.supervisor.handle import Worker
from blockhost.supervisor.job import Job

_WINDOW_SECONDS = 0.002
# Calls that are further apart than this are not saturating the front.
_GAP_SECONDS = 0.001
# After so many windows in which the calls ran dry, a few callers were merely kept waiting.
_DRY_WINDOWS, _REST_SECONDS = 3, 0.5


class Gathering:
    def __init__(self, workers: list[Worker]) -> None:
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._open = False
        self._last_id = 0
        self._last_worker: Worker | None = None
        self._last_at = self._rest_until = 0.0
        self._dry = 0

    def holds(self, job: Job, worker: Worker) -> bool:
        """Whether the job should wait in the worker's queue. If so, it will be flushed."""
        now = monotonic()
        if not self._open and now - self._last_at < _GAP_SECONDS and now > self._rest_until:
            # One caller who sends each call after the last has ended is never held.
            self._open = self._last_worker is not None and self._last_id in self._last_worker.jobs
            if self._open:
                self._loop.call_later(_WINDOW_SECONDS, self._close)
        self._last_id, self._last_worker, self._last_at = job.id, worker, now
        return self._open

    def _close(self) -> None:
        now = monotonic()
        self._open = False
        self._dry = self._dry + 1 if now - self._last_at > _GAP_SECONDS else 0
        if self._dry >= _DRY_WINDOWS:
            self._dry, self._rest_until = 0, now + _REST_SECONDS
        for worker in self._workers:
            worker.flush()
