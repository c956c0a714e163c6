"""The sink of a keyed run. It writes the run's frames to the store, whose pace the block keeps."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from itertools import accumulate

from blockhost.host.keyed.audience import Audience
from blockhost.host.run import Run
from blockhost.host.sink import RunHandle
from blockhost.ipc import frame_reading, frames
from blockhost.model.keyed import RunState
from blockhost.model.outcome import ErrorCode, Failure
from blockhost.storage.runs.records import Chunk, Ending
from blockhost.storage.runs.store import RunStore

# The real message may quote the input, which the store never holds.
_INVALID_INPUT = Failure(
    ErrorCode.INVALID_INPUT, "the input is invalid; send the request again to learn why"
)


class Recorder:
    run: Run
    id = 0
    """The run's id in the store, once it has its key."""
    size = 0
    """The bytes of the output frames that have been committed."""
    final = b""
    """The final frame, once the run has ended. It may not have been committed yet."""
    _queued_size = _outputs = _unstored = 0
    _overflow: Failure | None = None
    _is_dropped = False

    def __init__(self, store: RunStore, audience: Audience, free_slot: Callable[[], None]) -> None:
        self._store, self._audience = store, audience
        self._free_slot: Callable[[], None] | None = free_slot
        self._logs: deque[tuple[int, list[bytes]]] = deque()
        """Log frames that wait for the outputs before them, with the size that those reach."""

    # As the run's sink.

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        pass  # Each follower makes its own `started` frame.

    def on_frames(self, run: RunHandle, new: list[bytes], /) -> None:
        size = sum(map(len, new))
        is_output = frame_reading.is_output(new[0])
        if self._is_dropped or (is_output and self._overflow):
            run.acknowledge(size + len(new))
        elif is_output:
            self._keep(new, size)
        elif self._queued_size > self.size:
            self._unstored += size
            self._logs.append((self._queued_size, new))
        else:
            self._audience.on_logs(self.id, new)

    def _keep(self, new: list[bytes], size: int) -> None:
        store = self._store
        limit = store.settings.max_kept_output
        room = min(limit - self._queued_size, store.room_for_outputs)
        if size > room:
            message = f"the run's outputs are too large to keep (--max-kept-output {limit:,})"
            is_too_large = self._queued_size + size > limit
            self._overflow = Failure(
                ErrorCode.RESOURCE_LIMIT, message if is_too_large else store.no_room
            )
            new = new[: bisect_right(list(accumulate(map(len, new))), room)]
            size = sum(map(len, new))
        if new:
            self._queued_size += size
            self._unstored += size
            self._outputs += 0 if frame_reading.is_partial(new[-1]) else len(new)
            store.append(Chunk(self.id, self._queued_size, self._outputs, new))
        if self._overflow:
            self.run.stop(self._overflow)

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        if self._is_dropped:
            return self.release()
        end = frame_reading.final(frame)
        code, stored = end.code, frame
        if self._overflow:  # The block may have finished before it heard that it should stop.
            code, usage = self._overflow.code, frames.recounted(end.usage, self._outputs)
            stored = frame = frames.error(self._overflow, True, usage)
        elif code == ErrorCode.INVALID_INPUT and not end.block_started:
            stored = frames.error(_INVALID_INPUT, False, end.usage)
        self.final = frame
        state = RunState.FAILED if code else RunState.DONE
        self._store.append(Ending(self.id, state, stored, not end.block_started))

    def backlog(self, run: RunHandle) -> int:
        return self._unstored

    # Events from the store.

    def on_stored(self, chunk: Chunk) -> None:
        size, self.size = chunk.size - self.size, chunk.size
        self._unstored -= size
        self.run.acknowledge(size + len(chunk.frames))
        self._audience.on_chunk(chunk, size)
        while self._logs and self._logs[0][0] <= self.size:
            logs = self._logs.popleft()[1]
            self._unstored -= sum(map(len, logs))
            self._audience.on_logs(self.id, logs)

    def drop(self, reason: Failure) -> None:
        """Stops the run and records nothing more, because the store has already ended it."""
        self._is_dropped = True
        if self.final:
            self.release()
        else:
            self.run.stop(reason)

    def release(self) -> None:
        """Frees the run's slot. A second call is harmless."""
        if free_slot := self._free_slot:
            self._free_slot = None
            free_slot()
