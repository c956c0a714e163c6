"""What a call gives back."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from blockhost.client._errors import RunError
from blockhost.client._output import Output
from blockhost.v1 import blockhost_pb2 as pb


@dataclass(frozen=True)
class Result:
    """A finished run. `attached` says that an earlier call with its idempotency key began it."""

    run_id: str
    outputs: tuple[Output, ...]
    usage: pb.Usage
    attached: bool = field(default=False, kw_only=True)

    @cached_property
    def pins(self) -> dict[str, list[Any]]:
        """The parsed values of each pin that fired, in order."""
        pins: dict[str, list[Any]] = {}
        for output in self.outputs:
            pins.setdefault(output.name, []).append(output.value)
        return pins


@dataclass(frozen=True)
class BatchResult(Result):
    """A finished item of a batch. `index` is the position of its input."""

    index: int
    error: RunError | None


@dataclass(frozen=True)
class Log:
    """A line that a block logged or printed. `level` is a level of the `logging` module."""

    level: int
    message: str
    time: datetime
    run_id: str
    index: int


@dataclass(frozen=True)
class Heartbeat:
    """A sign that a run is still going.

    `index` is its position in a batch, and 0 for a single run.
    """

    run_id: str
    index: int


@dataclass(frozen=True)
class Catalog:
    """A host's blocks in order of name, and what it could not load."""

    blocks: list[pb.Block]
    load_failures: list[pb.LoadFailure]
