"""Decides which worker gets which run, and prepares workers for the runs that have to wait."""

from collections.abc import Callable

from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.supervisor.scheduling.commands import Commands, Import, Start
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.queues import Queues, head
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import (
    BlockState,
    ImportInProgress,
    RunState,
    WorkerState,
)
from blockhost.supervisor.scheduling.table import Event, Occupancy

_RESERVATION_SECONDS = 1.0
# A worker takes a run that will hold its loop only if it is booked for less than this. It is one
# tick, so that a worker does not fall idle between two of them.
_BOOKING_SECONDS = 0.02
# The pool grows by one worker for each stretch of this length that waiting runs will hold a loop.
_BACKLOG_SECONDS = 0.1
# An import that takes longer than this must not keep the blocks of its worker from being served.
_SLOW_IMPORT_SECONDS = 0.25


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
        self._reserved: WorkerState | None = None
        self._reserved_at = 0.0
        self._may_keep = not settings.all_exclusive and settings.max_workers > settings.workers

    @property
    def _kept(self) -> int:
        """A pool that may grow keeps one worker for shared runs, so that quick runs stay quick."""
        return int(self._may_keep and self._fleet.maximum > 1)

    def add(self, run: RunState) -> None:
        if (run.block, run.lane) in self.waiting or not self._place(run):
            self.waiting.append(run)
            self._provide()

    def dispatch(self) -> None:
        """Places as many waiting runs as the workers can take now."""
        if self._reserved and not self._keeps_reservation(self._reserved):
            self._reserved.apply(Event.UNRESERVE)
            self._reserved = None
        for key, queue in list(self.waiting.items()):
            before = len(queue)
            while queue and self._place(head(queue)):
                queue.popitem(last=False)
            if len(queue) < before:
                self.waiting.pass_turn(key)
            else:
                # Start the import now. Otherwise later queues could take every idle worker and
                # starve this block.
                self._import_on_idle_workers(key[0], self._is_exclusive(head(queue)), 1)
        if self.waiting:
            self._provide()

    def _is_exclusive(self, run: RunState) -> bool:
        # A run that two workers died before beginning may be what kills them.
        return run.block.exclusive or run.block in self.stalling or run.lost_workers > 1

    def _candidates(self, exclusive: bool) -> list[WorkerState]:
        """Returns the open workers that a run of this kind may use."""
        workers = [worker for worker in self._fleet.workers if worker.is_open]
        return workers[self._kept :] if exclusive else workers

    # Choosing a worker.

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
        self._commands.append(Start(worker, run))
        return True

    def _take_idle_worker(self, block: BlockState) -> WorkerState | None:
        for worker in self._candidates(exclusive=True):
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
            for worker in self._candidates(exclusive=False)
            if _can_take(worker, block) and worker.booked_until - now < _BOOKING_SECONDS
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
        """Chooses among the oldest workers that have the block, so that extra ones fall idle."""
        best, least, seen = None, MAX_RUNS_IN_A_WORKER, 0
        for worker in self._fleet.workers:
            if worker.is_open and block in worker.blocks:
                count = len(worker.runs)
                if not count:
                    return worker
                if count < least:
                    best, least = worker, count
                seen += count < MAX_RUNS_IN_A_WORKER
                if seen == self._settings.workers:
                    return best
        if best:  # The block is in demand, and fewer workers have it than could share it.
            self._import_on_idle_workers(block, False, 1)
        return best

    # Preparing workers.

    def _provide(self) -> None:
        """Gets workers ready for the waiting runs, by an import or by growing the pool."""
        backlogs: dict[tuple[BlockState, bool], int] = {}
        for (block, _), queue in self.waiting.items():
            need = (block, self._is_exclusive(head(queue)))
            backlogs[need] = backlogs.get(need, 0) + len(queue)
        unmet = {
            need: self._import_on_idle_workers(*need, self._workers_for(*need, runs))
            for need, runs in backlogs.items()
        }
        only_exclusive = all(exclusive for _, exclusive in backlogs)
        wanted = sum(unmet.values())
        if wanted and only_exclusive and not self._candidates(exclusive=False):
            wanted += self._kept
        self._fleet.grow(wanted)
        if self._fleet.is_full:
            for (block, exclusive), count in unmet.items():
                if count and not exclusive:
                    self._provide_in_full_pool(block)
                elif count and only_exclusive:  # Otherwise shared runs need that worker too.
                    self._reserve()

    def _workers_for(self, block: BlockState, exclusive: bool, runs: int) -> int:
        """Returns how many more workers should have the block, for this many waiting runs."""
        if exclusive:
            return runs
        if not block.hold:
            return 1
        # More imports at once than there are CPUs would only slow the front and each other down.
        for_backlog = min(int(runs * block.hold / _BACKLOG_SECONDS), self._settings.workers)
        return max(for_backlog, not self._is_served(block))

    def _is_served(self, block: BlockState) -> bool:
        return any(_can_take(worker, block) for worker in self._candidates(exclusive=False))

    def _import_on_idle_workers(self, block: BlockState, exclusive: bool, count: int) -> int:
        """Has `count` workers importing the block if it can, and returns how many are missing.

        An import goes to an idle worker because a slow one holds up nobody there.
        """
        count -= sum(1 for w in self._fleet.workers if w.importing and w.importing.block is block)
        for worker in self._candidates(exclusive) if count > 0 else ():
            if count and worker.is_idle and block not in worker.blocks:
                self._import(worker, block)
                count -= 1
        return max(count, 0)

    def _provide_in_full_pool(self, block: BlockState) -> None:
        if self._is_served(block):
            return
        if able := [w for w in self._candidates(exclusive=False) if block not in w.blocks]:
            # That worker's runs wait for the import. Importing in a thread would spare them, but
            # would tie the module's objects to the wrong thread for good.
            self._import(min(able, key=_run_count), block)
            return
        slow = self._clock() - _SLOW_IMPORT_SECONDS
        importing = [w for w in self._fleet.workers if w.importing and w.importing.since < slow]
        if any(block in worker.blocks for worker in importing):
            self._fleet.grow(1, beyond_maximum=1)

    def _import(self, worker: WorkerState, block: BlockState) -> None:
        worker.last_used = self._clock()
        worker.importing = ImportInProgress(block, worker.last_used)
        worker.apply(Event.IMPORT)
        self._commands.append(Import(worker, block))

    def _reserve(self) -> None:
        """Stops giving runs to the least busy worker, so that an exclusive run gets its turn."""
        taken = (Occupancy.EXCLUSIVE, Occupancy.RESERVED)
        able = self._candidates(exclusive=True)
        if able and not any(worker.occupancy in taken for worker in self._fleet.workers):
            self._reserved, self._reserved_at = min(able, key=_run_count), self._clock()
            self._reserved.apply(Event.RESERVE)

    def _keeps_reservation(self, worker: WorkerState) -> bool:
        exclusive = [self._is_exclusive(head(queue)) for queue in self.waiting.values()]
        # Its runs may never end, so the shared runs that wait for it get a turn now and then.
        patient = all(exclusive) or self._clock() - self._reserved_at < _RESERVATION_SECONDS
        return bool(worker.runs) and any(exclusive) and patient


def _can_take(worker: WorkerState, block: BlockState) -> bool:
    return block in worker.blocks and len(worker.runs) < MAX_RUNS_IN_A_WORKER


def _run_count(worker: WorkerState) -> int:
    return len(worker.runs)
