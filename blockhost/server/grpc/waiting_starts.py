"""Keeps `started` frames back on a call that carries many runs, until the run has more to say.

Such a call sends responses all the time, and each would otherwise carry an event for every run
that has only just begun. Most runs then need one event instead of two.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

Run = TypeVar("Run")

# A run is reported after one or two of these periods.
_PERIOD_SECONDS = 0.025


class WaitingStarts(Generic[Run]):
    def __init__(self, on_due: Callable[[Run], None]) -> None:
        """`on_due` gets each run that has waited long enough, and has its frame sent."""
        self.frames: dict[Run, bytes] = {}
        """Remove a run from this once its frame is on its way."""
        self._on_due = on_due
        self._older: list[Run] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, run: Run, frame: bytes) -> None:
        self.frames[run] = frame
        if self._timer is None:
            self._plan()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.frames.clear()
        self._older.clear()

    def _plan(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_PERIOD_SECONDS, self._report_older)

    def _report_older(self) -> None:
        for run in filter(self.frames.__contains__, self._older):
            self._on_due(run)
            self.frames.pop(run, None)
        self._older, self._timer = list(self.frames), None
        if self._older:
            self._plan()
