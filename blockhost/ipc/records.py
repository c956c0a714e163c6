"""Reads and writes records: a header of ticket, kind and size, followed by a payload."""

import mmap
import os
import struct
from collections.abc import Callable
from io import BufferedIOBase
from typing import Any, Final

from blockhost.ipc.messages import Message, decode, encode

HEADER: Final = struct.Struct("<QBI")
_READ_BYTES = 256 * 1024
# This is within every system's limit for `writev`.
_PARTS_IN_A_WRITE = 512
_pack, _HEADER_BYTES = HEADER.pack, HEADER.size

Group = tuple[int, int, list[bytes]]
"""The kind, the ticket and the payloads of consecutive records that have the first two in common.

A stream of small values is then passed on in a few calls instead of one for each value.
"""


class RecordReader:
    """Takes the whole records out of a non-blocking pipe."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        # Reading into one buffer saves allocating, and then shrinking, a large one each time.
        # Unlike a bytearray, a mapping takes memory only as far as it has been filled.
        self._buffer = memoryview(mmap.mmap(-1, _READ_BYTES, flags=mmap.MAP_PRIVATE))
        self._rest = b""
        self._header = (0, 0)
        self._chunks: list[bytes] = []
        self._missing = 0

    def read(self) -> list[Group]:
        """Reads once and returns the records that this completed. Raises BlockingIOError if
        there is nothing to read, and EOFError if there never will be."""
        if self._missing:
            return self._read_remainder()
        count = os.readv(self._fd, (self._buffer,))
        if not count:
            raise EOFError
        data = self._rest + self._buffer[:count]
        unpack = HEADER.unpack_from
        position, end = 0, len(data)
        group_kind = group_ticket = -1
        payloads: list[bytes] = []
        groups: list[Group] = []
        while (start := position + _HEADER_BYTES) <= end:
            ticket, kind, size = unpack(data, position)
            position = start + size
            if position > end:
                self._header, self._chunks = (kind, ticket), [data[start:]]
                self._missing = position - end
            elif ticket == group_ticket and kind == group_kind:
                payloads.append(data[start:position])
            else:
                group_kind, group_ticket, payloads = kind, ticket, [data[start:position]]
                groups.append((kind, ticket, payloads))
        self._rest = data[position:]
        return groups

    def _read_remainder(self) -> list[Group]:
        chunk = os.read(self._fd, min(self._missing, 4 * _READ_BYTES))
        if not chunk:
            raise EOFError
        self._chunks.append(chunk)
        self._missing -= len(chunk)
        if self._missing:
            return []
        payload, self._chunks = b"".join(self._chunks), []
        return [(*self._header, [payload])]


class RecordWriter:
    """Writes records without blocking. Those of one turn of the event loop leave in one write."""

    def __init__(self, fd: int, before_write: Callable[[], None]) -> None:
        import asyncio  # The blocking functions below are needed before anything else needs this.

        os.set_blocking(fd, False)
        self._fd = fd
        self._before_write = before_write
        self._loop = asyncio.get_running_loop()
        self._queue: list[bytes | memoryview] = []
        self._due = self._waiting = False

    def send(self, kind: int, ticket: int, payload: bytes | memoryview, hold: bool = False) -> None:
        """With `hold`, the record waits for `flush`, or for a record that does not wait."""
        if self._fd < 0:
            return
        self._queue += (_pack(ticket, kind, len(payload)), payload)
        if not (hold or self._due):
            self._due = True
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        self._due = False
        queue = self._queue
        try:
            while queue:
                self._before_write()
                parts = queue[:_PARTS_IN_A_WRITE]
                written, count = os.writev(self._fd, parts), len(parts)
                if written < sum(map(len, parts)):
                    count = 0
                    while written >= len(parts[count]):
                        written -= len(parts[count])
                        count += 1
                    queue[count] = memoryview(parts[count])[written:]
                del queue[:count]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            queue.clear()  # The worker is dead, as the zygote will report.
        self._wait_for_room(bool(queue))

    def _wait_for_room(self, wait: bool) -> None:
        if wait and not self._waiting:
            self._loop.add_writer(self._fd, self.flush)
        elif self._waiting and not wait:
            self._loop.remove_writer(self._fd)
        self._waiting = wait

    def close(self) -> None:
        """Drops what has not been written, and leaves the descriptor to its owner."""
        self._queue.clear()
        self._wait_for_room(False)
        self._fd = -1


def write_message(stream: BufferedIOBase, message: Message) -> None:
    """Sends a message that concerns no run on a blocking stream."""
    payload = encode(message)
    stream.write(HEADER.pack(0, message.kind, len(payload)) + payload)
    stream.flush()


def read_message(stream: BufferedIOBase) -> Any:
    """Waits for the next message on a blocking stream. Raises EOFError if the stream ends."""
    _, kind, size = HEADER.unpack(_read_exactly(stream, HEADER.size))
    return decode(kind, _read_exactly(stream, size))


def _read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data
