"""Encodes the proto's `Frame` by hand.

A worker may not import protobuf, since blocks pin their own version. Encoding here also lets
the front pass a value on without reading it. Each function returns a length-prefixed `Frame`;
the sender adds the tag of the repeated field that it goes into.

A frame before the final one must be as long as protobuf would make it, so empty fields are left
out. A session's client gives credit for that length, and a run would lose any byte beyond it.
`frame_reading` relies on the order of the fields.
"""

import functools
import struct
from collections.abc import Iterator

from blockhost.model.outcome import Failure, Usage

# Leaves a response, with its other frames, under a default client's limit of 4 MiB.
MAX_PIECE_BYTES = 3 * 1024 * 1024

_SMALL = [bytes([n]) for n in range(128)]
PARTIAL, REDACTED = b"\x18\x01", b"\x20\x01"
_INT64_MAX = 2**63 - 1
# A Usage begins with these bytes if its wall time is below this many nanoseconds.
_SHORT_USAGE, _SHORT_NANOS = b"\x0a\x04\x10", 1 << 21


def varint(n: int) -> bytes:
    if n < 128:
        return _SMALL[n]
    if n < 16384:
        return b"%c%c" % (n & 127 | 128, n >> 7)
    if n < 2097152:
        return b"%c%c%c" % (n & 127 | 128, n >> 7 & 127 | 128, n >> 14)
    return b"%c%b" % (n & 127 | 128, varint(n >> 7))


def field(number: int, data: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, varint(len(data)), data)


def _text(number: int, text: str) -> bytes:
    return field(number, text.encode()) if text else b""


def _number(number: int, value: int) -> bytes:
    if not value:
        return b""
    clamped = max(-_INT64_MAX, min(value, _INT64_MAX))
    return _SMALL[number << 3] + varint(clamped & (2**64 - 1))


def _seconds(number: int, seconds: float) -> bytes:
    """Encodes a Duration or a Timestamp, which are laid out alike."""
    whole = int(seconds)
    nanos = min(round((seconds - whole) * 1e9), 999_999_999)
    return field(number, _number(1, whole) + _number(2, nanos))


def _frame(kind: int, body: bytes) -> bytes:
    data = field(kind, body)
    return varint(len(data)) + data


HEARTBEAT = _frame(4, b"")


def started(run_id: str, block_id: str) -> bytes:
    run = run_id.encode()
    return _started_head(block_id, len(run)) + run


def attached(run_id: str, block_id: str) -> bytes:
    """Returns the started frame for a call that follows a run which an earlier call began."""
    return _frame(1, field(2, block_id.encode()) + _number(3, 1) + field(1, run_id.encode()))


@functools.lru_cache(maxsize=1024)
def _started_head(block_id: str, size: int) -> bytes:
    """Returns the frame up to the run's id, which goes last so that the rest can be reused."""
    return _frame(1, field(2, block_id.encode()) + field(1, bytes(size)))[:-size]


def output_head(name: str, size: int, partial: bool, redacted: bool) -> bytes:
    """Returns the part of an output frame that comes before its `size` bytes of JSON."""
    flags = PARTIAL * partial + REDACTED * redacted
    body = _text(1, name) + flags + b"\x12" + varint(size)
    data = b"\x12" + varint(len(body) + size) + body
    return varint(len(data) + size) + data


def pieces(value: bytes) -> Iterator[tuple[memoryview, bool]]:
    """Splits UTF-8 on character boundaries. The flag says that more follows."""
    view, start = memoryview(value), 0
    while len(value) - start > MAX_PIECE_BYTES:
        end = start + MAX_PIECE_BYTES
        while value[end] & 0xC0 == 0x80:
            end -= 1
        yield view[start:end], True
        start = end
    yield view[start:], False


def log(level: int, message: str, time: float) -> bytes:
    return _frame(3, _number(1, level) + _text(2, message) + _seconds(3, time))


def usage(used: Usage) -> bytes:
    """Encodes a `Usage` message, for `done` and `error`."""
    nanos, count = int(used.wall_time * 1e9), used.output_count
    if nanos < _SHORT_NANOS and count < 128:
        # A run this quick is where the cost of encoding shows. A varint may have leading zeros.
        low, middle = nanos & 127 | 128, nanos >> 7 & 127 | 128
        data = b"%b%c%c%c\x10%c" % (_SHORT_USAGE, low, middle, nanos >> 14, count)
    else:
        data = _seconds(1, used.wall_time) + _number(2, count)
    if used.credits:
        data += _number(3, used.credits)
    if used.tokens:
        data += b"".join(_number(number, count) for number, count in enumerate(used.tokens, 4))
    if used.provider_cost is not None:
        data += b"\x41" + struct.pack("<d", used.provider_cost)
    if used.provider_cost_type:
        data += field(9, used.provider_cost_type.encode())
    return data


def recounted(encoded_usage: bytes, output_count: int) -> bytes:
    """Returns the usage with another count of outputs. A field's last value is the one read."""
    return encoded_usage + b"\x10" + varint(output_count)


def short_wall_time(encoded_usage: bytes) -> float:
    """Returns the seconds in a result of `usage`, or about two milliseconds if they are more."""
    if encoded_usage[:3] != _SHORT_USAGE:
        return _SHORT_NANOS / 1e9
    return (encoded_usage[5] << 14 | (encoded_usage[4] & 127) << 7) / 1e9


def done(encoded_usage: bytes) -> bytes:
    size = len(encoded_usage)
    if size < 124:  # Each of the three lengths then has one byte.
        return b"%c\x32%c\x0a%c%b" % (size + 4, size + 2, size, encoded_usage)
    return _frame(6, field(1, encoded_usage))


def error(failure: Failure, block_started: bool, encoded_usage: bytes) -> bytes:
    parts = [
        _number(1, failure.code),
        field(2, failure.message.encode()),
        field(3, failure.exception_type.encode()),
        *(
            field(4, field(1, path.encode()) + field(2, message.encode()))
            for path, message in failure.violations
        ),
        _number(5, failure.retryable),
        _number(6, block_started),
        field(7, encoded_usage),
        b"" if failure.retry_after is None else _seconds(8, failure.retry_after),
    ]
    return _frame(5, b"".join(parts))
