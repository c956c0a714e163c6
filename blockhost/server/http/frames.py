"""Turns a run's frames into JSON. The bytes of an output's value are copied, and never decoded."""

import functools
from typing import Any

import msgspec

from blockhost._messages import plain
from blockhost.ipc import frame_reading, frames
from blockhost.server.http.call import encode
from blockhost.v1 import blockhost_pb2 as pb

_COPIED_BYTES = 4096
# By the flags of an output that is not partial.
_AFTER_VALUE = {b"": b"}", frames.REDACTED: b',"redacted":true}'}

Piece = tuple[bytes, bytes | memoryview, bytes]
"""An output's JSON before its value, the value or a piece of it, and the JSON after the value.

The last is empty if more pieces follow.
"""


class UsageObject(msgspec.Struct, gc=False):
    """Encodes to what `plain` makes of the proto's `Usage`, in a tenth of the time."""

    wall_time: float
    output_count: int
    credits: int = 0
    input_token_count: int = 0
    output_token_count: int = 0
    cache_read_token_count: int = 0
    cache_creation_token_count: int = 0
    provider_cost: float | None = None
    provider_cost_type: str = ""


def output_piece(frame: bytes) -> Piece | None:
    """Returns the parts of an output frame, or None for a frame of another kind."""
    if (found := frame_reading.output(frame)) is None:
        return None
    name, flags, start = found
    value = frame[start:] if len(frame) < _COPIED_BYTES else memoryview(frame)[start:]
    return _before_value(name), value, _AFTER_VALUE.get(flags, b"")


@functools.lru_cache(maxsize=256)
def _before_value(name: bytes) -> bytes:
    return b'{"name":%b,"value":' % encode(name.decode())


def parsed(frame: bytes) -> pb.Frame:
    return pb.Frame.FromString(frame[frame_reading.read_varint(frame, 0)[1] :])


def usage_object(usage: pb.Usage) -> UsageObject:
    return UsageObject(
        usage.wall_time.seconds + usage.wall_time.nanos / 1e9,
        usage.output_count,
        usage.credits,
        usage.input_token_count,
        usage.output_token_count,
        usage.cache_read_token_count,
        usage.cache_creation_token_count,
        usage.provider_cost if usage.HasField("provider_cost") else None,
        usage.provider_cost_type,
    )


def error_object(error: pb.ErrorFrame, run_id: str) -> dict[str, Any]:
    code = pb.ErrorCode.Name(error.code).removeprefix("ERROR_CODE_")
    return {"run_id": run_id, **plain(error), "code": code, "usage": usage_object(error.usage)}


def event_object(kind: str, frame: pb.Frame, run_id: str) -> dict[str, Any]:
    """Returns the data of the event for any frame but an output."""
    if kind == "done":
        return {"run_id": run_id, "usage": usage_object(frame.done.usage)}
    if kind == "error":
        return error_object(frame.error, run_id)
    fields = plain(getattr(frame, kind))
    if kind == "log":
        fields["level"] = pb.LogLevel.Name(frame.log.level).removeprefix("LOG_LEVEL_").lower()
    return fields
