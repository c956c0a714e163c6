"""Decides which worker gets which run, and keeps the runs that have to wait."""

from collections import Counter
from collections.abc import Callable

from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.supervisor.scheduling.access import Access
from blockhost.supervisor.scheduling.commands import Commands, Start
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.provision import Backlogs, Provision
from blockhost.supervisor.scheduling.queues import Queues, head
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BUNCH_SECONDS, BlockState, RunState, WorkerState
from blockhost.supervisor.scheduling.table import Event

# A worker takes a run that will hold its loop only if it is booked for less than this. It is one
# tick, so that a worker does not fall idle between two of them.
_BOOKING_SECONDS = 0.02
# A run that is quicker than this costs the front about as much as its worker, so the front needs
# as much CPU as they all do. Such runs go to half of the workers, which saves 5% of the CPU on
# two cores (the benchmark's `crowd` and `batch` rows).
_FRONT_SECONDS = 50e-6


class Placement:
    def __init__(
        self, settings: PoolSettings, fleet: Fleet, clock: Callable[[], float], commands: Commands
    ) -> None:
        self.waiting = Queues()
        self.stalling: set[BlockState] = set()
        """The blocks that are stalling several workers right now, as their next runs would too."""
        self._settings = settings
        self._fleet = fleet
        self._clock = clock
        self._commands = commands
        self._access = Access(settings, fleet)
        self._provision = Provision(settings, fleet, self._access, clock, commands)

    def add(self, run: RunState) -> None:
        waiting = self.waiting
        if (waiting and (run.block, run.lane) in waiting) or not self._place(run):
            waiting.append(run)
            self._provision.provide(self._backlogs())

    def dispatch(self) -> None:
        """Places as many waiting runs as the workers can take now."""
        if self._provision.reserved:
            self._provision.review_reservation(self._backlogs())
        for key, queue in list(self.waiting.items()):
            before = len(queue)
            while queue and self._place(head(queue)):
                queue.popitem(last=False)
            if len(queue) < before:
                self.waiting.pass_turn(key)
            else:
                # Start the import now. Otherwise later queues could take every idle worker and
                # starve this block.
                self._provision.import_on_idle_workers(key[0], self._is_exclusive(head(queue)), 1)
        if self.waiting:
            self._provision.provide(self._backlogs())

    def _backlogs(self) -> Backlogs:
        backlogs: Counter[tuple[BlockState, bool]] = Counter()
        for (block, _), queue in self.waiting.items():
            backlogs[block, self._is_exclusive(head(queue))] += len(queue)
        return backlogs

    def _is_exclusive(self, run: RunState) -> bool:
        # A run that two workers died before beginning may be what kills them.
        return run.block.exclusive or run.block in self.stalling or run.lost_workers > 1

    def _place(self, run: RunState) -> bool:
        block = run.block
        if self._is_exclusive(run):
            worker = self._take_idle_worker(block)
        elif block.hold:
            worker = self._book_worker(run)
        else:
            worker = self._least_busy_worker(block)
        if worker is None:
            return False
        run.worker = worker
        worker.runs[run.ticket] = run
        worker.runs_given += 1
        worker.last_given = run.ticket
        self._commands.append(Start(worker, run))
        return True

    def _take_idle_worker(self, block: BlockState) -> WorkerState | None:
        for worker in self._access.usable(block, exclusive=True):
            if worker.is_idle and block in worker.blocks:
                worker.apply(Event.TAKE)
                return worker
        return None

    def _book_worker(self, run: RunState) -> WorkerState | None:
        """Books time on the loop that will be free first, unless all are booked well ahead.

        Runs that hold the loop thus wait here and not in a worker, where they would delay every
        run behind them and could not move to a new worker.
        """
        now, block = self._clock(), run.block
        able = [
            worker
            for worker in self._access.usable(block, exclusive=False)
            if worker.can_take(block) and worker.booked_until - now < _BOOKING_SECONDS
        ]
        if not able:
            return None
        # Of equals, the oldest workers go first, so that extra ones fall idle.
        oldest = able[: self._settings.workers]
        worker = min(able, key=lambda w: (max(w.booked_until, now), w not in oldest, len(w.runs)))
        worker.booked_until = max(worker.booked_until, now) + block.hold
        worker.last_booking = run.ticket
        return worker

    def _least_busy_worker(self, block: BlockState) -> WorkerState | None:
        """Chooses among the oldest workers that have the block, so that extra ones fall idle.

        Nearly every run comes this way, so this applies the rule of `Access` without its lists.
        """
        best, least, seen, wanted = None, MAX_RUNS_IN_A_WORKER, 0, self._settings.workers
        if block.run_seconds < _FRONT_SECONDS:
            wanted = (wanted + 1) // 2
        for worker in self._fleet.workers:
            if worker.is_open and block in worker.blocks:
                if worker.groups and not block.group and not self._access.is_crowded:
                    continue
                count = len(worker.runs)
                if not count:
                    return worker
                if (count + 1) * block.run_seconds < BUNCH_SECONDS:
                    last = worker.runs.get(worker.last_given)
                    if last and last.block is block:
                        return worker
                if count < least:
                    best, least = worker, count
                seen += count < MAX_RUNS_IN_A_WORKER
                if seen == wanted:
                    return best
        # The block is in demand, and fewer workers have it than could share it.
        if best and not self._access.is_at_limit(block):
            self._provision.import_on_idle_workers(block, False, 1)
        return best
