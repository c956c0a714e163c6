"""Records one run: its log lines, its audit lines, its count and its span."""

import logging
from typing import TYPE_CHECKING, Any

import msgspec

from blockhost.host.telemetry import Telemetry
from blockhost.model.catalog import BlockDescription
from blockhost.model.context import NO_CONTEXT
from blockhost.model.outcome import ErrorCode, Failure, bounded
from blockhost.model.run import LogLine, RunSpec

if TYPE_CHECKING:
    from blockhost.host.tracing import RunSpan, Tracing

CANCELLED = Failure(ErrorCode.INTERNAL, "the caller went away")
"""Nobody receives this failure. It only marks the outcome."""


class RunReport(msgspec.Struct, gc=False):
    _telemetry: Telemetry
    _block: BlockDescription
    _spec: RunSpec
    _run_id: str
    outputs: int = 0
    dropped_log_frames: int = 0
    traceparent: str = ""
    """That of the run's span, if it has one."""
    _span: "RunSpan | None" = None

    def start_span(self, tracing: "Tracing") -> None:
        self._span = tracing.start(self._block, self._spec.trace_headers, self._ids())
        self.traceparent = self._span.traceparent

    def log_line(self, line: LogLine) -> None:
        if line.level >= self._telemetry.log.level:
            self._write(line.level, line.text, self._ids() | {"logger": line.source})

    def audit(self, level: int, message: str, fields: dict[str, Any]) -> None:
        # An operator who silences routine lines still wants to know who used a credential.
        if self._telemetry.log.level <= logging.WARNING:
            self._write(level, message, self._ids() | fields)

    def end(self, failure: Failure | None, seconds: float, is_in_batch: bool) -> None:
        telemetry = self._telemetry
        if failure is None:
            # A batch has a line of its own, so its items that succeed are only detail.
            outcome, level = "DONE", logging.DEBUG if is_in_batch else logging.INFO
        elif failure is CANCELLED:
            outcome, level, failure = "CANCELLED", logging.INFO, None
        else:
            outcome, level = failure.code.name, logging.WARNING
        if telemetry.counts:
            telemetry.counts.add_run(self._block.name, outcome, seconds)
        if self._span:
            self._span.end(outcome, failure)
        if level >= telemetry.log.level:
            fields = self._ids()
            fields["outcome"], fields["ms"] = outcome, int(seconds * 10_000 + 0.5) / 10
            fields["outputs"] = self.outputs
            if failure:
                fields["error"] = bounded(failure.message, 1024)
            if failure and failure.traceback:
                fields["traceback"] = failure.traceback
            if self.dropped_log_frames:
                fields["dropped_log_frames"] = self.dropped_log_frames
            self._write(level, "run ended", fields)

    def _ids(self) -> dict[str, Any]:
        """Returns the fields with which each of the run's lines begins."""
        spec, ids = self._spec, {"block": self._block.name, "run_id": self._run_id}
        if spec.caller.name:
            ids |= spec.caller.log_fields()
        if spec.idempotency_key:
            ids["idempotency_key"] = spec.idempotency_key
        if spec.context is not NO_CONTEXT:
            ids |= spec.context.ids()
        return ids

    def _write(self, level: int, message: str, fields: dict[str, Any]) -> None:
        if self._span:
            fields["trace_id"] = self._span.trace_id
        self._telemetry.log.write(level, message, fields)
