"""One call's view of a keyed run. It sends only what has been committed, at the caller's pace."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

from blockhost.host.sink import MAX_LOG_BACKLOG, KeyedSink
from blockhost.host.timers import Heartbeat
from blockhost.ipc import frame_reading, frames
from blockhost.ipc.messages import WINDOW_BYTES
from blockhost.model.run import Refusal, RefusalReason, RunSpec
from blockhost.storage.runs import tables
from blockhost.storage.runs.database import StoreUnavailable
from blockhost.storage.runs.records import Chunk
from blockhost.storage.runs.store import RunStore

_RETRY_SECONDS = 0.25
OUT_OF_REACH = Refusal(
    RefusalReason.UNAVAILABLE,
    "the run store is unavailable, so the run cannot be followed; send the request again",
)
GONE = Refusal(RefusalReason.UNAVAILABLE, "the run expired from the store while it was being read")


class Follower:
    """A follower serves as the transport's `RunHandle`.

    A follower that keeps up is handed each chunk as it is committed. One that falls behind holds
    only its position, and reads on from the store when its caller has taken more.
    """

    final = b""
    """The run's final frame, once it is known."""
    _position = _unacknowledged = 0
    _in_value = _is_over = False
    _reading: "asyncio.Task[None] | None" = None
    _heartbeat: Heartbeat | None = None

    def __init__(
        self,
        store: RunStore,
        run: int,
        spec: RunSpec,
        sink: KeyedSink,
        index: int | None,
        on_close: "Callable[[Follower], None]",
    ) -> None:
        self.run, self.index = run, index
        self._store, self._sink = store, sink
        self._on_close: Callable[[Follower], None] | None = on_close
        self._skip, self._log_level = spec.skip_outputs, spec.log_level
        self._interval = spec.heartbeat_interval
        self._size = 0

    def begin(self, started: bytes) -> None:
        self._sink.on_started(self, started)
        if self._interval and not self._is_over:
            self._heartbeat = Heartbeat(self._interval, self._send_heartbeat)

    # What the host learns of the run.

    def on_chunk(self, chunk: Chunk, size: int) -> None:
        is_next = self._position == chunk.size - size and not (self._reading or self._is_over)
        if is_next and self._unacknowledged < 2 * WINDOW_BYTES:
            self._send(chunk)
        self.learn(chunk.size, b"")

    def learn(self, size: int, final: bytes) -> None:
        """Takes the stored size of the run's outputs, and its final frame if it has ended."""
        self._size, self.final = max(self._size, size), self.final or final
        self._advance()

    def on_logs(self, logs: list[bytes]) -> None:
        if self._log_level and not (self._is_over or self._in_value):
            wanted = [log for log in logs if frame_reading.log_level(log) * 10 >= self._log_level]
            if wanted and self._sink.backlog(self) <= MAX_LOG_BACKLOG:
                self._emit(wanted)

    def interrupt(self, reason: Refusal) -> None:
        if not self._is_over:
            self._stop()
            self._sink.on_interrupted(self, reason)

    # For the transport.

    def acknowledge(self, size: int) -> None:
        if self._heartbeat:
            self._heartbeat.last_frame = monotonic()
        self._unacknowledged = max(0, self._unacknowledged - size)
        if self._position < self._size:
            self._advance()

    def close(self) -> None:
        self._stop()
        if on_close := self._on_close:
            self._on_close = None
            on_close(self)

    # Sending.

    def _advance(self) -> None:
        if self._is_over or self._reading:
            return
        if self._position < self._size:
            if self._unacknowledged < WINDOW_BYTES:
                self._reading = asyncio.create_task(self._read())
        elif self.final:
            self._stop()
            self._sink.on_final(self, self.final)

    async def _read(self) -> None:
        size = self._size
        try:
            chunks = await self._read_patiently()
        except Exception as error:
            if not isinstance(error, StoreUnavailable):
                logging.getLogger("blockhost").exception("could not read a run from the store")
            return self.interrupt(OUT_OF_REACH)
        if chunks is None:
            return self.interrupt(GONE)
        for chunk in chunks:
            if not self._is_over:
                self._send(chunk)
        if not chunks:  # The caller skips all that there is so far.
            self._position = size
        self._reading = None
        self._advance()

    async def _read_patiently(self) -> list[Chunk] | None:
        give_up_at = monotonic() + self._store.longest_outage
        while True:
            try:
                return await self._store.call(tables.read, self.run, self._position, self._skip)
            except StoreUnavailable:
                if monotonic() > give_up_at:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    def _send(self, chunk: Chunk) -> None:
        self._position, new = chunk.size, chunk.frames
        is_piece = frame_reading.is_partial(new[-1])
        if self._skip > chunk.outputs:
            return
        if not is_piece:
            new = new[max(0, len(new) - (chunk.outputs - self._skip)) :]
        if new:
            self._in_value = is_piece
            self._emit(new)

    def _emit(self, new: list[bytes]) -> None:
        self._unacknowledged += sum(map(len, new)) + len(new)
        self._sink.on_frames(self, new)

    def _send_heartbeat(self) -> None:
        if not (self._in_value or self._sink.backlog(self)):
            self._emit([frames.HEARTBEAT])

    def _stop(self) -> None:
        self._is_over = True
        for pending in (self._reading, self._heartbeat):
            if pending:
                pending.cancel()
        self._reading = self._heartbeat = None
