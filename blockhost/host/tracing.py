"""OpenTelemetry: a span for each run, and the export of the spans that blocks make.

`tracing_setup` imports this module only when the standard variables ask for traces.
"""

from collections.abc import Mapping
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from blockhost._version import __version__
from blockhost.model.catalog import BlockDescription
from blockhost.model.outcome import Failure


class RunSpan:
    def __init__(self, span: trace.Span) -> None:
        self._span = span
        context = span.get_span_context()
        self.trace_id = f"{context.trace_id:032x}"
        self.traceparent = f"00-{self.trace_id}-{context.span_id:016x}-{context.trace_flags:02x}"

    def end(self, outcome: str, failure: Failure | None) -> None:
        self._span.set_attribute("blockhost.outcome", outcome)
        if failure:
            self._span.set_attribute("error.type", failure.exception_type or outcome)
            self._span.set_status(StatusCode.ERROR, failure.message)
        self._span.end()


class Tracing:
    def __init__(self, over_grpc: bool) -> None:
        ours = Resource.create({SERVICE_NAME: "blockhost", "service.version": __version__})
        self._resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=self._resource, shutdown_on_exit=False)
        self._processor = BatchSpanProcessor(_exporter(over_grpc))
        self._provider.add_span_processor(self._processor)
        self._tracer = self._provider.get_tracer("blockhost", __version__)

    def start(
        self, block: BlockDescription, headers: Mapping[str, str], ids: Mapping[str, str]
    ) -> RunSpan:
        attributes = {f"blockhost.{name}": value for name, value in ids.items()}
        parent = propagate.extract(headers)
        span = self._tracer.start_span(f"run {block.name}", parent, SpanKind.SERVER, attributes)
        return RunSpan(span)

    def export(self, data: dict[str, Any]) -> None:
        """Exports a span that a block made, as `worker.spans` encoded it. It is redacted."""
        trace_id, (code, description) = data["trace_id"], data["status"]
        span = ReadableSpan(
            name=data["name"],
            context=_context(trace_id, data["span_id"]),
            parent=_context(trace_id, data["parent_id"]) if data["parent_id"] else None,
            resource=self._resource,
            attributes=data["attributes"],
            events=[Event(*event) for event in data["events"]],
            links=[Link(_context(*ids), attributes) for *ids, attributes in data["links"]],
            kind=SpanKind(data["kind"]),
            status=Status(StatusCode(code), description),
            start_time=data["start"],
            end_time=data["end"],
            instrumentation_scope=InstrumentationScope(*data["scope"]),
        )
        self._processor.on_end(span)

    def close(self) -> None:
        """Blocks until the last spans are sent, or the exporter gives up."""
        self._provider.shutdown()


def _exporter(over_grpc: bool) -> SpanExporter:
    if over_grpc:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_exporter

        return grpc_exporter.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_exporter

    return http_exporter.OTLPSpanExporter()


def _context(trace_id: int, span_id: int) -> SpanContext:
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))
