"""The board: shared memory that says, for each run in a worker, whether it may start and has.

A cancel travels through a pipe, and a busy worker may not read it for seconds. So the front also
withdraws the run on the board, and the worker looks there just before it calls the block. No
block therefore starts after its run was cancelled.

Each run has a *place* of two numbers. The front writes the first: the run's ticket while it is
wanted, and otherwise 0. The worker writes the second: the time at which it called the block, or
minus the time at which it claimed the ticket if it has come no further, or -1 while the run waits
for a thread.

The worker writes its number before it reads the front's. So if the front has withdrawn a run, and
a moment later still sees no call, there will never be one.
"""

import math
import mmap
from time import monotonic_ns
from typing import Final

from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.process.descriptors import unmap

BOARD_BYTES: Final = 16 * MAX_RUNS_IN_A_WORKER
_WAITING: Final = -1


class Board:
    def __init__(self, fd: int) -> None:
        self._cells = memoryview(mmap.mmap(fd, BOARD_BYTES)).cast("q")

    def close(self) -> None:
        unmap(self._cells)

    # For the front. A place is an even number below twice MAX_RUNS_IN_A_WORKER.

    def post(self, place: int, ticket: int) -> None:
        self._cells[place], self._cells[place + 1] = ticket, 0

    def withdraw(self, place: int) -> None:
        self._cells[place] = 0

    def began_at(self, place: int) -> float | None:
        """Returns when the worker took the run up, by `time.monotonic`, or None if it has not.

        That time is infinitely far ahead for a claimed run that waits for a thread.
        """
        cell = self._cells[place + 1]
        return math.inf if cell == _WAITING else abs(cell) / 1e9 or None

    def called_at(self, place: int) -> float | None:
        """Returns when the worker called the block, or None if it has not."""
        return max(self._cells[place + 1], 0) / 1e9 or None

    # For the worker, once it holds the run's ticket. A result says whether the run is still wanted.

    def note_wait(self, place: int) -> None:
        self._cells[place + 1] = _WAITING

    def is_wanted(self, place: int, ticket: int) -> bool:
        return self._cells[place] == ticket

    def note_claim(self, place: int, ticket: int) -> bool:
        self._cells[place + 1] = -monotonic_ns()
        return self._cells[place] == ticket

    def note_call(self, place: int, ticket: int) -> bool:
        cells = self._cells
        cells[place + 1] = now = monotonic_ns()
        if cells[place] == ticket:
            return True
        cells[place + 1] = -now
        return False
