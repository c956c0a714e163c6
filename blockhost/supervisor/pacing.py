"""Reads a worker's two pipes at a pace that the front can afford.

While the front is behind with what it has read, it reads no more. The pipes then fill, and the
worker waits.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Sized
from time import monotonic
from typing import Protocol

from blockhost.ipc.records import Group, RecordReader
from blockhost.supervisor.backlog import Backlog, Steps

log = logging.getLogger("blockhost.worker")

# Once a worker sends this many records in a millisecond, the front stops watching its pipe and
# reads it once a millisecond. The worker then writes without waking anyone. Without this, a
# streamed value costs the host 32% more CPU (the benchmark's `stream` row).
_HOT_RECORDS, _HOT_SECONDS = 24, 0.001
# With this many runs in a worker, a few records are enough, because more will follow. A caller
# who sends one run at a time is never kept waiting in this way. Without this, a run in a batch
# costs about half as much again (the `batch` row).
_MANY_RUNS, _HOT_RECORDS_OF_MANY_RUNS = 4, 2
# This many reads take more than a pipe holds. There is a bound because the writer may go on.
_CATCH_UP_READS = 32
_OUTPUT_BYTES, _LAST_OUTPUT_READS = 65536, 4
_CLOSING_SECONDS = 0.2


class Receiver(Protocol):
    @property
    def runs(self) -> Sized:
        """The runs that the worker has been given."""

    def on_records(self, groups: list[Group]) -> Steps: ...

    def on_raw_output(self, data: bytes) -> Steps:
        """Takes what was written to descriptors 1 and 2. Empty data means that it has ended."""

    def on_disconnect(self) -> None:
        """Is called once if the pipe of records closes."""


class PacedReader:
    def __init__(self, events: int, output: int, receiver: Receiver) -> None:
        self._events, self._output = events, output
        self._receiver = receiver
        self._reader = RecordReader(events)
        self._backlog = Backlog(self._unwatch, self._go_on)
        self._loop = asyncio.get_running_loop()
        self._window_ends, self._records = 0.0, 0
        self._next_look: asyncio.TimerHandle | None = None
        self._events_open = self._output_open = True
        self._caught_up_at = float("-inf")
        self._watch()

    def held_back_within(self, seconds: float) -> bool:
        """Returns whether the pipes were left unread at any time in the last `seconds`."""
        return self._backlog.is_behind or monotonic() - self._caught_up_at < seconds

    def read_remains(self, then: Callable[[], None] | None) -> None:
        """Handles what a dead worker left in its pipes, up to a bound: an orphan may still write.

        `then` is called afterwards. Without it, this returns only when the work is done or has
        taken too long.
        """
        self._catch_up()
        for _ in range(_LAST_OUTPUT_READS):
            self._read_output()
        self._stop_reading()
        self._backlog.tasks.append(self._receiver.on_raw_output(b""))
        if then:
            self._backlog.tasks.append(_call(then))
            self._backlog.work()
        else:
            self._backlog.work_for(_CLOSING_SECONDS)

    def _stop_reading(self) -> None:
        self._unwatch()
        self._events_open = self._output_open = False

    def close(self) -> None:
        self._stop_reading()
        self._backlog.close()

    def _watch(self) -> None:
        if self._events_open:
            self._loop.add_reader(self._events, self._on_events)
        if self._output_open:
            self._loop.add_reader(self._output, self._on_output)

    def _unwatch(self) -> None:
        if self._events_open:
            self._loop.remove_reader(self._events)
        if self._output_open:
            self._loop.remove_reader(self._output)
        if self._next_look:
            self._next_look.cancel()

    def _go_on(self) -> None:
        self._caught_up_at = monotonic()
        self._watch()
        self._on_output()  # Otherwise a flood of records could keep this pipe unread for ever.

    def _on_events(self) -> None:
        now = monotonic()
        if now > self._window_ends:
            self._window_ends, self._records = now + _HOT_SECONDS, 0
        if self._read_events() and self._is_hot():
            self._loop.remove_reader(self._events)
            self._next_look = self._loop.call_later(_HOT_SECONDS, self._look_again)
        self._backlog.work()

    def _look_again(self) -> None:
        self._records = 0
        if self._read_events() and self._is_hot():
            # In a flood, half as many looks save a further 7% (the `batch` and `stream` rows).
            seconds = _HOT_SECONDS * (2 if self._records >= _HOT_RECORDS else 1)
            self._next_look = self._loop.call_later(seconds, self._look_again)
        elif self._events_open:
            self._loop.add_reader(self._events, self._on_events)
        self._backlog.work()

    def _is_hot(self) -> bool:
        has_many = len(self._receiver.runs) >= _MANY_RUNS
        return self._records >= (_HOT_RECORDS_OF_MANY_RUNS if has_many else _HOT_RECORDS)

    def _on_output(self) -> None:
        self._read_output()
        self._backlog.work()

    def _read_output(self) -> None:
        if not self._output_open:
            return
        try:
            data = os.read(self._output, _OUTPUT_BYTES)
        except BlockingIOError:
            return
        if data:
            self._catch_up()  # The message that names a secret input may be in the other pipe.
            self._backlog.tasks.append(self._receiver.on_raw_output(data))
        else:
            self._output_open = False
            self._loop.remove_reader(self._output)

    def _catch_up(self) -> None:
        for _ in range(_CATCH_UP_READS):
            if not self._read_events():
                return

    def _read_events(self) -> bool:
        """Reads once, and returns whether there was anything to read."""
        if not self._events_open:
            return False
        try:
            groups = self._reader.read()
        except BlockingIOError:
            return False
        except Exception as error:
            if not isinstance(error, EOFError):
                log.exception("could not read a worker's pipe")
            self._events_open = False
            self._loop.remove_reader(self._events)
            self._backlog.tasks.append(_call(self._receiver.on_disconnect))
            return False
        for _, _, payloads in groups[:_HOT_RECORDS]:
            self._records += len(payloads)
        self._backlog.tasks.append(self._receiver.on_records(groups))
        return True


def _call(action: Callable[[], None]) -> Steps:
    action()
    yield
