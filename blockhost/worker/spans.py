"""Hands the spans that blocks make to the front, which redacts and exports them.

So a worker needs neither protobuf nor the collector's address and credentials.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from blockhost.ipc.messages import SpanEnded
from blockhost.worker import attribution
from blockhost.worker.uplink import Uplink


class SpanRelay(SpanProcessor):
    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self)
        trace.set_tracer_provider(provider)

    def enter(self, traceparent: str) -> None:
        """Makes the run's span the parent of those that this task makes."""
        context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))

    def on_end(self, span: ReadableSpan) -> None:
        scope, owner = span.instrumentation_scope, attribution.current.get()
        data = {
            "name": str(span.name),
            "trace_id": span.context.trace_id,
            "span_id": span.context.span_id,
            "parent_id": span.parent.span_id if span.parent else 0,
            "kind": span.kind.value,
            "start": span.start_time,
            "end": span.end_time,
            "status": (span.status.status_code.value, _plain(span.status.description)),
            "scope": (scope.name, scope.version) if scope else ("", None),
            "attributes": _plain(span.attributes),
            "events": [(str(e.name), _plain(e.attributes), e.timestamp) for e in span.events],
            "links": [
                (link.context.trace_id, link.context.span_id, _plain(link.attributes))
                for link in span.links
            ],
        }
        self._uplink.send(SpanEnded(data), owner.ticket if owner else 0)


def _plain(value: Any) -> Any:
    """Converts to built-in types, since the front cannot import a block's enum or other class."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return str(value)
