"""Gathers the frames of a call into as few gRPC messages as promptness allows.

A message costs as much as twenty small frames, so a frame waits a moment for company.
"""

import asyncio
from collections import deque
from itertools import accumulate, takewhile
from typing import Protocol

from blockhost.ipc import frames

_RESPONSE_BYTES = 4 * 1024 * 1024 - 64
# From this much on, waiting gains nothing and would hold back the block's credit.
_PLENTY_BYTES = 64 * 1024


class Source(Protocol):
    """A run's frames, which the stream has not sent yet."""

    index: int
    frames: list[bytes]
    size: int

    def on_taken(self, size: int) -> None: ...


class Stream:
    def __init__(self, batched: bool, quorum: int = 1) -> None:
        """A response is due at once when `quorum` runs have ended since the last."""
        self.sources: deque[Source] = deque()
        """Those that have frames, each once."""
        self._batched = batched
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._due = False
        self._quorum, self._ended = quorum, 0

    def add(self, source: Source, new: list[bytes], linger: float) -> None:
        """`linger` is how long the frames may wait."""
        if not source.frames:
            self.sources.append(source)
        source.frames += new
        source.size += sum(map(len, new)) + len(new)
        if self._due:
            return
        if not linger or source.size >= _PLENTY_BYTES:
            self._wake()
        elif self._timer is None:
            self._timer = self._loop.call_later(linger, self._wake)

    def add_final(self, source: Source, frame: bytes, linger: float) -> None:
        self._ended += 1
        self.add(source, [frame], 0 if self._ended >= self._quorum else linger)

    def _wake(self) -> None:
        self._due = True
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def next(self) -> bytes:
        """An encoded RunResponse or RunBatchResponse, once one is due."""
        if not self._due:
            self._waiter = self._loop.create_future()
            await self._waiter
        self.close()
        self._ended = 0
        parts: list[bytes] = []
        room = _RESPONSE_BYTES
        while self.sources and (used := self._take(room, parts)):
            room -= used
        self._due = bool(self.sources)
        return b"".join(parts)

    def _take(self, room: int, parts: list[bytes]) -> int:
        """Moves what fits of the first source into `parts`, and returns its size."""
        source = self.sources[0]
        taken, size = source.frames, source.size
        if size <= room:
            source.frames, source.size = [], 0
            self.sources.popleft()
        else:
            ends = list(takewhile(room.__ge__, accumulate(len(frame) + 1 for frame in taken)))
            if not ends:
                return 0
            taken, source.frames = taken[: len(ends)], taken[len(ends) :]
            size = ends[-1]
            source.size -= size
            self.sources.rotate(-1)  # Behind the others, so that it cannot starve them.
        tag = b"\x0a"
        if self._batched:
            index = b"\x08" + frames.varint(source.index)
            parts += (tag, frames.varint(len(index) + size), index)
            tag = b"\x12"
        if size > _PLENTY_BYTES * len(taken):  # Joining large frames here would copy them twice.
            parts += [part for frame in taken for part in (tag, frame)]
        else:
            parts += (tag, tag.join(taken))
        source.on_taken(size)
        return size + 16

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
