"""What a pool asks its driver to do. The driver carries commands out in order."""

from collections import deque

import msgspec

from blockhost.model.outcome import Failure
from blockhost.supervisor.scheduling.states import BlockState, RunState, WorkerState


class Command(msgspec.Struct, frozen=True):
    pass


Commands = deque[Command]


class Fork(Command, frozen=True):
    """Start a process for this worker. Answer with `ready`, `fork_failed` or `exited`."""

    worker: WorkerState


class Kill(Command, frozen=True):
    """Answer with `exited`."""

    worker: WorkerState


class Close(Command, frozen=True):
    """Have the worker clean up its resources. Answer with `resource_changed` for each."""

    worker: WorkerState


class Import(Command, frozen=True):
    """Have the worker import the block. Answer with `imported`."""

    worker: WorkerState
    block: BlockState


class Start(Command, frozen=True):
    """Issue the run's ticket and send the run. Answer with `finished`."""

    worker: WorkerState
    run: RunState


class Cancel(Command, frozen=True):
    """Withdraw the run on the board at once, and tell the worker to cancel it."""

    worker: WorkerState
    ticket: int


class Recall(Command, frozen=True):
    """Take back the tickets that the worker has not claimed. Answer with `recalled`."""

    worker: WorkerState


class End(Command, frozen=True):
    """Tell the run's owner how it ended. There is exactly one of these for each run."""

    run: RunState
    failure: Failure | None
    block_started: bool
    usage: bytes | None
    """An encoded `Usage`, or None if no worker could report one."""


class Log(Command, frozen=True):
    level: int
    message: str
