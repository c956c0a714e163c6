"""Tickets: the proof that a run has or has not begun.

A ticket is a number that names one attempt to hand a run to a worker. The front writes it to a
pipe for each run that it sends, and the worker must read it before it begins that run. The front
keeps a read end of the pipe too. A ticket that it can take back belongs to a run that has not
begun and never will, whether the worker is dead or merely stuck. The kernel hands each ticket to
one reader only, so no block can run twice.
"""

import contextlib
import os
import struct
from typing import Final

TICKET: Final = struct.Struct("<Q")
_unpack, _TICKET_BYTES = TICKET.unpack, TICKET.size

# A ticket ends in the number of its block, so that code which outlives its run still has an owner.
BLOCK_BITS: Final = 20
BLOCK_MASK: Final = (1 << BLOCK_BITS) - 1

# Tickets leave a pipe in order. Each lane has a pipe of its own, so that a worker can begin a
# single run ahead of the batch items that it received earlier.
SINGLE_LANE: Final = 0
BATCH_LANE: Final = 1

# This many tickets fit in a pipe on any system, so that writing one cannot fail.
MAX_RUNS_IN_A_WORKER: Final = 2000


class TicketIssuer:
    """The front's side of one lane. It uses both ends of the pipe."""

    def __init__(self, reader: int, writer: int) -> None:
        os.set_blocking(reader, False)
        self.reader, self._writer = reader, writer
        self._unwritten: list[int] = []

    def issue(self, ticket: int) -> None:
        self._unwritten.append(ticket)

    def flush(self) -> None:
        """Writes the tickets out. Call this before the worker can read their runs."""
        if self._unwritten:
            os.write(self._writer, b"".join(map(TICKET.pack, self._unwritten)))
            self._unwritten.clear()

    def take_back(self) -> list[int]:
        """Returns the tickets that the worker has not claimed, and now never can."""
        self.flush()
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.reader, MAX_RUNS_IN_A_WORKER * TICKET.size)
            return [ticket for (ticket,) in TICKET.iter_unpack(data)]
        return []


class TicketClaimer:
    """A worker's side of one lane."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._held = 0

    def claim(self, ticket: int) -> bool:
        """Returns whether the run may begin. Claim tickets in the order of their messages."""
        try:
            held = self._held or _unpack(os.read(self._fd, _TICKET_BYTES))[0]
        except BlockingIOError:
            return False
        # The ticket of a later run means that the front took this one back.
        self._held = 0 if held == ticket else held
        return not self._held
