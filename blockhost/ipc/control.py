"""The messages between the front and the zygote.

They have one fixed size, because descriptors travel with them and must stay with their message.
"""

import enum
import struct
from collections.abc import Iterator
from typing import NamedTuple

_LAYOUT = struct.Struct("<BIi")
CONTROL_BYTES = _LAYOUT.size


class Action(enum.IntEnum):
    # From the front.
    FORK_WORKER = 1
    """Comes with the descriptors of `WorkerFds`."""
    FORK_DISCOVERY = 2
    """Comes with the descriptor of a socket."""
    KILL = 3
    # From the zygote.
    FORKED = 4
    EXITED = 5


class Control(NamedTuple):
    action: int
    child: int
    """The number that the front gave the child when it asked for the fork."""
    value: int = 0
    """The process id for FORKED, and the exit status for EXITED."""

    def pack(self) -> bytes:
        return _LAYOUT.pack(*self)


def unpack_controls(data: bytes) -> Iterator[Control]:
    return map(Control._make, _LAYOUT.iter_unpack(data))


class WorkerFds(NamedTuple):
    """A worker's ends of what it shares with the front, in the order in which they are passed."""

    output: int
    """Becomes standard output and standard error."""
    commands: int
    events: int
    single_tickets: int
    batch_tickets: int
    pulse: int
    board: int
