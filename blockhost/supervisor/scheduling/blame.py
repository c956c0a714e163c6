"""Says whose fault a worker's death was, and words the failures of the runs that it took along."""

import signal
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

from blockhost.ipc.messages import EXIT_OUT_OF_MEMORY
from blockhost.ipc.pulse import Pulse
from blockhost.model.outcome import OUT_OF_MEMORY, ErrorCode, Failure, bounded
from blockhost.process.exits import describe_exit
from blockhost.supervisor.scheduling.settings import PoolSettings

_TAIL_BYTES = 4096
# Native runtimes abort instead of raising when the memory limit refuses them, and what they print
# is the only sign of why.
_ALLOCATION_FAILURES = ("memory allocation of", "bad_alloc", "MemoryError", "out of memory")
_USUALLY_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Fault(Enum):
    """Why a worker had to end. Each value can follow a block's name, or "the worker"."""

    CRASH = "was running when the worker died"
    OUT_OF_MEMORY = "ran out of memory"
    IGNORED_CANCEL = "did not stop within {0.kill_grace:g} s of a cancel"
    OUTLIVED_RUN = "held its worker after its run had ended"
    SLOW_IMPORT = "took over {0.import_timeout:g} s to import"
    SLOW_RESOURCE = "was held for over {0.import_timeout:g} s while it made a resource"
    SUSPENDED = "was stopped by a signal"

    def describe(self, settings: PoolSettings) -> str:
        return self.value.format(settings)


class Verdict(NamedTuple):
    culprit: int
    """The ticket of the run to blame, or 0."""
    fault: Fault
    from_outside: bool = False
    """A signal ended the worker which neither a crash nor a lack of memory explains."""


class Exit(NamedTuple):
    """What the driver found when a worker had died."""

    status: int
    """Its exit status, or minus the signal that ended it."""
    pulse: Pulse
    unclaimed: Sequence[int] = ()
    """The tickets of the runs that it had not claimed."""
    uncalled: Collection[int] = ()
    """The tickets of the runs whose block it had not called."""
    last_lines: Sequence[tuple[int, str]] = ()
    """The end of its standard error. Each line has the ticket of the run that wrote it, or 0."""
    memory_was_short: bool = False
    """The kernel may have killed a process for want of memory during the worker's life."""

    def tail(self, ticket: int = 0) -> str:
        """Returns the last lines, without those that other runs wrote."""
        lines = [text for owner, text in self.last_lines if owner in (0, ticket)]
        return bounded("\n".join(lines), _TAIL_BYTES)

    def describe(self, ticket: int = 0) -> str:
        tail = self.tail(ticket)
        return describe_exit(self.status) + (f". Its last output:\n{tail}" if tail else "")


def judge_crash(exit: Exit, suspect: int, settings: PoolSettings) -> Verdict:
    """Returns the verdict on a worker that the pool did not kill."""
    starved = settings.memory and any(sign in exit.tail() for sign in _ALLOCATION_FAILURES)
    if exit.status == EXIT_OUT_OF_MEMORY or starved:
        return Verdict(suspect, Fault.OUT_OF_MEMORY)
    # For a signal that probably came from outside, a guess is not good enough.
    if -exit.status in _USUALLY_FROM_OUTSIDE:
        for_memory = exit.status == -signal.SIGKILL and exit.memory_was_short
        return Verdict(exit.pulse.holder, Fault.CRASH, from_outside=not for_memory)
    return Verdict(suspect, Fault.CRASH)


def lost_run(
    ticket: int, exit: Exit, verdict: Verdict, culprit_name: str, settings: PoolSettings
) -> Failure:
    """Returns the failure of a run that was on the dead worker."""
    own_fault = verdict.culprit == ticket
    if own_fault and verdict.fault is Fault.OUT_OF_MEMORY:
        return Failure(ErrorCode.RESOURCE_LIMIT, OUT_OF_MEMORY)
    message = f"the worker {exit.describe(ticket)}"
    if verdict.fault is Fault.SLOW_RESOURCE:
        message = f"the worker {verdict.fault.describe(settings)}; --import-timeout sets that limit"
    elif verdict.culprit and not own_fault:
        fault = verdict.fault.describe(settings)
        message = f'this run shared a worker with block "{culprit_name}", which {fault}: {message}'
    transient = not own_fault or exit.status == -signal.SIGKILL
    return Failure(ErrorCode.WORKER_LOST, bounded(message), retryable=transient)


def lost_import(
    name: str, making: Sequence[str], exit: Exit, fault: Fault, settings: PoolSettings
) -> Failure:
    """Returns the failure of the runs that waited for an import which killed its worker.

    `making` holds the names of the resources that were being made.
    """
    cause = exit.describe() if fault is Fault.CRASH else fault.describe(settings)
    also = "".join(f' and made resource "{resource}"' for resource in making[:1])
    message = bounded(f'while it imported block "{name}"{also}, the worker {cause}')
    if fault is Fault.OUT_OF_MEMORY:
        return Failure(ErrorCode.RESOURCE_LIMIT, message)
    return Failure(ErrorCode.WORKER_LOST, message, retryable=True)
