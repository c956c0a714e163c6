"""Everything that the front and a worker say to each other.

They share two pipes of records, two pipes of tickets and one page of memory. None of these is
descriptor 1 or 2, so whatever a block prints is only ever a log line. Both sides are the same
installation, so nothing here is versioned.

A record is a HEADER (job id, kind, payload size) and its payload.

A ticket is a job id. The front writes one for each job that it sends, and the worker must read
it before it begins that job. The front keeps a read end too: whichever ticket it can take back
belongs to a job that has not begun and never will, whether the worker is dead or merely stuck.
The kernel hands each ticket to one reader only, so no block can run twice.
"""

import mmap
import struct
from dataclasses import dataclass
from typing import Final, NamedTuple

from blockhost.model.catalog import Source
from blockhost.model.policy import Policy

HEADER: Final = struct.Struct("<QBI")
TICKET: Final = struct.Struct("<Q")

# From the front. Payloads are marshalled unless noted.
SETUP: Final = 1  # a pickled Setup
LOAD: Final = 2  # block number, module, class name, whether to import in a thread
RUN: Final = 3  # see Job.message
RUN_BATCHED: Final = 4  # the same, begun only when no single call waits
CANCEL: Final = 5  # nothing
CREDIT: Final = 6  # bytes of output that the client has taken

# From a worker.
OUTPUT: Final = 11  # a frame that completes a value, not marshalled
PIECE: Final = 12  # a frame that does not
DONE: Final = 13  # a Usage message, not marshalled
FAILED: Final = 14  # a pickled (Failure, block started, Usage message)
LOG: Final = 15  # level, text, whether cut, time, source, whether from a shared thread
SECRETS: Final = 16  # a run's secret inputs, to hide in text that has no owner
SPAN: Final = 17  # a span that the block made, as plain data
READY: Final = 18  # why the worker cannot serve, or ""
LOADED: Final = 19  # block number, why it failed or ""
RETIRE: Final = 20  # why the worker should be replaced once its runs have ended

# A run is paused while this much of its output has not been taken by the client.
CREDIT_BYTES: Final = 256 * 1024
# Of a longer log line, only this many characters are looked at.
MAX_LINE: Final = 64 * 1024
# The reason for RETIRE that also counts against the block.
RAN_OUT_OF_MEMORY: Final = "ran out of memory"
# The exit status of a worker that had no memory left to report with.
EXIT_OUT_OF_MEMORY: Final = 213

# A job id ends in its block's number, so that code which outlives its run still has an owner.
BLOCK_BITS: Final = 20
BLOCK_MASK: Final = (1 << BLOCK_BITS) - 1

# The shared page holds these counters. The worker writes them and the front reads them.
HOLDER: Final = 0  # the job whose code is running on the event loop, or 0
STEPS: Final = 1  # callbacks that the loop has begun
HANDLED: Final = 2  # records from the front that have been acted on
EXCUSES: Final = 3  # goes up at an import or a garbage collection; odd during the latter
THREAD_HOLDER: Final = 4  # the job that last began work which is still running in a thread
PULSE_BYTES: Final = 64


def open_pulse(fd: int) -> memoryview:
    return memoryview(mmap.mmap(fd, PULSE_BYTES)).cast("Q")


class WorkerFds(NamedTuple):
    """A worker's ends, in the order in which they are passed."""

    output: int
    commands: int
    events: int
    tickets: int
    batch_tickets: int
    pulse: int


@dataclass(frozen=True)
class Setup:
    roots: list[str]
    sources: dict[str, Source]
    policy: Policy
    memory: int | None
    log_level: int
    tracing: bool


# Between the front and the zygote: what, the child's token, a pid or an exit status.
CONTROL: Final = struct.Struct("<BIi")
FORK_WORKER: Final = 1
FORK_DISCOVERY: Final = 2
KILL: Final = 3
FORKED: Final = 4
EXITED: Final = 5
