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

# The front decodes a span in one go, so its size is bounded.
_MAX_SPAN_BYTES = 2**20
_BYTES_OF_A_VALUE = 16
_LEFT_OUT = "[left out: the span is too large]"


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
        plain = _Allowance().plain
        data = {
            "name": plain(str(span.name)),
            "trace_id": span.context.trace_id,
            "span_id": span.context.span_id,
            "parent_id": span.parent.span_id if span.parent else 0,
            "kind": span.kind.value,
            "start": span.start_time,
            "end": span.end_time,
            "status": (span.status.status_code.value, plain(span.status.description)),
            "scope": (scope.name, scope.version) if scope else ("", None),
            "attributes": plain(span.attributes),
            "events": [(plain(str(e.name)), plain(e.attributes), e.timestamp) for e in span.events],
            "links": [
                (link.context.trace_id, link.context.span_id, plain(link.attributes))
                for link in span.links
            ],
        }
        self._uplink.send(SpanEnded(data), owner.ticket if owner else 0)


class _Allowance:
    """Counts the size of one span."""

    def __init__(self) -> None:
        self._left = _MAX_SPAN_BYTES

    def plain(self, value: Any) -> Any:
        """Converts to built-in types, since the front cannot import a block's enum or other class.

        A value that does not fit is left out whole, because a cut could split a secret.
        """
        self._left -= _BYTES_OF_A_VALUE
        if value is None or type(value) in (bool, int, float):
            return value
        if isinstance(value, Mapping):
            return {self.plain(str(key)): self.plain(item) for key, item in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            if len(value) * _BYTES_OF_A_VALUE > self._left:
                return _LEFT_OUT
            return [self.plain(item) for item in value]
        text = str(value)
        if len(text) > max(self._left, len(_LEFT_OUT)):
            return _LEFT_OUT
        self._left -= len(text)
        return text
