"""Gathers the frames of a call into as few gRPC messages as promptness allows.

A message costs as much as twenty small frames, so a frame waits a moment for others to join it.
Without that wait, a tiny run costs the host 26% more CPU and takes 22% longer (the benchmark's
`tiny` and `latency` rows).
"""

import asyncio
from collections import OrderedDict
from itertools import accumulate, takewhile

from blockhost.host.sink import RunHandle
from blockhost.ipc import frames
from blockhost.model.run import Refusal
from blockhost.server.grpc.waiting_starts import WaitingStarts

RESPONSE_BYTES = 4 * 1024 * 1024 - 64
# The started frame waits longest, so that a quick run is one message in all.
_STARTED_WAIT_SECONDS, WAIT_SECONDS = 0.005, 0.001
# From this much on, waiting gains nothing and would keep the block paused.
PLENTY_BYTES = 64 * 1024
# The tags of RunResponse.frames and RunBatchResponse.items, and of BatchItem's two fields.
_FIRST_FIELD, _ITEM_INDEX, _ITEM_FRAMES = b"\x0a", b"\x08", b"\x12"


class _Unsent:
    """The frames of one run that are not in a response yet."""

    __slots__ = ("frames", "has_final", "size")

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.size = 0
        self.has_final = False


class Stream:
    """The `Sink` of one call. It closes a run's handle when its final frame is in a response."""

    runs_sent = 0
    """How many runs have had their final frame put into a response."""
    interruption: Refusal | None = None
    """Why the call has to end without the final frame of a keyed run."""

    def __init__(self) -> None:
        self._unsent: OrderedDict[RunHandle, _Unsent] = OrderedDict()
        self._starts: dict[RunHandle, bytes] = {}
        self._waiting_starts: WaitingStarts[RunHandle] | None = None
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._due = False

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        if run.index is None:
            self._add(run, [frame], _STARTED_WAIT_SECONDS)
        else:
            self._starts[run] = frame
            self._waiting_starts = self._waiting_starts or WaitingStarts(self._send_start)
            self._waiting_starts.add(run)

    def _send_start(self, run: RunHandle) -> None:
        if run in self._starts:
            self._add(run, [], WAIT_SECONDS)

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        self._add(run, frames, WAIT_SECONDS)

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        self._add(run, [frame], 0).has_final = True

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        self.interruption = reason
        self._wake()

    def backlog(self, run: RunHandle) -> int:
        unsent = self._unsent.get(run)
        return unsent.size if unsent else 0

    def _add(self, run: RunHandle, new: list[bytes], wait: float) -> _Unsent:
        unsent = self._unsent.get(run)
        if unsent is None:
            unsent = self._unsent[run] = _Unsent()
            if self._starts and (started := self._starts.pop(run, None)):
                new = [started, *new]
        unsent.frames += new
        unsent.size += sum(map(len, new)) + len(new)
        if not self._due:
            if not wait or unsent.size >= PLENTY_BYTES:
                self._wake()
            elif self._timer is None:
                self._timer = self._loop.call_later(wait, self._wake)
        return unsent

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
        run, unsent = self._unsent.popitem(last=False)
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
        tag = _FIRST_FIELD
        if run.index is not None:
            index = _ITEM_INDEX + frames.varint(run.index)
            parts += (tag, frames.varint(len(index) + size), index)
            tag = _ITEM_FRAMES
        if size > PLENTY_BYTES * len(taken):  # Joining large frames here would copy them twice.
            parts += [part for frame in taken for part in (tag, frame)]
        else:
            parts += (tag, tag.join(taken))
        if is_all and unsent.has_final:
            self.runs_sent += 1
            run.close()
        else:
            run.acknowledge(size)
        return size + 16

    def close(self) -> None:
        self._stop_timer()
        self._unsent.clear()
        if self._waiting_starts:
            self._waiting_starts.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
