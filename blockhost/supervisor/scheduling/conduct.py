"""Decides, from how a block's runs have behaved, whether they are kept from their neighbours.

No verdict lasts. A block that has been made exclusive shares workers again once it has behaved
for a while, and has to behave for longer each time that it relapses.
"""

import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, field

from blockhost.supervisor.scheduling.commands import Commands, Log
from blockhost.supervisor.scheduling.states import BlockState

_STALLS_TO_BE_EXCLUSIVE = 2
_CLEAN_RUNS_TO_RETURN = 5
# A stall is forgotten after this long, if this many clean runs have followed it too.
_STALL_MEMORY_SECONDS, _CLEAN_RUNS_TO_FORGET = 60.0, 20
# A fault that comes later than this after the last one is no relapse.
_RELAPSE_SECONDS = 3600.0
_ADVICE = "Move blocking calls to asyncio.to_thread, or write run with a plain def."
_THREAD_ADVICE = (
    "Its threads kept the interpreter's lock. Run fewer at once with @limits(concurrency=...), "
    "or set exclusive = True."
)


class _Term(NamedTuple):
    """How long a block must be free of faults before it returns, by its number of relapses."""

    seconds: tuple[float, ...]

    def after(self, relapses: int) -> float:
        return self.seconds[min(relapses, len(self.seconds) - 1)]


# A stall only delays the neighbours, while a worker's death loses their runs.
_AFTER_STALLS = _Term((0, 2, 4, 8, 16, 30))
_AFTER_DEATH = _Term((10, 40, 160, 600))
# A kill from outside most likely met an innocent block, and will meet a busy one again.
_AFTER_OUTSIDE_KILL = _Term((10,))


class _Record(Struct):
    stalls: int = 0
    clean_runs: int = 0
    """Since the last fault."""
    last_fault: float = float("-inf")
    convictions: Counter[_Term] = field(default_factory=Counter)
    """How often it has been exclusive for each kind of fault, with no long pause in between."""
    serving: set[_Term] = field(default_factory=set)
    """The kinds of fault that it has had since it last shared workers."""
    term: float = 0.0


class Conduct:
    def __init__(self, clock: Callable[[], float], commands: Commands) -> None:
        self.records: dict[BlockState, _Record] = {}
        """Only for blocks that have had a fault."""
        self._clock = clock
        self._commands = commands

    def note_stall(self, block: BlockState, seconds: float, counts: bool, in_thread: bool) -> None:
        """One of the block's runs has held its event loop for this long, and may still be.

        A stall that does not count only gets the advice into the log.
        """
        if block.always_exclusive:
            return
        said = f"blocked its worker's event loop for at least {seconds:.2g} s"
        advice = _THREAD_ADVICE if in_thread else _ADVICE
        if block not in self.records:
            self._log(logging.WARNING, f'block "{block.name}" {said}. {advice}')
        record = self._note_fault(block)
        record.stalls += counts
        if record.stalls >= _STALLS_TO_BE_EXCLUSIVE:
            self._convict(block, _AFTER_STALLS, f"has again {said}", f" {advice}")

    def note_lost_worker(self, block: BlockState, reason: str, from_outside: bool = False) -> None:
        """The block has cost a worker. `reason` can follow its name in a sentence."""
        if not block.always_exclusive:
            self._note_fault(block)
            self._convict(block, _AFTER_OUTSIDE_KILL if from_outside else _AFTER_DEATH, reason, "")

    def note_clean_run(self, block: BlockState) -> None:
        if record := self.records.get(block):
            record.clean_runs += 1
            self._review(block, record)

    def review(self) -> None:
        """Lets the blocks return whose time is up."""
        for block, record in list(self.records.items()):
            self._review(block, record)

    def _note_fault(self, block: BlockState) -> _Record:
        record = self.records.setdefault(block, _Record())
        record.clean_runs, record.last_fault = 0, self._clock()
        return record

    def _convict(self, block: BlockState, term: _Term, reason: str, advice: str) -> None:
        record = self.records[block]
        if not block.exclusive:
            block.exclusive, record.term, record.serving = True, 0.0, set()
            message = f'block "{block.name}" {reason}, so its runs are exclusive until that stops.'
            self._log(logging.WARNING, message + advice)
        record.convictions[term] += term not in record.serving
        record.serving.add(term)
        record.term = max(record.term, term.after(record.convictions[term] - 1))

    def _review(self, block: BlockState, record: _Record) -> None:
        quiet = self._clock() - record.last_fault
        if block.exclusive:
            if record.clean_runs >= _CLEAN_RUNS_TO_RETURN and quiet >= record.term:
                block.exclusive, record.stalls = False, 0
                self._log(logging.INFO, f'block "{block.name}" shares workers again')
        elif record.clean_runs >= _CLEAN_RUNS_TO_FORGET and quiet > _STALL_MEMORY_SECONDS:
            record.stalls = 0
            if not record.convictions or quiet > _RELAPSE_SECONDS:
                del self.records[block]

    def _log(self, level: int, message: str) -> None:
        self._commands.append(Log(level, message))
