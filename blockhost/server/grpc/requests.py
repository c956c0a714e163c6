"""Turns a RunRequest into the host's `RunSpec`."""

import logging
from collections.abc import Mapping

from google.protobuf.duration_pb2 import Duration

from blockhost.model.callers import Caller
from blockhost.model.channel import UNKNOWN_CHANNEL, Channel
from blockhost.model.context import CALLER_FIELDS, NO_CONTEXT, RunContext
from blockhost.model.run import Input, RunSpec
from blockhost.v1 import blockhost_pb2 as pb

# By the number of the proto's LogLevel.
_LEVELS = (0, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
# Listing a request's fields copies its input.
_SMALL_INPUT = 4096
_INPUT_FIELD = pb.RunRequest.DESCRIPTOR.fields_by_name["input_json"]


def run_spec(
    request: pb.RunRequest,
    input: Input,
    headers: Mapping[str, str],
    caller: Caller,
    channel: Channel = UNKNOWN_CHANNEL,
) -> RunSpec:
    # Most requests set nothing else, and reading every field would cost as much as parsing them.
    if len(input) < _SMALL_INPUT:
        given = request.ListFields()  # In the order of their numbers.
        if len(given) == 2 and given[1][0] is _INPUT_FIELD:
            return RunSpec(
                given[0][1], input, trace_headers=headers, caller=caller, channel=channel
            )
    has, credentials, inline = request.HasField, request.credentials, request.inline_credentials
    return RunSpec(
        block=request.block,
        input=input,
        credentials={name: credentials[name] for name in credentials} if credentials else {},
        context=_context(request.context) if has("context") else NO_CONTEXT,
        timeout=seconds(request.timeout) if has("timeout") else 0.0,
        approved=request.approved,
        validate_only=request.validate_only,
        schema_digest=request.schema_digest,
        log_level=_LEVELS[max(0, min(request.log_level, 4))],
        heartbeat_interval=(
            seconds(request.heartbeat_interval) if has("heartbeat_interval") else 0.0
        ),
        trace_headers=headers,
        idempotency_key=request.idempotency_key,
        skip_outputs=request.skip_outputs,
        inline_credentials={name: inline[name] for name in inline} if inline else {},
        caller=caller,
        channel=channel,
    )


def seconds(duration: Duration) -> float:
    """Returns the length, which is negative if either part of the duration is."""
    if duration.seconds < 0 or duration.nanos < 0:
        return -1.0
    return duration.seconds + duration.nanos / 1e9


def _context(given: pb.RunContext) -> RunContext:
    return RunContext(*(getattr(given, name) for name in CALLER_FIELDS))
