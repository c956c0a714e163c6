"""Reads the few facts that the front needs from frames that `frames` has encoded."""

from collections.abc import Iterator
from typing import NamedTuple

from blockhost.ipc import frames
from blockhost.model.outcome import Usage

_OUTPUT_TAG, _DONE_TAG = 0x12, 0x32
# The tags of an output's name and value.
_NAME_TAG, _VALUE_TAG = 0x0A, 0x12
_ATTACHED_TAG = 0x18
_SHORT_DONE = frames.done(frames.usage(Usage()))
_SHORT_DONE_HEAD = _SHORT_DONE[:-5]


class Final(NamedTuple):
    code: int
    """The error's code, or 0 for a done frame."""
    block_started: bool
    usage: bytes


def is_output(frame: bytes) -> bool:
    return frame[read_varint(frame, 0)[1]] == _OUTPUT_TAG


def output(frame: bytes) -> tuple[bytes, bytes, int] | None:
    """Returns an output's name, its encoded flags and where its value begins, or None for a frame
    of another kind. The value reaches to the end of the frame."""
    # In a short frame, every length has one byte.
    if frame[0] < 128 and frame[1] == _OUTPUT_TAG and frame[3] == _NAME_TAG:
        end = 5 + frame[4]
        if frame[end] == _VALUE_TAG:
            return frame[5:end], b"", end + 2
    tag, start = _body(frame)
    if tag != _OUTPUT_TAG:
        return None
    size, name_at = read_varint(frame, start + 1) if frame[start] == _NAME_TAG else (0, start)
    end = name_at + size
    value_tag_at = frame.index(_VALUE_TAG, end)
    return frame[name_at:end], frame[end:value_tag_at], read_varint(frame, value_tag_at + 1)[1]


def is_partial(frame: bytes) -> bool:
    """Returns whether the frame is an output of whose value more pieces follow."""
    found = output(frame)
    return found is not None and found[1].startswith(frames.PARTIAL)


def started(frame: bytes) -> tuple[str, bool]:
    """Returns the run's id, and whether the call has attached to a run that began earlier.

    The block's id comes first. The run's comes last, and is a UUID, whose length takes one byte.
    """
    if frame[0] < 128:
        size, block_at = frame[4], 5
    else:
        size, block_at = read_varint(frame, _body(frame)[1] + 1)
    end = block_at + size
    is_attached = frame[end] == _ATTACHED_TAG
    return frame[end + (4 if is_attached else 2) :].decode(), is_attached


def plain_done(frame: bytes) -> tuple[float, int] | None:
    """Returns the seconds and the count of outputs if this is a quick run's done frame that says
    nothing else, and otherwise None."""
    if len(frame) != len(_SHORT_DONE) or not frame.startswith(_SHORT_DONE_HEAD):
        return None
    low, middle, high, _, count = frame[-5:]
    return (high << 14 | (middle & 127) << 7 | low & 127) / 1e9, count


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


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """Returns the number that begins at this position, and the position after it.

    Raises IndexError if the data ends first, or if the number has more than protobuf's ten bytes.
    """
    value = shift = 0
    while (byte := data[position]) > 127:
        value, shift, position = value | (byte & 127) << shift, shift + 7, position + 1
        if shift == 70:
            raise IndexError
    return value | byte << shift, position + 1
