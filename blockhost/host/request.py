"""What a caller asked for, read once and shared by all the items of a batch."""

import logging

from google.protobuf.duration_pb2 import Duration

from blockhost.model.catalog import BlockDescription
from blockhost.model.context import RunContext
from blockhost.model.ids import new_id_stem
from blockhost.server.grpc.parsing import MAX_CREDENTIALS, too_many_credentials
from blockhost.server.grpc.refusal import invalid
from blockhost.v1 import blockhost_pb2 as pb

_LEVELS = (0, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_MIN_HEARTBEAT_SECONDS = 0.01
# The context is copied into each log line of its run.
_MAX_CONTEXT_BYTES = 8 * 1024
_NO_CONTEXT = RunContext()


class Request:
    __slots__ = (
        "_context",
        "approved",
        "block",
        "credentials",
        "heartbeat",
        "log_level",
        "schema_digest",
        "timeout",
        "trace_headers",
        "validate_only",
    )

    def __init__(self, message: pb.RunRequest, block: BlockDescription) -> None:
        self.block = block
        self.credentials: dict[str, str] = {}
        if given := message.credentials:
            if len(given) > MAX_CREDENTIALS:
                raise too_many_credentials()
            self.credentials = {name: given[name] for name in given}
        self.approved = message.approved
        self.validate_only = message.validate_only
        self.schema_digest = message.schema_digest
        self.log_level = _LEVELS[max(0, min(message.log_level, 4))]
        self.timeout = self.heartbeat = 0.0
        self.trace_headers: dict[str, str] = {}
        self._context: RunContext = _NO_CONTEXT
        if message.HasField("timeout"):
            self.timeout = _seconds("timeout", message.timeout)
        if message.HasField("heartbeat_interval"):
            interval = _seconds("heartbeat_interval", message.heartbeat_interval)
            self.heartbeat = interval and max(interval, _MIN_HEARTBEAT_SECONDS)
        if message.HasField("context"):
            self._context = _context(message.context)

    def new_ids(self) -> tuple[str, RunContext]:
        """A run id, and the context with its missing ids filled in."""
        stem = new_id_stem()
        return stem + "0", self._context.completed(stem)

    def given_ids(self) -> dict[str, str]:
        """The ids that the caller chose, for the log."""
        return {} if self._context is _NO_CONTEXT else self._context.ids()


def _seconds(name: str, duration: Duration) -> float:
    if duration.seconds < 0 or duration.nanos < 0:
        raise invalid(f"{name} is negative")
    return duration.seconds + duration.nanos / 1e9


def _context(given: pb.RunContext) -> RunContext:
    if given.ByteSize() > _MAX_CONTEXT_BYTES:
        raise invalid(f"context is larger than {_MAX_CONTEXT_BYTES} bytes")
    return RunContext(
        given.graph_id,
        given.graph_version,
        given.node_id,
        given.graph_exec_id,
        given.node_exec_id,
        given.user_id,
        given.user_timezone,
    )
