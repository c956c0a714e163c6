"""A run as the pool sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from blockhost.model.outcome import Failure

if TYPE_CHECKING:
    from blockhost.supervisor.handle import Worker


@dataclass(eq=False)
class Target:
    """A block that jobs run."""

    number: int
    module: str
    name: str
    alone: bool
    """Each run has a worker to itself: by choice, or since the block stalled or killed one."""


class LogLine(NamedTuple):
    level: int
    text: str
    time: float
    source: str
    """`stdout`, `stderr` or a logger's name."""


class Job(ABC):
    """The server subclasses this to receive a run's events. `on_end` comes exactly once."""

    target: Target
    batched: bool
    message: bytes = b""
    """Marshalled: log level, traceparent, then the fields of `engine.run.Call`."""
    secrets: tuple[str, ...] = ()

    # The pool's own.
    id = 0
    worker: "Worker | None" = None
    ended = False
    stop_reason: Failure | None = None
    lost_workers = 0
    secret_inputs: tuple[str, ...] = ()

    @abstractmethod
    def on_output(self, frames: list[bytes], whole: bool) -> None:
        """`whole` is false while more pieces of a value follow."""

    @abstractmethod
    def on_log(self, line: LogLine) -> None:
        """The text is redacted and bounded."""

    @abstractmethod
    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        """`usage` is an encoded Usage message, or None if no worker could report one."""

    def end(self, failure: Failure | None, block_started: bool, usage: bytes | None = None) -> None:
        if not self.ended:
            self.ended = True
            self.message = b""
            # Whatever a block does once it was told to stop, the reason for that stands.
            self.on_end(self.stop_reason or failure, block_started, usage)
