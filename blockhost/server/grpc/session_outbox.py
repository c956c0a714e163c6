"""Holds the frames of a session's runs until they have credit, and joins them into responses.

A message costs as much as several tiny runs. So a response leaves once half of the open runs have
ended, or when its first frame has waited a moment. A session has one timer, and a run has none.
"""

import asyncio
import math
from collections import deque

import grpc
import msgspec

from blockhost.host.request_memory import Body
from blockhost.host.sink import RunHandle
from blockhost.ipc import frames
from blockhost.model.outcome import ErrorCode, Failure, bounded
from blockhost.model.run import Refusal
from blockhost.server.grpc.refusal import MAX_STATUS_BYTES
from blockhost.server.grpc.responses import (
    GROUP_BYTES,
    PLENTY_BYTES,
    RESPONSE_BYTES,
    WAIT_SECONDS,
    add_frames,
)
from blockhost.server.grpc.waiting_starts import WaitingStarts
from blockhost.v1 import blockhost_pb2 as pb

FIRST_BALANCE = 256 * 1024
# Refused and cancelled starts hold no slot, so only this bounds their unsent answers.
_MAX_LOOSE_ANSWERS = 4096
# If this many runs have ended when a response is due, more are about to. Waiting this much longer
# for half of them saves about 7% of the CPU (the benchmark's `tiny` and `crowd` rows).
_MANY_ENDINGS, _BUSY_WAIT_SECONDS = 3, 0.003


def _cancelled(message: str) -> bytes:
    return frames.error(Failure(ErrorCode.CANCELLED, message), True, b"")


_CANCELLED = _cancelled("the caller cancelled the run")
_DETACHED = _cancelled("the caller stopped following the run; its idempotency key keeps it going")


class SessionRun(msgspec.Struct, eq=False):
    """The `Sink` of one start. It closes the run's handle when the ending is in a response."""

    _outbox: "Outbox"
    id: int
    body: Body | None = None
    """A large request, which is released with the run."""
    is_keyed: bool = False
    is_queued: bool = False
    _is_loose: bool = False
    """Whether it holds no slot, and only waits for its ending to be sent."""
    _has_sent: bool = False
    _cancel_when_started: bool = False
    _handle: RunHandle | None = None
    _balance: float = FIRST_BALANCE
    _frames: list[bytes] = []
    _size: int = 0
    """The bytes that the unsent frames will take in a response."""
    _final: bytes = b""
    _refusal: bytes = b""

    # From the host.

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        self._handle = run
        self._frames.append(frame)
        self._size = len(frame) + 1
        self._outbox.starts.add(self, frame)
        if self._cancel_when_started:
            asyncio.get_running_loop().call_soon(self.cancel)

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        self._frames += frames
        self._size = size = self._size + sum(map(len, frames)) + len(frames)
        if self._balance > 0:
            self._outbox.queue(self, WAIT_SECONDS if size < PLENTY_BYTES else 0)

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        self._final = frame
        if self._balance > 0 or not self._frames:
            self._outbox.queue_ending(self)

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        self._refusal = _refusal_event(self.id, reason)
        self.on_final(run, b"")

    def backlog(self, run: RunHandle) -> int:
        return self._size

    # From the session.

    def refuse(self, refusal: Refusal) -> None:
        self._refusal = _refusal_event(self.id, refusal)
        self._let_go()

    def accept(self, handle: RunHandle) -> None:
        """Takes the handle of a keyed run, which may come before its first frame or after it."""
        self._handle = handle

    def credit(self, size: float) -> None:
        was_paused = self._balance <= 0
        self._balance = self._balance + size if size else max(self._balance, FIRST_BALANCE)
        if was_paused and self._balance > 0 and self._frames:
            self._outbox.queue(self, 0)

    def cancel(self) -> None:
        if self._outbox.runs.get(self.id) is not self:
            return
        if not (self._has_sent or self._frames or self._refusal):
            self._cancel_when_started = True
        elif not ((self._final or self._refusal) and self._size <= self._balance):
            del self._frames[0 if self._has_sent else 1 :]
            self._size = sum(len(frame) + 1 for frame in self._frames)
            self._final, self._refusal = _DETACHED if self.is_keyed else _CANCELLED, b""
            self._balance = math.inf
            self._let_go()

    def _let_go(self) -> None:
        self.close()
        self._is_loose = True
        self._outbox.loose_answers += 1
        self._outbox.queue_ending(self)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            handle.close()
        if self.body:
            self.body.release()

    # From the outbox.

    def queue_start(self) -> None:
        if self._frames and not self._has_sent:
            self._outbox.queue(self, WAIT_SECONDS)

    def take(self, room: int, parts: list[bytes]) -> int:
        """Moves into `parts` what the balance and `room` allow, and returns the room used.

        Afterwards, `is_queued` says whether it could send more.
        """
        taken, size = self._frames, self._size
        whole = size + len(self._final) + len(self._refusal) + GROUP_BYTES
        if whole > room or (size > self._balance and taken):
            count, size = _what_fits(taken, self._balance, room - GROUP_BYTES)
            taken, self._frames = taken[:count], taken[count:]
            self._size -= size
        elif self._final or self._refusal:
            self._end(parts)
            return whole
        else:
            self._frames, self._size = [], 0
        if taken:
            add_frames(parts, taken, size, self.id)
            self._has_sent = True
            self._balance -= _cost(taken, size)
            if self._handle:
                self._handle.acknowledge(size)
        self.is_queued = self._balance > 0 if self._frames else bool(self._final or self._refusal)
        return size + GROUP_BYTES if taken else 0

    def _end(self, parts: list[bytes]) -> None:
        taken, size, outbox = self._frames, self._size, self._outbox
        if self._final:
            taken.append(self._final)
            size += len(self._final) + 1
        if taken:
            add_frames(parts, taken, size, self.id)
        if self._refusal:
            parts.append(self._refusal)
        self._frames, self._final, self._refusal, self.is_queued = [], b"", b"", False
        if self._is_loose:
            outbox.loose_answers -= 1
        if outbox.runs.get(self.id) is self:  # A start with a repeated id never had the id.
            del outbox.runs[self.id]
        outbox.starts.frames.pop(self, None)
        self.close()


