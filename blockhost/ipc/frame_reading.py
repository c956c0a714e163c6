"""Reads the few facts that the front needs from frames that `frames` has encoded."""

from collections.abc import Iterator
from typing import NamedTuple

_OUTPUT_TAG, _DONE_TAG, _PARTIAL_TAG = 0x12, 0x32, 0x18


class Final(NamedTuple):
    code: int
    """The error's code, or 0 for a done frame."""
    block_started: bool
    usage: bytes


def is_output(frame: bytes) -> bool:
    return frame[read_varint(frame, 0)[1]] == _OUTPUT_TAG


def is_partial(output: bytes) -> bool:
    """Returns whether more pieces of this output's value follow. That flag comes after the name."""
    size, name_at = read_varint(output, _body(output)[1] + 1)
    return output[name_at + size] == _PARTIAL_TAG


def log_level(log: bytes) -> int:
    """Returns the number of the proto's `LogLevel`."""
    return log[_body(log)[1] + 1]


def final(frame: bytes) -> Final:
    tag, start = _body(frame)
    if tag == _DONE_TAG:
        return Final(0, True, frame[read_varint(frame, start + 1)[1] :])
    fields = {number: (value, data) for number, value, data in _fields(frame, start)}
    return Final(fields[1][0], 6 in fields, fields[7][1])


def _body(frame: bytes) -> tuple[int, int]:
    """Returns the tag of the frame's kind, and where that kind's message begins."""
    tag_at = read_varint(frame, 0)[1]
    return frame[tag_at], read_varint(frame, tag_at + 1)[1]


def _fields(data: bytes, position: int) -> Iterator[tuple[int, int, bytes]]:
    """Yields each field's number, its value or length, and its bytes if it has a length."""
    while position < len(data):
        tag = data[position]
        value, start = read_varint(data, position + 1)
        position = start + value if tag & 7 == 2 else start
        yield tag >> 3, value, data[start:position]


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Returns the number that begins at this position, and the position after it."""
    value = shift = 0
    while (byte := data[position]) > 127:
        value, shift, position = value | (byte & 127) << shift, shift + 7, position + 1
    return value | byte << shift, position + 1
