"""Makes the pipes and the shared memory that join the front to a new worker."""

import os
from contextlib import ExitStack
from typing import NamedTuple

from blockhost.ipc.board import BOARD_BYTES, Board
from blockhost.ipc.control import WorkerFds
from blockhost.ipc.pulse import PULSE_BYTES, open_pulse
from blockhost.ipc.tickets import TicketIssuer
from blockhost.process import descriptors


class FrontEnds(NamedTuple):
    """The front's side of what `WorkerFds` holds for the worker."""

    output: int
    commands: int
    events: int
    lanes: list[TicketIssuer]
    pulse: memoryview
    board: Board


def open_ends(ours: ExitStack, theirs: ExitStack) -> tuple[FrontEnds, WorkerFds]:
    """Returns the ends of both sides. Each stack will close those of its side."""

    def pipe(reads: ExitStack, writes: ExitStack) -> tuple[int, int]:
        reader, writer = os.pipe()
        reads.callback(os.close, reader)
        writes.callback(os.close, writer)
        return reader, writer

    our_output, output = pipe(ours, theirs)
    our_events, events = pipe(ours, theirs)
    commands, our_commands = pipe(theirs, ours)
    lanes = single, batch = [TicketIssuer(*pipe(ours, ours)) for _ in range(2)]
    pulse = descriptors.shared_file(PULSE_BYTES)
    theirs.callback(os.close, pulse)
    our_pulse = open_pulse(pulse)
    ours.callback(descriptors.unmap, our_pulse)
    board = descriptors.shared_file(BOARD_BYTES)
    theirs.callback(os.close, board)
    our_board = Board(board)
    ours.callback(our_board.close)
    os.set_blocking(our_output, False)
    descriptors.widen_pipe(our_commands)
    descriptors.widen_pipe(our_events)
    return (
        FrontEnds(our_output, our_commands, our_events, lanes, our_pulse, our_board),
        WorkerFds(output, commands, events, single.reader, batch.reader, pulse, board),
    )