class Outbox:
    def __init__(self) -> None:
        self.runs: dict[int, SessionRun] = {}
        """By id, those that are open."""
        self.loose_answers = 0
        self.starts = WaitingStarts(SessionRun.queue_start)
        self._queue: deque[SessionRun] = deque()
        self._endings = 0
        self._usual_runs = 0
        """How many runs were open lately. Those that have just ended will probably be replaced, and
        leaving them out would halve each response in turn, for a sixth more CPU."""
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_wait = math.inf
        """What the timer was set to. It is 0 once a response is due."""
        self._waiter: asyncio.Future[None] | None = None
        self._taken = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return not (self.runs or self._queue)

    def queue(self, run: SessionRun, wait: float) -> None:
        """Puts what the run has into a response that leaves within about `wait` seconds."""
        if not run.is_queued:
            run.is_queued = True
            self._queue.append(run)
        if wait < self._timer_wait:
            if not wait:
                return self.wake()
            self._stop_timer()
            self._timer, self._timer_wait = self._loop.call_later(wait, self._on_timer), wait

    def queue_ending(self, run: SessionRun) -> None:
        self._endings = endings = self._endings + 1
        open_runs = len(self.runs)
        is_half = 2 * endings >= open_runs and 2 * endings >= self._usual_runs
        self.queue(run, 0 if is_half or endings >= open_runs else WAIT_SECONDS)

    def _on_timer(self) -> None:
        if self._endings < _MANY_ENDINGS:
            self.wake()
        else:
            self._timer = self._loop.call_later(_BUSY_WAIT_SECONDS, self.wake)

    def wake(self) -> None:
        """Makes `next` return now, even with no events."""
        self._timer_wait = 0
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def next(self) -> list[bytes]:
        """Waits until a response is due, and returns its encoded events in parts to be joined."""
        if self._timer_wait:
            self._waiter = self._loop.create_future()
            await self._waiter
        self._usual_runs = max(len(self.runs), self._usual_runs * 7 // 8)
        parts: list[bytes] = []
        queue, room = self._queue, RESPONSE_BYTES
        while queue:
            run = queue.popleft()
            used = run.take(room, parts)
            room -= used
            if run.is_queued and not used:  # The response is full, and it is first in the next one.
                queue.appendleft(run)
                break
            if run.is_queued:
                queue.append(run)
        self._stop_timer()
        self._endings, self._timer_wait = 0, 0 if queue else math.inf
        self._taken.set()
        return parts

    @property
    def is_crowded(self) -> bool:
        return self.loose_answers >= _MAX_LOOSE_ANSWERS

    async def wait_for_room(self) -> None:
        """Waits while the client leaves too many answers unread."""
        while self.is_crowded:
            self._taken.clear()
            await self._taken.wait()

    def close(self) -> None:
        for run in list(self.runs.values()):
            run.close()
        self.runs.clear()
        self._queue.clear()
        self.starts.close()
        self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _refusal_event(id: int, refusal: Refusal) -> bytes:
    status, _ = grpc.StatusCode[refusal.reason.name].value
    sent = pb.SessionRefusal(status=status, message=bounded(refusal.message, MAX_STATUS_BYTES))
    return frames.field(1, pb.SessionEvent(id=id, refusal=sent).SerializeToString())


def _what_fits(unsent: list[bytes], balance: float, room: int) -> tuple[int, int]:
    """Returns how many of the frames can be sent, and the room that they take."""
    size = 0
    for count, frame in enumerate(unsent):
        if balance <= 0 or size + len(frame) >= room:
            return count, size
        size += len(frame) + 1
        balance -= _frame_cost(len(frame))
    return len(unsent), size


def _cost(taken: list[bytes], size: int) -> int:
    """Returns the credit that frames use, given the room that they take in a response."""
    if size <= 128 or max(map(len, taken)) <= 128:
        return size - 2 * len(taken)
    return sum(map(_frame_cost, map(len, taken)))


def _frame_cost(length: int) -> int:
    """Returns the size of a frame without the varint in front of it, from its size with it."""
    return length - 1 - (length > 2**7) - (length > 2**14 + 1) - (length > 2**21 + 2)
