"""Gathers the frames of a call into as few gRPC messages as promptness allows.

A message costs as much as twenty small frames, so a frame waits a moment for others to join it.
Without that wait, a tiny run costs the host 26% more CPU and takes 22% longer (the benchmark's
`tiny` and `latency` rows).
"""

import asyncio
import math
from collections import OrderedDict
from itertools import accumulate, takewhile

import msgspec

from blockhost.host.sink import RunHandle
from blockhost.model.run import Refusal
from blockhost.server.grpc.responses import (
    GROUP_BYTES,
    PLENTY_BYTES,
    RESPONSE_BYTES,
    WAIT_SECONDS,
    add_frames,
)
from blockhost.server.grpc.waiting_starts import WaitingStarts

# The started frame waits longest, so that a quick run is one message in all.
_STARTED_WAIT_SECONDS = 0.01


class _Unsent(msgspec.Struct, gc=False):
    """The frames of one run that are not in a response yet."""

    frames: list[bytes]
    size: int
    has_final: bool = False


class Stream:
    """The `Sink` of one call. It closes a run's handle when its final frame is in a response."""

    def __init__(self) -> None:
        self.runs_sent = 0
        """How many runs have had their final frame put into a response."""
        self.interruption: Refusal | None = None
        """Why the call has to end without the final frame of a keyed run."""
        self._unsent: OrderedDict[RunHandle, _Unsent] = OrderedDict()
        self._starts: WaitingStarts[RunHandle] | None = None
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._wait = math.inf
        self._waiter: asyncio.Future[None] | None = None
        self._due = False

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        if run.index is None:
            self._unsent[run] = _Unsent([frame], len(frame) + 1)
            return self._wake_within(_STARTED_WAIT_SECONDS)
        if self._starts is None:
            self._starts = WaitingStarts(lambda due: self.on_frames(due, []))
        self._starts.add(run, frame)

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        unsent = self._unsent.get(run) or self._begin_unsent(run)
        unsent.frames += frames
        unsent.size += sum(map(len, frames)) + len(frames)
        if unsent.size >= PLENTY_BYTES:
            self._wake()
        elif not self._due:
            self._wake_within(WAIT_SECONDS)

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        unsent = self._unsent.get(run) or self._begin_unsent(run)
        unsent.frames.append(frame)
        unsent.size += len(frame) + 1
        unsent.has_final = True
        if not self._due:
            self._wake()

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        self.interruption = reason
        self._wake()

    def backlog(self, run: RunHandle) -> int:
        unsent = self._unsent.get(run)
        return unsent.size if unsent else 0

    def _begin_unsent(self, run: RunHandle) -> _Unsent:
        started = self._starts and self._starts.frames.pop(run, None)
        unsent = _Unsent([started], len(started) + 1) if started else _Unsent([], 0)
        self._unsent[run] = unsent
        return unsent

    def _wake_within(self, seconds: float) -> None:
        """Plans a response, unless one with no longer a wait is planned already."""
        if seconds < self._wait:
            self._stop_timer()
            self._timer, self._wait = self._loop.call_later(seconds, self._wake), seconds

    def _wake(self) -> None:
        self._due = True
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def next(self) -> bytes:
        """Waits until a response is due, and returns a RunResponse or RunBatchResponse, encoded."""
        if not self._due:
            self._waiter = self._loop.create_future()
            await self._waiter
        self._stop_timer()
        parts: list[bytes] = []
        room = RESPONSE_BYTES
        while self._unsent and (used := self._take(room, parts)):
            room -= used
        self._due = bool(self._unsent)
        return b"".join(parts)

    def _take(self, room: int, parts: list[bytes]) -> int:
        """Moves what fits of the first run's frames into `parts`, and returns the room used."""
        run, unsent = self._unsent.popitem(False)
        taken, size = unsent.frames, unsent.size
        is_all = size <= room
        if not is_all:
            self._unsent[run] = unsent  # It goes behind the others, so that it cannot starve them.
            ends = list(takewhile(room.__ge__, accumulate(len(frame) + 1 for frame in taken)))
            if not ends:
                self._unsent.move_to_end(run, last=False)
                return 0
            taken, unsent.frames = taken[: len(ends)], taken[len(ends) :]
            size = ends[-1]
            unsent.size -= size
        add_frames(parts, taken, size, run.index)
        if is_all and unsent.has_final:
            self.runs_sent += 1
            run.close()
        else:
            run.acknowledge(size)
        return size + GROUP_BYTES

    def close(self) -> None:
        self._stop_timer()
        self._unsent.clear()
        if self._starts:
            self._starts.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer, self._wait = None, math.inf
