"""Records one run: its log lines, its audit lines, its count and its span."""

import logging
from typing import TYPE_CHECKING, Any

from blockhost.host.telemetry import Telemetry
from blockhost.model.catalog import BlockDescription
from blockhost.model.outcome import ErrorCode, Failure, bounded
from blockhost.model.run import NO_CONTEXT, LogLine, RunSpec

if TYPE_CHECKING:
    from blockhost.host.tracing import RunSpan

CANCELLED = Failure(ErrorCode.INTERNAL, "the caller went away")
"""Nobody receives this failure. It only marks the outcome."""


class RunReport:
    def __init__(
        self, telemetry: Telemetry, block: BlockDescription, spec: RunSpec, run_id: str
    ) -> None:
        self._telemetry = telemetry
        self._block = block
        self._spec = spec
        self._run_id = run_id
        self._span: RunSpan | None = None
        self._known_ids: dict[str, str] | None = None
        self.outputs = self.dropped_log_frames = 0

    def start_span(self) -> str:
        """Starts the run's span if the host sends traces, and returns its `traceparent` or ""."""
        if (tracing := self._telemetry.tracing) is None:
            return ""
        self._span = tracing.start(self._block, self._spec.trace_headers, self._ids())
        return self._span.traceparent

    def log_line(self, line: LogLine) -> None:
        if line.level >= self._telemetry.log.level:
            self._write(line.level, line.text, {"logger": line.source})

    def audit(self, level: int, message: str, fields: dict[str, Any]) -> None:
        # An operator who silences routine lines still wants to know who used a credential.
        if self._telemetry.log.level <= logging.WARNING:
            self._write(level, message, fields)

    def end(self, failure: Failure | None, seconds: float, success_level: int) -> None:
        telemetry = self._telemetry
        if failure is None:
            outcome, level = "DONE", success_level
        elif failure is CANCELLED:
            outcome, level, failure = "CANCELLED", logging.INFO, None
        else:
            outcome, level = failure.code.name, logging.WARNING
        if telemetry.counts:
            telemetry.counts.add_run(self._block.name, outcome, seconds)
        if self._span:
            self._span.end(outcome, failure)
        if level >= telemetry.log.level:
            fields = {"outcome": outcome, "ms": round(seconds * 1000, 1), "outputs": self.outputs}
            if failure:
                fields["error"] = bounded(failure.message, 1024)
            if failure and failure.traceback:
                fields["traceback"] = failure.traceback
            if self.dropped_log_frames:
                fields["dropped_log_frames"] = self.dropped_log_frames
            self._write(level, "run ended", fields)

    def _ids(self) -> dict[str, str]:
        if self._known_ids is None:
            self._known_ids = {"block": self._block.name, "run_id": self._run_id}
            if self._spec.caller.name:
                self._known_ids |= self._spec.caller.log_fields()
            if self._spec.idempotency_key:
                self._known_ids["idempotency_key"] = self._spec.idempotency_key
            if self._spec.context is not NO_CONTEXT:
                self._known_ids |= self._spec.context.ids()
        return self._known_ids

    def _write(self, level: int, message: str, fields: dict[str, Any]) -> None:
        if self._span:
            fields = {**fields, "trace_id": self._span.trace_id}
        self._telemetry.log.write(level, message, self._ids() | fields)
