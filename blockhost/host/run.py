"""One run in the front: the checks before a worker gets it, and its frames up to the last."""

import asyncio
import logging
import marshal
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple

from blockhost.host.credentials import CredentialRefused, Grant
from blockhost.host.request import Request
from blockhost.ipc import frames
from blockhost.ipc.protocol import CREDIT_BYTES
from blockhost.model.outcome import ErrorCode, Failure, RunFailed, Usage, bounded
from blockhost.server.grpc.stream import Stream
from blockhost.supervisor.job import Job, LogLine

if TYPE_CHECKING:
    from blockhost.host.host import Host

# `started` waits longest, so that a quick run is one message in all.
_STARTED_LINGER, _LINGER = 0.005, 0.001
# A print cannot be paused as a yield can, so log frames are dropped past this backlog.
_MAX_LOG_BACKLOG = 4 * 1024 * 1024

CANCELLED = Failure(ErrorCode.INTERNAL, "the caller went away")
"""Nobody receives this: it only marks the outcome."""


def _as_text(input_json: str | memoryview) -> str:
    # The worker gets the bytes themselves, and refuses any that are not UTF-8.
    return input_json if isinstance(input_json, str) else str(input_json, "utf-8", "replace")


class Run(Job):
    # Most runs never change these, and class attributes cost nothing to set up.
    index = size = 0
    on_sent: Callable[["Run"], None] | None = None
    _outputs = _taken = _dropped_logs = _held_size = 0
    _in_value = _abandoned = False
    _timeout: asyncio.TimerHandle | None = None
    _heartbeat: asyncio.TimerHandle | None = None
    _refresh: "asyncio.Task[None] | None" = None
    _span: Any = None
    _fields: dict[str, str] | None = None

    def __init__(self, host: "Host", request: Request, stream: Stream, batched: bool) -> None:
        self.frames: list[bytes] = []
        self.batched = batched
        self.target = host.pool.targets[request.block.name]
        self.run_id, self._context = request.new_ids()
        self._host = host
        self._request = request
        self._stream = stream
        self._held_logs: list[bytes] = []
        self._began = self._last_frame = monotonic()

    def begin(self, input_json: str | memoryview) -> None:
        host, request = self._host, self._request
        host.runs.add(self)
        self._stream.add(self, [frames.started(self.run_id, request.block.id)], _STARTED_LINGER)
        if request.timeout:
            self._timeout = host.loop.call_later(request.timeout, self._time_out)
        if request.heartbeat:
            self._heartbeat = host.loop.call_later(request.heartbeat, self._beat)
        try:
            if host.tracing:
                self._span = host.tracing.start(request.block, request.trace_headers, self._ids())
            self._check(input_json)
        except Exception as error:
            self._refuse(error)

    def _check(self, input_json: str | memoryview) -> None:
        request, block = self._request, self._request.block
        if block.disabled:
            raise RunFailed(Failure(ErrorCode.BLOCK_DISABLED, f'block "{block.name}" is disabled'))
        if request.schema_digest and request.schema_digest != block.schema_digest:
            message = (
                f'the schemas of block "{block.name}" have changed: its digest is now '
                f"{block.schema_digest}; list the block again, or regenerate the bindings"
            )
            raise RunFailed(Failure(ErrorCode.SCHEMA_MISMATCH, message))
        if not (block.credential_fields or request.credentials):
            return self._submit(input_json, {})
        grant = self._host.keeper.grant(block, request.credentials, _as_text(input_json))
        if grant.expiring and self._host.keeper.is_stale(grant):
            self._refresh = asyncio.create_task(self._submit_refreshed(input_json, grant))
        else:
            self._submit_with(input_json, grant)

    async def _submit_refreshed(self, input_json: str | memoryview, grant: Grant) -> None:
        try:
            self._submit_with(input_json, await self._host.keeper.refresh(grant))
        except Exception as error:
            self._refuse(error)

    def _submit_with(self, input_json: str | memoryview, grant: Grant) -> None:
        for fields in grant.audits:
            self._audit(logging.INFO, "credential used", fields)
        self.secrets = grant.secrets
        self._submit(input_json, grant.credentials)

    def _submit(self, input_json: str | memoryview, credentials: dict[str, dict[str, Any]]) -> None:
        request = self._request
        traceparent = self._span.traceparent if self._span else ""
        self.message = marshal.dumps(
            (
                request.log_level,
                traceparent,
                input_json,
                astuple(self._context),
                credentials,
                self.secrets,
                request.approved,
                request.validate_only,
            )
        )
        self._host.pool.submit(self)

    def _refuse(self, error: Exception) -> None:
        if isinstance(error, CredentialRefused):
            self._audit(logging.WARNING, "credential refused", error.audit)
        elif not isinstance(error, RunFailed):
            logging.getLogger("blockhost").error("could not begin a run", exc_info=error)
            error = RunFailed(Failure(ErrorCode.INTERNAL, "the host failed; see its log"))
        self.end(error.failure, block_started=False)

    def stop(self, reason: Failure) -> None:
        self._host.pool.stop(self, reason)

    def abandon(self) -> None:
        """The caller has gone."""
        self._abandoned = True
        self.stop(CANCELLED)

    def _time_out(self) -> None:
        message = f"the run did not finish within its timeout of {self._request.timeout:g} s"
        self.stop(Failure(ErrorCode.TIMEOUT, message, retryable=True))

    # Frames.

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        self._outputs += whole * len(frames)
        self._in_value = not whole
        if not self._abandoned:
            self._stream.add(self, frames, _LINGER)
        if self._held_logs and whole:
            self._release_logs()

    def on_log(self, line: LogLine) -> None:
        if line.level >= self._host.log.level:
            self._write_log(line.level, line.text, {"logger": line.source})
        if self._abandoned or not 0 < self._request.log_level <= line.level:
            return
        if self.size + self._held_size > _MAX_LOG_BACKLOG:
            self._dropped_logs += 1
            return
        frame = frames.log(max(1, min(line.level // 10, 4)), line.text, line.time)
        self._held_logs.append(frame)
        self._held_size += len(frame)
        if not self._in_value:  # Only an error may come between the pieces of a value.
            self._release_logs()

    def _release_logs(self) -> None:
        self._stream.add(self, self._held_logs, _LINGER)
        self._held_logs, self._held_size = [], 0

    def _beat(self) -> None:
        interval = self._request.heartbeat
        wait = self._last_frame + interval - monotonic()
        if wait <= _LINGER:
            wait = interval
            if not (self.frames or self._in_value or self._abandoned):
                self._stream.add(self, [frames.HEARTBEAT], 0)
        self._heartbeat = self._host.loop.call_later(wait, self._beat)

    def on_taken(self, size: int) -> None:
        if self.ended:
            if self.on_sent and not self.frames:
                self.on_sent(self)
            return
        self._last_frame = monotonic()
        # Tags and log frames count too, so the worker never lets its balance go below zero.
        self._taken += size
        if self._taken >= CREDIT_BYTES // 4 and self.worker:
            self.worker.credit(self, self._taken)
            self._taken = 0

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        for pending in (self._timeout, self._heartbeat, self._refresh):
            if pending:
                pending.cancel()
        seconds = monotonic() - self._began
        if usage is None:
            usage = frames.usage(Usage(seconds, self._outputs))
        if not self._abandoned:
            final = frames.error(failure, block_started, usage) if failure else frames.done(usage)
            self._stream.add_final(self, final, _LINGER)
        self._host.runs.discard(self)
        self._record(failure, seconds)

    # Telemetry.

    def _record(self, failure: Failure | None, seconds: float) -> None:
        host = self._host
        if failure is None:
            outcome, level = "DONE", logging.DEBUG if self.batched else logging.INFO
        elif failure is CANCELLED:
            outcome, level, failure = "CANCELLED", logging.INFO, None
        else:
            outcome, level = failure.code.name, logging.WARNING
        if host.metrics:
            host.metrics.count_run(self.target.name, outcome, seconds)
        if self._span:
            self._span.end(outcome, failure)
        if level >= host.log.level:
            fields = {"outcome": outcome, "ms": round(seconds * 1000, 1), "outputs": self._outputs}
            if failure:
                fields["error"] = bounded(failure.message, 1024)
            if failure and failure.traceback:
                fields["traceback"] = failure.traceback
            if self._dropped_logs:
                fields["dropped_log_frames"] = self._dropped_logs
            self._write_log(level, "run ended", fields)

    def _audit(self, level: int, message: str, fields: dict[str, Any]) -> None:
        # An operator who silences routine lines still wants to know who used a credential.
        if self._host.log.level <= logging.WARNING:
            self._write_log(level, message, fields)

    def _ids(self) -> dict[str, str]:
        if self._fields is None:
            self._fields = {"block": self.target.name, "run_id": self.run_id}
            self._fields |= self._request.given_ids()
        return self._fields

    def _write_log(self, level: int, message: str, fields: dict[str, Any]) -> None:
        if self._span:
            fields = {**fields, "trace_id": self._span.trace_id}
        self._host.log.write(level, message, self._ids() | fields)
