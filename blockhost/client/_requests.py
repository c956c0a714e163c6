"""Builds request messages from Python arguments."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from typing import Any, TypedDict
from uuid import UUID

from blockhost.client._results import Heartbeat, Log
from blockhost.v1 import blockhost_pb2 as pb

# A mapping to encode, or JSON text to send as it is.
Input = Mapping[str, Any] | str | bytes | None

DEFAULT_HEARTBEAT_SECONDS = 10.0
# The values are the logging module's.
LOG_LEVELS = {
    pb.LOG_LEVEL_DEBUG: 10,
    pb.LOG_LEVEL_INFO: 20,
    pb.LOG_LEVEL_WARNING: 30,
    pb.LOG_LEVEL_ERROR: 40,
}


class RunOptions(TypedDict, total=False):
    """The keywords of `run`, `stream` and `batch`. Times are in seconds."""

    credentials: Mapping[str, str] | None
    """Maps the name of a credential field to the id of a stored credential."""
    inline_credentials: Mapping[str, Mapping[str, Any]] | None
    """Maps the name of a credential field to its `provider`, `type` and secret fields."""
    idempotency_key: str | None
    """Runs the block at most once for this key. The run outlives the call, which resumes."""
    skip_outputs: int
    """Leaves out this many outputs from the start of a run that has a key."""
    traceparent: str | None
    """The W3C trace context of the parent of the run's span."""
    context: Mapping[str, Any] | None
    """The fields of the proto's RunContext, such as `node_exec_id`."""
    timeout: float | None
    """Ends a run with `ErrorCode.TIMEOUT`. In a batch it applies to each item."""
    deadline: float | None
    """Bounds the whole call, retries included. Passing it raises CallError."""
    approved: bool
    """Lets a sensitive action go ahead."""
    validate_only: bool
    """Checks the input and the credentials, and does not run the block."""
    schema_digest: str | None
    """Fails with `ErrorCode.SCHEMA_MISMATCH` unless this is the block's digest."""
    on_log: Callable[[Log], object] | None
    """Receives the block's logs and prints."""
    log_level: int | None
    """The lowest level for `on_log`; `logging.INFO` by default."""
    on_heartbeat: Callable[[Heartbeat], object] | None
    """Is called while the run is silent."""
    heartbeat_interval: float | None
    """How long the run must be silent before each heartbeat; 10 if only `on_heartbeat` is set."""


def run_request(block: str, input: Input, options: RunOptions) -> pb.RunRequest:
    _refuse_unknown(options)
    request = pb.RunRequest(
        block=block,
        input_json=_input_json(input),
        credentials=options.get("credentials"),
        approved=options.get("approved", False),
        validate_only=options.get("validate_only", False),
        schema_digest=options.get("schema_digest") or "",
        idempotency_key=options.get("idempotency_key") or "",
        skip_outputs=options.get("skip_outputs", 0),
    )
    for name, credential in (options.get("inline_credentials") or {}).items():
        request.inline_credentials[name] = _input_json(credential)
    if context := options.get("context"):
        request.context.CopyFrom(pb.RunContext(**context))
    if timeout := options.get("timeout"):
        request.timeout.FromNanoseconds(round(timeout * 1e9))
    if options.get("on_log"):
        request.log_level = _wire_level(options.get("log_level"))
    _ask_for_heartbeats(request, options)
    return request


def attach_request(key: str, options: RunOptions) -> pb.AttachRunRequest:
    request = pb.AttachRunRequest(idempotency_key=key, skip_outputs=options.get("skip_outputs", 0))
    _ask_for_heartbeats(request, options)
    return request


def _ask_for_heartbeats(request: pb.RunRequest | pb.AttachRunRequest, options: RunOptions) -> None:
    default_interval = DEFAULT_HEARTBEAT_SECONDS if options.get("on_heartbeat") else None
    if interval := options.get("heartbeat_interval") or default_interval:
        request.heartbeat_interval.FromNanoseconds(round(interval * 1e9))


def batch_request(
    block: str, inputs: Iterable[Input], concurrency: int, options: RunOptions
) -> pb.RunBatchRequest:
    if isinstance(inputs, str | bytes | Mapping):
        raise TypeError("a batch takes a list of inputs; for one input, use run() or stream()")
    return pb.RunBatchRequest(
        run=run_request(block, None, options),
        inputs_json=[_input_json(input) for input in inputs],
        concurrency=concurrency,
    )


def credential_request(
    id: str,
    provider: str,
    type: str,
    fields: Mapping[str, Any],
    title: str,
    owner: str,
    allowed_blocks: Iterable[str],
) -> pb.PutCredentialRequest:
    if isinstance(allowed_blocks, str):
        raise TypeError("allowed_blocks takes a list of names")
    return pb.PutCredentialRequest(
        id=id,
        provider=provider,
        type=type,
        fields_json=_input_json(fields),
        title=title,
        owner=owner,
        allowed_blocks=list(allowed_blocks),
    )


def _refuse_unknown(options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        near = get_close_matches(name, RunOptions.__optional_keys__, 1)
        hint = f"did you mean {near[0]!r}?" if near else "a block's inputs go in one dict"
        raise TypeError(f"unknown option {name!r}; {hint}")


def _wire_level(level: int | None) -> "pb.LogLevel.ValueType":
    if level is None:
        return pb.LOG_LEVEL_INFO
    return next((wire for wire, own in LOG_LEVELS.items() if own >= level), pb.LOG_LEVEL_ERROR)


def _plain(value: object) -> object:
    match value:
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _iso_duration(value)
        case Decimal() | UUID():
            return str(value)
        case Enum():
            return value.value
        case pb.FileInfo():
            return value.ref
        case Mapping():
            return dict(value)
        case set() | frozenset():
            return list(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _iso_duration(value: timedelta) -> str:
    size, sign = abs(value), "-" if value.days < 0 else ""
    return f"{sign}P{size.days}DT{size.seconds}.{size.microseconds:06}S"


# NaN is sent although it is not JSON. The host then reports it as an invalid input, and in a batch
# only that item fails.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def _input_json(input: Input) -> str:
    if input is None:
        return ""
    if isinstance(input, bytes):
        return input.decode()
    text = input if isinstance(input, str) else _encode(input)
    # Protobuf cannot carry a lone surrogate. Send it as a JSON escape, and the host will report it.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
