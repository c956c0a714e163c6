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
        """`on_due` gets every run in the end, and sends its frame if that has not left yet."""
        self._on_due = on_due
        self._newer: list[Run] = []
        self._older: list[Run] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, run: Run) -> None:
        self._newer.append(run)
        if self._timer is None:
            self._plan()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._newer, self._older = [], []

    def _plan(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_PERIOD_SECONDS, self._report_older)

    def _report_older(self) -> None:
        due, self._older, self._newer, self._timer = self._older, self._newer, [], None
        if self._older:
            self._plan()
        for run in due:
            self._on_due(run)
