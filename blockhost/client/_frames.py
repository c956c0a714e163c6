"""Turns frames into outputs and results. It does no I/O, so both clients share it."""

import logging
from collections.abc import Iterator
from datetime import UTC
from typing import Any, Protocol, TypeVar, cast

from blockhost.client._errors import IncompleteError, RunError
from blockhost.client._output import Output
from blockhost.client._requests import LOG_LEVELS, RunOptions
from blockhost.client._results import BatchResult, Heartbeat, Log
from blockhost.v1 import blockhost_pb2 as pb

T = TypeVar("T", covariant=True)

ONLY_ONCE = "a stream or a batch is one call, and can be iterated once"


class Reader(Protocol[T]):
    """Turns the responses of a call into the values that the caller iterates over."""

    options: RunOptions

    @property
    def finished(self) -> bool: ...

    def read(self, response: Any) -> Iterator[T]: ...

    def finish(self) -> None: ...


class RunFacts:
    """What a stream knows about its run."""

    _reader: Reader[Output]

    @property
    def run_id(self) -> str:
        """The id in the host's log. Empty until the host has accepted the call."""
        return cast(RunReader, self._reader).run_id

    @property
    def usage(self) -> pb.Usage | None:
        """What the run used. None until it has ended."""
        return cast(RunReader, self._reader).usage


class RunReader:
    """Follows the frames of one run."""

    def __init__(self, options: RunOptions, index: int = 0) -> None:
        self.run_id = ""
        self.usage: pb.Usage | None = None
        self.error: RunError | None = None
        self.options = options
        self._index = index
        self._pieces: list[str] = []

    @property
    def finished(self) -> bool:
        return self.usage is not None

    def read(self, response: pb.RunResponse | pb.BatchItem) -> Iterator[Output]:
        for frame in response.frames:
            kind = frame.WhichOneof("kind")
            if kind != "output":
                self._note(kind, frame)
            elif (output := frame.output).partial:
                self._pieces.append(output.value_json)
            else:
                yield Output(output.name, self._joined(output.value_json), output.redacted)

    def finish(self) -> None:
        """Raises unless the run succeeded."""
        if self.error:
            raise self.error
        if not self.finished:
            raise IncompleteError("the stream ended with no final frame; the outcome is unknown")

    def _joined(self, last: str) -> str:
        if not self._pieces:
            return last
        pieces, self._pieces = self._pieces, []
        return "".join([*pieces, last])

    def _note(self, kind: str | None, frame: pb.Frame) -> None:
        # A kind of frame that a newer host has added reads as None, and is skipped.
        if kind == "started":
            self.run_id = frame.started.run_id
        elif kind == "done":
            self.usage = frame.done.usage
        elif kind == "error":
            self.usage = frame.error.usage
            self.error = RunError(frame.error, self.run_id)
        elif kind == "log" and (on_log := self.options.get("on_log")):
            level = LOG_LEVELS.get(frame.log.level, logging.INFO)
            time = frame.log.time.ToDatetime(UTC)
            on_log(Log(level, frame.log.message, time, self.run_id, self._index))
        elif kind == "heartbeat" and (on_heartbeat := self.options.get("on_heartbeat")):
            on_heartbeat(Heartbeat(self.run_id, self._index))


class BatchReader:
    """Follows the interleaved runs of a batch, and keeps only those in flight."""

    def __init__(self, options: RunOptions, size: int) -> None:
        self.options = options
        self._size = size
        self._missing = size
        self._running: dict[int, tuple[RunReader, list[Output]]] = {}

    @property
    def finished(self) -> bool:
        # An empty batch has no frames, so only the call's status shows that the host accepted it.
        return self._size > 0 and self._missing == 0

    def read(self, response: pb.RunBatchResponse) -> Iterator[BatchResult]:
        for item in response.items:
            index = item.index
            if index not in self._running:
                self._running[index] = RunReader(self.options, index), []
            run, outputs = self._running[index]
            outputs.extend(run.read(item))
            if run.usage is None:
                continue
            del self._running[index]
            self._missing -= 1
            result = BatchResult(run.run_id, tuple(outputs), run.usage, index, run.error)
            if run.error:
                run.error.outputs = result.outputs
            yield result

    def finish(self) -> None:
        if self._missing > 0:
            raise IncompleteError(
                f"the stream ended with no final frame for {self._missing} of {self._size} items;"
                " their outcome is unknown"
            )
