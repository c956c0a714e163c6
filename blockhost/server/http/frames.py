"""Turns a run's frames into JSON. The bytes of an output's value are copied, and never decoded."""

import functools
from typing import Any

from blockhost._messages import plain
from blockhost.ipc.frame_reading import read_varint
from blockhost.server.http.call import encode
from blockhost.v1 import blockhost_pb2 as pb

# The first byte of a frame's output, and of an output's name, value and two flags.
_OUTPUT, _NAME, _VALUE, _PARTIAL, _REDACTED = 0x12, 0x0A, 0x12, 0x18, 0x20
_COPIED_BYTES = 4096

Piece = tuple[bytes, bytes | memoryview, bytes]
"""An output's JSON before its value, the value or a piece of it, and the JSON after the value.

The last is empty if more pieces follow.
"""


def output_piece(frame: bytes) -> Piece | None:
    """Returns the parts of an output frame, or None for a frame of another kind."""
    at = 1 if frame[0] < 128 else read_varint(frame, 0)[1]
    if frame[at] != _OUTPUT:
        return None
    at = at + 2 if frame[at + 1] < 128 else read_varint(frame, at + 1)[1]
    name, start, end, is_partial, is_redacted = b"", 0, 0, False, False
    while at < len(frame):
        tag, number = frame[at], frame[at + 1]
        if number < 128:
            at += 2
        else:
            number, at = read_varint(frame, at + 1)
        if tag == _NAME:
            name = frame[at : at + number]
            at += number
        elif tag == _VALUE:
            start, end = at, at + number
            at = end
        elif tag == _PARTIAL:
            is_partial = bool(number)
        elif tag == _REDACTED:
            is_redacted = bool(number)
    value = frame[start:end] if end - start < _COPIED_BYTES else memoryview(frame)[start:end]
    after = b"" if is_partial else b',"redacted":true}' if is_redacted else b"}"
    return _before_value(name), value, after


@functools.lru_cache(maxsize=256)
def _before_value(name: bytes) -> bytes:
    return b'{"name":%b,"value":' % encode(name.decode())


def parsed(frame: bytes) -> pb.Frame:
    return pb.Frame.FromString(frame[1 if frame[0] < 128 else read_varint(frame, 0)[1] :])


def usage_object(usage: pb.Usage) -> dict[str, Any]:
    """Returns what `plain` does, in a fifth of the time. Every run pays for this."""
    time = usage.wall_time
    return {
        "wall_time": time.seconds + time.nanos / 1e9,
        "output_count": usage.output_count,
        "credits": usage.credits,
        "input_token_count": usage.input_token_count,
        "output_token_count": usage.output_token_count,
        "cache_read_token_count": usage.cache_read_token_count,
        "cache_creation_token_count": usage.cache_creation_token_count,
        "provider_cost": usage.provider_cost if usage.HasField("provider_cost") else None,
        "provider_cost_type": usage.provider_cost_type,
    }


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
