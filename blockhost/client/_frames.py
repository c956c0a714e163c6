"""Turns frames into outputs and results. It does no I/O, so both clients share it."""

import logging
from collections.abc import Iterator
from datetime import UTC
from typing import Any, Protocol, TypeVar, cast

from blockhost.client._errors import IncompleteError, RunError, forgotten
from blockhost.client._output import Output
from blockhost.client._requests import LOG_LEVELS, RunOptions
from blockhost.client._results import BatchResult, Heartbeat, Log
from blockhost.v1 import blockhost_pb2 as pb

T = TypeVar("T", covariant=True)

ONLY_ONCE = "a stream or a batch is one call, and can be iterated once"

# The host fails an item with this input before it starts the block.
_NO_JSON = "!"


class Reader(Protocol[T]):
    """Turns the responses of a call into the values that the caller iterates over."""

    options: RunOptions
    resumable: bool

    @property
    def progress(self) -> int:
        """How many values it has given."""

    @property
    def finished(self) -> bool: ...

    def next_call(self) -> tuple[str, Any]:
        """Returns the name of the RPC that gives its frames, and the request."""

    def resume(self) -> tuple[str, str, Any]:
        """Drops what a lost call left unfinished, and says how to go on.

        Returns the id of a run that the host must still have, or "", and the next RPC and request.
        """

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
    def attached(self) -> bool:
        """Whether an earlier call with the same idempotency key began the run."""
        return cast(RunReader, self._reader).attached

    @property
    def usage(self) -> pb.Usage | None:
        """What the run used. None until it has ended."""
        return cast(RunReader, self._reader).usage


class _Frames:
    """Follows the frames of one run."""

    def __init__(self, options: RunOptions, index: int = 0) -> None:
        self.run_id = ""
        self.attached = False
        self.usage: pb.Usage | None = None
        self.error: RunError | None = None
        self.progress = 0
        self.options = options
        self._index = index
        self._pieces: list[str] = []

    def read(self, response: pb.RunResponse | pb.BatchItem) -> Iterator[Output]:
        for frame in response.frames:
            kind = frame.WhichOneof("kind")
            if kind != "output":
                self._note(kind, frame)
            elif (output := frame.output).partial:
                self._pieces.append(output.value_json)
            else:
                self.progress += 1
                yield Output(output.name, self._joined(output.value_json), output.redacted)

    def _joined(self, last: str) -> str:
        if not self._pieces:
            return last
        pieces, self._pieces = self._pieces, []
        return "".join([*pieces, last])

    def _note(self, kind: str | None, frame: pb.Frame) -> None:
        # A kind of frame that a newer host has added reads as None, and is skipped.
        if kind == "started":
            if not self.run_id:
                self.run_id, self.attached = frame.started.run_id, frame.started.attached
            elif self.run_id != frame.started.run_id:
                raise forgotten()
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


def _has_key(options: RunOptions) -> bool:
    # The host ignores the key of a run that only validates.
    return bool(options.get("idempotency_key")) and not options.get("validate_only")


class RunReader(_Frames):
    """Follows a single run, which it starts or attaches to."""

    def __init__(self, request: pb.RunRequest | pb.AttachRunRequest, options: RunOptions) -> None:
        super().__init__(options)
        self._request = request
        self._attaches = isinstance(request, pb.AttachRunRequest)
        self.resumable = self._attaches or _has_key(options)

    @property
    def finished(self) -> bool:
        return self.usage is not None

    def next_call(self) -> tuple[str, Any]:
        return "AttachRun" if self._attaches else "Run", self._request

    def resume(self) -> tuple[str, str, Any]:
        self._pieces = []
        first = self._request
        if not (self.run_id or self._attaches):
            # A host from before keys would ignore the key, and run the block a second time.
            return "", "GetRun", pb.GetRunRequest(idempotency_key=first.idempotency_key)
        # Unlike Run, this cannot start the block on a host that has forgotten the key.
        request = pb.AttachRunRequest(
            idempotency_key=first.idempotency_key,
            skip_outputs=first.skip_outputs + self.progress,
            heartbeat_interval=first.heartbeat_interval,
        )
        return self.run_id, "AttachRun", request

    def finish(self) -> None:
        """Raises unless the run succeeded."""
        if self.error:
            raise self.error
        if not self.finished:
            raise IncompleteError("the stream ended with no final frame; the outcome is unknown")


class BatchReader:
    """Follows the interleaved runs of a batch, and keeps the outputs only of those in flight."""

    def __init__(self, request: pb.RunBatchRequest, options: RunOptions) -> None:
        self.options = options
        self._request = request
        self._size = len(request.inputs_json)
        self.resumable = self._size > 0 and _has_key(options)
        self._running: dict[int, tuple[_Frames, list[Output]]] = {}
        self._ended: set[int] = set()
        # With a key: the run id of each item whose block has begun, and of each unfinished item
        # that an earlier attempt saw, with its flag `attached`.
        self._begun: dict[int, str] = {}
        self._interrupted: dict[int, tuple[str, bool]] = {}

    @property
    def progress(self) -> int:
        return len(self._ended)

    @property
    def finished(self) -> bool:
        # An empty batch has no frames, so only the call's status shows that the host accepted it.
        return 0 < self._size <= len(self._ended)

    def next_call(self) -> tuple[str, Any]:
        return "RunBatch", self._request

    def resume(self) -> tuple[str, str, Any]:
        for index, (run, _) in self._running.items():
            self._interrupted.setdefault(index, (run.run_id, run.attached))
        self._running = {}
        for index in self._ended - self._begun.keys():
            # The item's key is free again, so it would run after the caller heard that it did not.
            self._request.inputs_json[index] = _NO_JSON
        seen = self._begun or {index: id for index, (id, _) in self._interrupted.items()}
        index, run_id = next(reversed(seen.items()), (0, ""))
        key = f"{self._request.run.idempotency_key}/{index}"
        return run_id, "GetRun", pb.GetRunRequest(idempotency_key=key)

    def read(self, response: pb.RunBatchResponse) -> Iterator[BatchResult]:
        for item in response.items:
            index = item.index
            if index in self._begun:
                self._check_same_run(item)
            if index in self._ended:
                continue
            if index not in self._running:
                self._running[index] = _Frames(self.options, index), []
            run, outputs = self._running[index]
            outputs.extend(run.read(item))
            if self.resumable and (outputs or _ended_after_start(run)):
                self._begun[index] = run.run_id
            if run.usage is not None:
                yield self._result(index, run.usage)

    def _check_same_run(self, item: pb.BatchItem) -> None:
        for frame in item.frames:
            if frame.HasField("started") and frame.started.run_id != self._begun[item.index]:
                raise forgotten()

    def _result(self, index: int, usage: pb.Usage) -> BatchResult:
        run, outputs = self._running.pop(index)
        self._ended.add(index)
        _, attached = self._interrupted.pop(index, ("", run.attached))
        result = BatchResult(run.run_id, tuple(outputs), usage, index, run.error, attached=attached)
        if run.error:
            run.error.outputs = result.outputs
        return result

    def finish(self) -> None:
        if (missing := self._size - len(self._ended)) > 0:
            raise IncompleteError(
                f"the stream ended with no final frame for {missing} of {self._size} items;"
                " their outcome is unknown"
            )


def _ended_after_start(run: _Frames) -> bool:
    return run.usage is not None and (run.error is None or run.error.block_started)
