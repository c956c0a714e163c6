"""The states of a worker, and every way in which they can change.

A worker's state has three parts. Its *phase* only ever moves forward. Its *occupancy* says who
may use it. Its *exit cause* says why it will end, and is unset until there is a reason. A worker
is given a run only while it is SERVING and SHARED.

This file knows nothing of runs, blocks or time. The rest of `scheduling` decides when an event
happens, and this table alone decides what follows from it.
"""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple


class Phase(Enum):
    STARTING = auto()
    SERVING = auto()
    DRAINING = auto()
    """It takes no new runs, and is ended when it has none left."""
    CLOSING = auto()
    """It is cleaning up its resources, for at most `--kill-grace`."""
    DYING = auto()
    """It has been killed or has lost its pipe, and its exit has not been reported yet."""


class Occupancy(Enum):
    SHARED = auto()
    IMPORTING = auto()
    """It is importing a block, and its event loop stands still meanwhile."""
    STALLED = auto()
    """Something is holding its event loop, or a cancelled run is slow to stop."""
    RESERVED = auto()
    """It is being emptied for an exclusive run."""
    EXCLUSIVE = auto()
    """It has one run, which must have no neighbours."""


class ExitCause(Enum):
    """Each value is a label of the metric `blockhost_worker_restarts_total`."""

    CRASHED = "crashed"
    KILLED = "killed"
    RETIRED = "retired"


class Event(Enum):
    READY = auto()
    IMPORT = auto()
    IMPORTED = auto()
    STALL = auto()
    RECOVER = auto()
    RESERVE = auto()
    UNRESERVE = auto()
    TAKE = auto()
    """An exclusive run is placed on it."""
    VACATE = auto()
    """That run has left it."""
    DAMAGE = auto()
    """It is due to be replaced, and serves on until another worker can take its place."""
    RETIRE = auto()
    DISMISS = auto()
    """It has drained, or the host is stopping."""
    CLOSED = auto()
    """It has no resource left or no time left to close one, and is ended in good order."""
    KILL = auto()
    CRASH = auto()


class State(NamedTuple):
    phase: Phase = Phase.STARTING
    occupancy: Occupancy = Occupancy.SHARED
    exit_cause: ExitCause | None = None


class Rule(NamedTuple):
    """In which phases and occupancy an event can happen, and the parts that it changes."""

    phases: Collection[Phase]
    occupancy: Occupancy | None
    """None allows any."""
    changes: tuple[Phase | Occupancy | ExitCause, ...]


_P, _O, _C = Phase, Occupancy, ExitCause
_SERVING = (_P.SERVING,)
_ALIVE = (_P.STARTING, _P.SERVING, _P.DRAINING, _P.CLOSING)
_ANY = tuple(Phase)

TABLE: dict[Event, Rule] = {
    Event.READY: Rule((_P.STARTING,), None, (_P.SERVING,)),
    Event.IMPORT: Rule(_SERVING, _O.SHARED, (_O.IMPORTING,)),
    Event.IMPORTED: Rule(_ANY, _O.IMPORTING, (_O.SHARED,)),
    Event.STALL: Rule(_SERVING, _O.SHARED, (_O.STALLED,)),
    Event.RECOVER: Rule(_ANY, _O.STALLED, (_O.SHARED,)),
    Event.RESERVE: Rule(_SERVING, _O.SHARED, (_O.RESERVED,)),
    Event.UNRESERVE: Rule(_ANY, _O.RESERVED, (_O.SHARED,)),
    Event.TAKE: Rule(_SERVING, _O.SHARED, (_O.EXCLUSIVE,)),
    Event.VACATE: Rule(_ANY, _O.EXCLUSIVE, (_O.SHARED,)),
    Event.DAMAGE: Rule(_SERVING, None, (_C.RETIRED,)),
    Event.RETIRE: Rule((_P.STARTING, _P.SERVING), None, (_P.DRAINING, _C.RETIRED)),
    Event.DISMISS: Rule((_P.DRAINING,), None, (_P.CLOSING,)),
    Event.CLOSED: Rule((_P.CLOSING,), None, (_P.DYING,)),
    Event.KILL: Rule(_ALIVE, None, (_P.DYING, _C.KILLED)),
    Event.CRASH: Rule(_ALIVE, None, (_P.DYING, _C.CRASHED)),
}


def after(state: State, event: Event) -> State | None:
    """Returns the state that follows the event, or None if the event cannot happen in `state`."""
    rule = TABLE[event]
    if state.phase not in rule.phases or rule.occupancy not in (None, state.occupancy):
        return None
    phase, occupancy, exit_cause = state
    for change in rule.changes:
        match change:
            case Phase():
                phase = change
            case Occupancy():
                occupancy = change
            case ExitCause():
                exit_cause = change
    return State(phase, occupancy, exit_cause)
