"""Reads a worker's records as they come, or by the millisecond while they pour in."""

import asyncio
from collections.abc import Callable
from time import monotonic

from blockhost.ipc.records import RecordReader

# Once a worker sends this many records in a millisecond, the front stops watching its pipe and
# reads it once a millisecond. The worker then writes without waking anyone. Without this, a
# streamed value costs the host 32% more CPU (the benchmark's `stream` row).
_HOT_RECORDS, _HOT_SECONDS = 24, 0.001
# This many reads take more than a pipe holds. There is a bound because the writer may go on.
_CATCH_UP_READS = 32


class PacedReader:
    def __init__(
        self, fd: int, handle: Callable[[int, int, list[bytes]], None], on_end: Callable[[], None]
    ) -> None:
        """`on_end` is called once if the pipe closes, or holds something that is no record."""
        self._fd = fd
        self._reader = RecordReader(fd, handle)
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._window_ends, self._records = 0.0, 0
        self._resume: asyncio.TimerHandle | None = None
        self._closed = False
        self._loop.add_reader(fd, self._on_readable)

    def catch_up(self) -> None:
        """Reads all that has been written so far."""
        for _ in range(_CATCH_UP_READS):
            if not self._read():
                return

    def close(self) -> None:
        self._closed = True
        self._loop.remove_reader(self._fd)
        if self._resume:
            self._resume.cancel()

    def _on_readable(self) -> None:
        now = monotonic()
        if now > self._window_ends:
            self._window_ends, self._records = now + _HOT_SECONDS, 0
        if self._read() and self._records >= _HOT_RECORDS:
            self._loop.remove_reader(self._fd)
            self._resume = self._loop.call_later(_HOT_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._records = 0
        if self._read() and self._records >= _HOT_RECORDS:
            self._resume = self._loop.call_later(_HOT_SECONDS, self._look_again)
        elif not self._closed:
            self._loop.add_reader(self._fd, self._on_readable)

    def _read(self) -> bool:
        """Reads once, and returns whether there was anything to read."""
        if self._closed:
            return False
        try:
            self._records += self._reader.read()
        except BlockingIOError:
            return False
        except Exception as error:
            if not isinstance(error, EOFError):
                message = "a worker's pipe held something that is no record"
                self._loop.call_exception_handler({"message": message, "exception": error})
            self.close()
            self._on_end()
            return False
        return True
