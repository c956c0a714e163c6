"""Takes one run through the limiter: it waits for its turn, is counted, and leaves."""

import asyncio
from collections.abc import Callable
from time import monotonic

from blockhost.host.limiter import Limiter, Turn

_CHECK_SECONDS = 0.25
_LINGER_CHECK_SECONDS = 0.02


class Passage:
    """A rate protects a service that sees a run's request a little after the run starts.

    So a start is counted at the run's first output or its end, by when the request has been made.
    A run that takes longer is counted a short, fixed time after its block was called.
    """

    _timer: asyncio.TimerHandle | None = None
    _is_counted = False

    def __init__(self, limiter: Limiter, turn: Turn) -> None:
        self._limiter = limiter
        self._turn = turn

    def watch(self, under_way_at: Callable[[], float | None]) -> None:
        """Counts the run once the time that this function returns has come."""
        self._is_counted = not self._limiter.is_uncounted(self._turn)
        if self._is_counted:
            return
        at = under_way_at()
        if at and at <= monotonic():
            self.count(at)
        else:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_CHECK_SECONDS, self.watch, under_way_at)

    def count(self, at: float | None = None) -> None:
        if not self._is_counted:
            self._is_counted = True
            self._limiter.count(self._turn, at or monotonic())

    def end(self, block_started: bool, lingers: Callable[[], bool]) -> None:
        """Gives the turn back, but not while `lingers` says that the run's work is going on."""
        if self._timer:
            self._timer.cancel()
        if block_started:
            self.count()
        self._leave(lingers)

    def _leave(self, lingers: Callable[[], bool]) -> None:
        if lingers():
            asyncio.get_running_loop().call_later(_LINGER_CHECK_SECONDS, self._leave, lingers)
        else:
            self._limiter.leave(self._turn)
