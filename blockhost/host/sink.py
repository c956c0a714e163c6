"""What passes between the host and a transport once a run has been accepted."""

from typing import Protocol

from blockhost.model.run import Refusal

# A print cannot be paused as a yield can, so log frames are dropped past this `Sink.backlog`.
MAX_LOG_BACKLOG = 4 * 1024 * 1024


class RunHandle(Protocol):
    """How a transport steers one run."""

    @property
    def index(self) -> int | None:
        """The run's position in its batch, or None for a single run."""

    def acknowledge(self, size: int) -> None:
        """Says that this many bytes of frames have left for the caller.

        A block is paused while too much of its output is unacknowledged. Count each frame as
        its length plus one.
        """

    def close(self) -> None:
        """Says that the caller has the final frame or has gone, and frees the run's slot.

        A run that has not ended is cancelled, unless it has an idempotency key. Every handle must
        be closed, and a second call is harmless.
        """


class BatchHandle(Protocol):
    """How a transport steers a batch. It calls `advance` first, and after each response."""

    @property
    def is_finished(self) -> bool: ...

    def advance(self) -> None: ...

    def close(self) -> None: ...


class Sink(Protocol):
    """Takes the frames of one call's runs. Each is an encoded `Frame` with its length in front.

    For each run the host calls `on_started` once, `on_frames` any number of times, and `on_final`
    once, unless the handle is closed first. Any of them may come before `Host.start` returns.
    """

    def on_started(self, run: RunHandle, frame: bytes) -> None: ...

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        """Takes frames of one kind. Either all are partial outputs, or none is."""

    def on_final(self, run: RunHandle, frame: bytes) -> None: ...

    def backlog(self, run: RunHandle) -> int:
        """Returns how many bytes of this run's frames have not left yet."""


class KeyedSink(Sink, Protocol):
    """Takes the frames of a call that follows keyed runs."""

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        """Comes instead of `on_final` when this host can no longer follow the run.

        The ending is unknown, so no final frame may be made up. The caller should ask again.
        """
