"""What a caller asks of the host, and how the host declines, in the terms of no transport."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from blockhost.model.callers import ANYONE, Caller
from blockhost.model.channel import UNKNOWN_CHANNEL, Channel
from blockhost.model.context import NO_CONTEXT, RunContext

Input = str | bytes | memoryview
"""JSON text. Pass a large input as UTF-8 bytes, which reach the worker without a copy."""


class RunSpec(msgspec.Struct, frozen=True, gc=False):
    """The proto's `RunRequest`, where each field is described. Durations are in seconds."""

    block: str
    input: Input = ""
    credentials: Mapping[str, str] = {}
    context: RunContext = NO_CONTEXT
    timeout: float = 0.0
    approved: bool = False
    validate_only: bool = False
    schema_digest: str = ""
    log_level: int = 0
    """A level of the `logging` module, or 0 for no log frames."""
    heartbeat_interval: float = 0.0
    trace_headers: Mapping[str, str] = {}
    """The call's headers, from which the run's span takes its parent."""
    idempotency_key: str = ""
    skip_outputs: int = 0
    inline_credentials: Mapping[str, str] = {}
    caller: Caller = ANYONE
    channel: Channel = UNKNOWN_CHANNEL
    """A transport must set this if there are inline credentials."""


class RefusalReason(enum.Enum):
    """Each name is that of the gRPC status, and is also the label of the metric."""

    UNAUTHENTICATED = enum.auto()
    PERMISSION_DENIED = enum.auto()
    NOT_FOUND = enum.auto()
    ALREADY_EXISTS = enum.auto()
    UNAVAILABLE = enum.auto()
    RESOURCE_EXHAUSTED = enum.auto()
    INVALID_ARGUMENT = enum.auto()
    DATA_LOSS = enum.auto()
    FAILED_PRECONDITION = enum.auto()


class Refusal(NamedTuple):
    """The host did not accept a call. No frame was sent, and nothing has happened."""

    reason: RefusalReason
    message: str


class LogLine(NamedTuple):
    """A line that a block printed or logged, redacted and cut to size."""

    level: int
    text: str
    time: float
    source: str
    """`stdout`, `stderr`, `raw` or the name of a logger."""
