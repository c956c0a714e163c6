"""When to call a host again, and with what. It does no I/O, so both clients share it."""

import random
import time
from collections.abc import Iterable
from typing import Any, Generic

from grpc import StatusCode

from blockhost.client._errors import CallError, forgotten
from blockhost.client._frames import Reader, T

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2.0

# An attempt that lasts this long has recovered, even if its run was silent.
_STEADY_SECONDS = 10.0
# Besides UNAVAILABLE, these are what a reset stream or a server that exits looks like.
_LOST = (StatusCode.UNAVAILABLE, StatusCode.UNKNOWN, StatusCode.INTERNAL, StatusCode.CANCELLED)


class Attempts:
    """Tracks how many retries and how much time one call has left."""

    def __init__(self, retries: int, deadline: float | None) -> None:
        self._retries = retries
        self._pause = FIRST_PAUSE_SECONDS
        self.end = None if deadline is None else time.monotonic() + deadline

    def time_left(self) -> float | None:
        return None if self.end is None else self.end - time.monotonic()

    def pause_after(self, error: CallError) -> float:
        """Returns the wait before the next attempt, or raises `error` if there is to be none."""
        # Only a refusal guarantees that nothing ran. Of the refusals, only UNAVAILABLE is
        # temporary.
        transient = error.refused and error.status is StatusCode.UNAVAILABLE
        if not transient or self._retries <= 0 or (pause := self._next_pause()) is None:
            raise error from None
        self._retries -= 1
        return pause

    def _next_pause(self) -> float | None:
        """Returns a longer pause each time, or None if the deadline would pass during it."""
        # Use the system's generator, so that we do not advance a sequence that the caller seeded.
        pause = self._pause * random.SystemRandom().uniform(0.5, 1)
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        left = self.time_left()
        return None if left is not None and left <= pause else pause


class StreamAttempts(Attempts, Generic[T]):
    """The attempts of a run, a batch or an attach. It resumes one that has a key.

    A client calls `method` with `request`, gives each response to `read`, and asks `after` what
    follows. `clients/conformance/README.md` has the rules.
    """

    def __init__(self, reader: Reader[T], retries: int, resume_for: float) -> None:
        super().__init__(retries, reader.options.get("deadline"))
        self.reader = reader
        self.method, self.request = reader.next_call()
        self._resume_for = resume_for
        self._lost_at: float | None = None
        self._answered_at: float | None = None
        self._progress = 0
        # The id of the run that the host must still have, or "" if the client has seen none.
        self._known_run = ""

    def read(self, response: Any) -> Iterable[T]:
        if self.method == "GetRun":
            if self._known_run not in ("", response.run.run_id):
                raise forgotten()
            return ()
        if self._answered_at is None:
            self._answered_at = time.monotonic()
        return self.reader.read(response)

    def after(self, error: CallError | None) -> float | None:
        """Takes the end of an attempt, where None is the status OK.

        Returns the wait before the next attempt, or None if the reader has the outcome.
        """
        answered_at, self._answered_at = self._answered_at, None
        if self.reader.finished:  # Every final frame has arrived, so an error is harmless.
            return None
        if error and (answered_at is not None or self._lost_at is not None):
            error = CallError(error.status, error.message)  # Something may have run by now.
        if not self.reader.resumable or (error and (error.refused or error.not_sent)):
            return self.pause_after(error) if error else None

        missing = error is not None and error.status is StatusCode.NOT_FOUND
        if missing and self._known_run and self.method in ("GetRun", "AttachRun"):
            raise forgotten() from None
        if self.method == "GetRun" and (error is None or missing):
            self.method, self.request = self.reader.next_call()
            return 0
        pause = self._pause_to_resume(answered_at) if not error or error.status in _LOST else None
        if pause is not None:
            self._known_run, self.method, self.request = self.reader.resume()
        elif error:
            raise error from None
        return pause

    def _pause_to_resume(self, answered_at: float | None) -> float | None:
        now = time.monotonic()
        steady = answered_at is not None and now - answered_at >= _STEADY_SECONDS
        if self._lost_at is None or steady or self.reader.progress > self._progress:
            self._lost_at, self._pause = now, FIRST_PAUSE_SECONDS
            self._progress = self.reader.progress
        pause = self._next_pause()
        return None if pause is None or now + pause > self._lost_at + self._resume_for else pause
