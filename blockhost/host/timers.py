"""The timers that a request may ask for: its timeouts and its heartbeat."""

import asyncio
from collections.abc import Callable
from time import monotonic

from blockhost.model.outcome import ErrorCode, Failure

_MIN_HEARTBEAT_SECONDS = 0.01
_MIN_RECHECK_SECONDS = 0.02
# A timer may fire this much early.
_SLACK_SECONDS = 0.001


class Heartbeat:
    """Calls `send` whenever a call has had no frame for the interval, until it is cancelled."""

    def __init__(self, interval: float, send: Callable[[], None]) -> None:
        self.last_frame = monotonic()
        """When a frame last left for the caller. The owner keeps this up to date."""
        self._interval = max(interval, _MIN_HEARTBEAT_SECONDS)
        self._send = send
        self._timer = asyncio.get_running_loop().call_later(self._interval, self._check)

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        wait = self.last_frame + self._interval - monotonic()
        is_due = wait <= _SLACK_SECONDS
        # The next check is planned first, because sending may lead to `cancel`.
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(self._interval if is_due else wait, self._check)
        if is_due:
            self._send()


class Timeouts:
    """Stops a run when the request's timeout or its block's has passed."""

    _from_call: asyncio.TimerHandle | None = None
    _from_start: asyncio.TimerHandle | None = None

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        taken_up_at: Callable[[], float | None],
        stop: Callable[[Failure], None],
    ) -> None:
        """`taken_up_at` returns when a worker began the run, or None while the run waits."""
        self._loop, self._taken_up_at, self._stop = loop, taken_up_at, stop

    def arm(self, asked: float, allowed: float | None, is_in_batch: bool) -> None:
        """Starts the timers. Only a single run's own timeout includes the time that it waits."""
        if asked and not is_in_batch:
            self._from_call = self._loop.call_later(asked, self._time_out, asked, "its")
        elif asked and not (allowed and allowed < asked):
            return self._time_from_start(asked, "its")
        if allowed:
            self._time_from_start(allowed, "its block's")

    def cancel(self) -> None:
        for timer in (self._from_call, self._from_start):
            if timer:
                timer.cancel()

    def _time_out(self, seconds: float, whose: str) -> None:
        message = f"the run did not finish within {whose} timeout of {seconds:g} s"
        self._stop(Failure(ErrorCode.TIMEOUT, message, retryable=True))

    def _time_from_start(self, seconds: float, whose: str) -> None:
        """Times the run out this long after a worker has taken it up, however long it waits."""
        began = self._taken_up_at()
        # While the run is waiting, its time cannot be up sooner than a whole timeout from now.
        whole = max(seconds, _MIN_RECHECK_SECONDS)
        left = min(began + seconds - monotonic(), whole) if began else whole
        if left > _SLACK_SECONDS:
            self._from_start = self._loop.call_later(left, self._time_from_start, seconds, whose)
        else:
            self._time_out(seconds, whose)
