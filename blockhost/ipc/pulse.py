"""The pulse: a page of shared memory in which a worker notes what it is doing.

A worker that is stuck or dead can send no message, but the front can still read this page.
"""

import enum
import mmap
from typing import Final, NamedTuple


class Making(enum.IntEnum):
    """Where the factories of unfinished resources are at work."""

    ON_THE_LOOP = 1
    IN_A_THREAD = 2
    """A thread can hold the GIL, and so halt the loop in the middle of any run's code."""


class Pulse(NamedTuple):
    """A reading of the page."""

    holder: int = 0
    """The ticket of the run whose code is on the event loop, or 0."""
    steps: int = 0
    """How many callbacks the event loop has begun."""
    handled: int = 0
    """How many messages from the front the worker has acted on."""
    housekeeping: int = 0
    """Goes up at each import and garbage collection, and is odd during a collection."""
    thread_holder: int = 0
    """The ticket of the run that last began work which is still going on in a thread, or 0."""
    reads: int = 0
    """How often the worker has read from its pipe, which shows progress within a long message."""
    host_work: int = 0
    """Not 0 while blockhost's own code is at work, as when it parses or encodes a value."""
    making: int = 0
    """A member of `Making` while a resource is being made, and otherwise 0."""


# Where each field of a Pulse lies in the page.
HOLDER, STEPS, HANDLED, HOUSEKEEPING, THREAD_HOLDER, READS, HOST_WORK, MAKING = range(
    len(Pulse._fields)
)
PULSE_BYTES: Final = 8 * len(Pulse._fields)


def open_pulse(fd: int) -> memoryview:
    return memoryview(mmap.mmap(fd, PULSE_BYTES)).cast("Q")
