"""What a pool remembers about each block, run and worker."""

from dataclasses import dataclass
from typing import NamedTuple

from blockhost.model.outcome import Failure
from blockhost.supervisor.scheduling.table import Event, Occupancy, Phase, State, after


@dataclass(eq=False, slots=True)
class BlockState:
    number: int
    name: str
    module: str
    exclusive: bool
    """Each run has a worker to itself: by choice, or because the block stalled or killed one."""
    import_deaths: int = 0
    """How many workers in a row have died while they imported it."""


class RunState:
    # Most runs never change some of these, and class attributes cost nothing to set up.
    ticket = 0
    """Changes each time that the run returns to the queue."""
    worker: "WorkerState | None" = None
    ended = False
    stop_reason: Failure | None = None
    lost_workers = 0
    """How many workers have died before they began it."""

    def __init__(self, block: BlockState, lane: int) -> None:
        self.block = block
        self.lane = lane


class Import(NamedTuple):
    block: BlockState
    since: float


class WorkerState:
    def __init__(self, now: float) -> None:
        self.born = self.last_used = now
        self.pid = 0
        self.runs: dict[int, RunState] = {}
        """By ticket. Some may not have begun."""
        self.blocks: set[BlockState] = set()
        """Those that it has imported."""
        self.importing: Import | None = None
        self.runs_given = self.runs_finished = 0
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

    @property
    def is_idle(self) -> bool:
        return not self.runs and not self.importing

    @property
    def is_leaving(self) -> bool:
        return self.phase in (Phase.DRAINING, Phase.DYING)
