"""Spreads the work that a worker's text causes over many turns of the event loop."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import ClassVar

log = logging.getLogger("blockhost.worker")

Steps = Iterator[None]
"""Work that yields wherever it can be paused."""

HANDLING_FAILED = "the host failed while it handled a message from a worker"
# All backlogs together get this much of one turn of the event loop.
_TURN_SECONDS = 0.002


class Backlog:
    """Does one worker's tasks in order. A task that fails is logged, and the next one goes on."""

    _behind: ClassVar[set["Backlog"]] = set()

    def __init__(self, on_behind: Callable[[], None], on_caught_up: Callable[[], None]) -> None:
        """`on_behind` is called when work is left for a later turn."""
        self.tasks: deque[Steps] = deque()
        self._on_behind = on_behind
        self._on_caught_up = on_caught_up
        self._loop = asyncio.get_running_loop()

    @property
    def is_behind(self) -> bool:
        return self in self._behind

    def work(self) -> None:
        """Begins the tasks that have been appended, unless earlier ones are waiting."""
        if self.tasks and not self.is_behind and not self._take_turn():
            self._behind.add(self)
            self._loop.call_soon(self._resume)
            self._on_behind()

    def work_for(self, seconds: float) -> bool:
        """Works for about this long at most, and returns whether all is done."""
        tasks, deadline = self.tasks, monotonic() + seconds
        while tasks:
            task = tasks.popleft()
            try:
                for _ in task:
                    if monotonic() > deadline:
                        tasks.appendleft(task)
                        return False
            except Exception:
                log.exception(HANDLING_FAILED)
            if monotonic() > deadline:
                break
        return not tasks

    def close(self) -> None:
        self.tasks.clear()
        self._behind.discard(self)

    def _take_turn(self) -> bool:
        return self.work_for(_TURN_SECONDS / max(1, len(self._behind)))

    def _resume(self) -> None:
        if not self._take_turn():
            self._loop.call_soon(self._resume)
        elif self.is_behind:
            self._behind.remove(self)
            self._on_caught_up()
