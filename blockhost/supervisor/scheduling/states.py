"""What a pool remembers about each block, run and worker."""

from typing import NamedTuple

import msgspec

from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.model.outcome import Failure
from blockhost.supervisor.scheduling.holds import Holds
from blockhost.supervisor.scheduling.table import Event, Occupancy, Phase, State, after

# Runs of a quick block follow each other into one worker until it has about this much work. Waking
# a second worker costs more than such a run: with this, a tiny run on a session costs about 15%
# less CPU at 32 at once (the benchmark's `tiny` row).
BUNCH_SECONDS = 0.002


class WorkerGroup:
    """The blocks that share one limit on their workers. It may be a single block."""

    def __init__(self, limit: int) -> None:
        self.limit = limit


class BlockState:
    def __init__(
        self,
        number: int,
        name: str,
        module: str,
        always_exclusive: bool,
        group: WorkerGroup | None = None,
    ) -> None:
        self.number = number
        self.name = name
        self.module = module
        self.group = group
        self.always_exclusive = always_exclusive
        """Its author or the operator has chosen that each run has a worker to itself."""
        self.exclusive = always_exclusive
        """Each run has a worker to itself, by that choice or for the block's conduct."""
        self.hold = 0.0
        """How long a run typically holds the event loop at a time, or 0 if that is negligible."""
        self.holds = Holds()
        self.run_seconds = BUNCH_SECONDS
        """A moving average of how long its runs take, in which none counts for much over this."""
        self.import_deaths = 0
        """How many workers in a row have died while they imported it."""
        self.import_problem = ""
        """Why its last import failed, or empty if that succeeded."""
        self.eager = False
        """It has an eager resource, so a worker that has imported it is always kept."""


class RunState(msgspec.Struct, eq=False, gc=False, kw_only=True):
    """The garbage collector cannot free a cycle through it. Its worker and its listener therefore
    let go of it when it ends."""

    block: BlockState
    lane: int
    ticket: int = 0
    """Changes each time that the run returns to the queue."""
    worker: "WorkerState | None" = None
    ended: bool = False
    stop_reason: Failure | None = None
    recalls_left: int = 5
    """How many more times it may be taken back from a living worker and sent to another."""
    lost_workers: int = 0
    """How many workers have died before they began it."""
    has_held: bool = False
    has_stalled: bool = False


class ImportInProgress(NamedTuple):
    block: BlockState
    since: float


class ResourceState(NamedTuple):
    name: str
    is_made: bool
    asker: BlockState | None = None
    """While it is being made, the block whose run asked for it first."""


class WorkerState:
    def __init__(self, now: float) -> None:
        self.born = self.last_used = now
        self.pid = 0
        self.runs: dict[int, RunState] = {}
        """By ticket. Some may not have begun."""
        self.blocks: set[BlockState] = set()
        """Those that it has imported."""
        self.groups: set[WorkerGroup] = set()
        """Those of which it has begun to import a block."""
        self.importing: ImportInProgress | None = None
        self.resources: dict[int, ResourceState] = {}
        """Those that have not ended, by the worker's own number for them."""
        self.recovering_for: set[BlockState] = set()
        """The blocks whose resources it has made since it was last seen to respond."""
        self.closing_since = 0.0
        self.first_stalls: dict[BlockState, int] = {}
        """Each block's first long stall here. A stall is named by the pulse's count of steps."""
        self.counted_stall = -1
        self.booked_until = 0.0
        """When its event loop should be free again, judged by the holds of the runs given to it."""
        self.last_booking = 0
        """The ticket of the last of those runs. Once that has left, the loop is free."""
        self.runs_at_leak: set[int] | None = None
        """The tickets of the runs that it had when it first reported a leak."""
        self.runs_given = self.runs_finished = 0
        self.last_given = 0
        """The ticket of the run that it was given last."""
        self._enter(State())

    def apply(self, event: Event) -> bool:
        """Changes the state by the table. Returns False if the event does not apply to it.

        A worker's messages may arrive after the pool has decided its fate, so an event that no
        longer applies is ordinary.
        """
        state = after(self._state, event)
        if state:
            self._enter(state)
        return state is not None

    def _enter(self, state: State) -> None:
        # The parts are plain attributes because each placement reads them. Only this sets them.
        self._state = state
        self.phase, self.occupancy, self.exit_cause = state
        self.is_open = self.phase is Phase.SERVING and self.occupancy is Occupancy.SHARED

    def can_take(self, block: BlockState) -> bool:
        return block in self.blocks and len(self.runs) < MAX_RUNS_IN_A_WORKER

    @property
    def is_idle(self) -> bool:
        return not self.runs and not self.importing

    @property
    def is_leaving(self) -> bool:
        return self.phase in (Phase.DRAINING, Phase.CLOSING, Phase.DYING)

    def is_preparing(self, block: BlockState) -> bool:
        """Returns whether it will take the block's runs once an import or a resource is done."""
        if self.importing:
            return self.importing.block is block
        return self.occupancy is Occupancy.STALLED and (
            block in self.recovering_for
            or any(resource.asker is block for resource in self.resources.values())
        )
