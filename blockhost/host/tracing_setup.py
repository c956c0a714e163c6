"""Decides from the standard OTEL_* variables whether to trace, before OpenTelemetry is imported."""

import logging
import os
from typing import TYPE_CHECKING

from blockhost.process import otel_variables

if TYPE_CHECKING:
    from blockhost.host.tracing import Tracing

log = logging.getLogger("blockhost.server")


def start_tracing() -> "Tracing | None":
    """Starts tracing if the variables ask for it.

    A platform may set them for every container, so a problem is a warning and never stops the host.
    """
    otel_variables.drop_empty()
    if not _is_wanted():
        return None
    over_grpc = _protocol() == "grpc"

    def build() -> "Tracing":
        from blockhost.host.tracing import Tracing

        return Tracing(over_grpc)

    try:
        for warning in otel_variables.drop_unusable(lambda: build().close()):
            log.warning("%s", warning)
        return build()
    except ImportError as error:
        log.warning("no traces will be sent: %s; install blockhost with its `otel` extra", error)
    except Exception as error:
        log.warning("no traces will be sent: %s; check the OTEL_* variables", error)
    return None


def _is_wanted() -> bool:
    if _setting("OTEL_SDK_DISABLED") == "true":
        return False
    endpoint = _setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    exporters = _setting("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    names = [name.strip() for name in exporters.split(",")]
    for name in names:
        if name not in ("", "none") and not name.startswith("otlp"):
            log.warning('"%s" in OTEL_TRACES_EXPORTER is ignored: only otlp is supported', name)
    return any(name.startswith("otlp") for name in names)


def _protocol() -> str:
    for name in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if (protocol := _setting(name)) in ("grpc", "http/protobuf"):
            return protocol
        if protocol:
            log.warning('%s is ignored: "%s" is neither http/protobuf nor grpc', name, protocol)
    return "http/protobuf"


def _setting(*names: str) -> str:
    """Returns the value of the first of these variables that is set, in lower case, or ""."""
    return next((os.environ[name] for name in names if name in os.environ), "").strip().lower()
