"""Decides which worker gets which run, and prepares workers for the runs that have to wait."""

from collections.abc import Callable

from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.supervisor.scheduling.commands import Commands, Load, Start
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.queues import Queues, head
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, Import, RunState, WorkerState
from blockhost.supervisor.scheduling.table import Event, Occupancy

_RESERVATION_SECONDS = 1.0


class Placement:
    def __init__(
        self, settings: PoolSettings, fleet: Fleet, clock: Callable[[], float], commands: Commands
    ) -> None:
        self.waiting = Queues()
        self.stalling: set[BlockState] = set()
        """The blocks that are stalling a worker right now. Their other runs would do the same."""
        self._settings = settings
        self._fleet = fleet
        self._clock = clock
        self._commands = commands
        self._reserved: WorkerState | None = None
        self._reserved_at = 0.0
        # A pool that may grow keeps one worker for shared runs, so that quick runs stay quick.
        self._kept = int(not settings.all_exclusive and settings.max_workers > settings.workers)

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
        return [worker for worker in self._fleet.workers if worker.is_open][
            self._kept * exclusive :
        ]

    # Choosing a worker.

    def _place(self, run: RunState) -> bool:
        choose = self._take_idle_worker if self._is_exclusive(run) else self._least_busy_worker
        worker = choose(run.block)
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
            self._import_on_idle_workers(block, False, 1, in_thread=False)
        return best

    # Preparing workers.

    def _provide(self) -> None:
        """Gets workers ready for the waiting runs, by an import or by growing the pool."""
        needs: dict[tuple[BlockState, bool], int] = {}
        for (block, _), queue in self.waiting.items():
            exclusive = self._is_exclusive(head(queue))
            before = needs.get((block, exclusive), 0)
            needs[block, exclusive] = before + len(queue) if exclusive else 1
        unmet = {need: self._import_on_idle_workers(*need, count) for need, count in needs.items()}
        only_exclusive = all(exclusive for _, exclusive in needs)
        wanted = sum(unmet.values())
        if wanted and only_exclusive and not self._candidates(exclusive=False):
            wanted += self._kept
        self._fleet.grow(wanted)
        if self._fleet.is_full:
            for (block, exclusive), count in unmet.items():
                if count and not exclusive:
                    self._import_on_busy_worker(block)
                elif count and only_exclusive:  # Otherwise shared runs need that worker too.
                    self._reserve()

    def _import_on_idle_workers(
        self, block: BlockState, exclusive: bool, count: int, *, in_thread: bool | None = None
    ) -> int:
        """Has `count` workers importing the block if it can, and returns how many are missing.

        An import goes to an idle worker because a slow one holds up nobody there.
        """
        if in_thread is None:
            in_thread = self._fleet.maximum == 1 and not self._settings.all_exclusive
        count -= sum(1 for w in self._fleet.workers if w.importing and w.importing.block is block)
        for worker in self._candidates(exclusive) if count > 0 else ():
            if count and worker.is_idle and block not in worker.blocks:
                self._import(worker, block, in_thread)
                count -= 1
        return max(count, 0)

    def _import_on_busy_worker(self, block: BlockState) -> None:
        able = [w for w in self._candidates(False) if not w.importing and block not in w.blocks]
        if able:
            self._import(min(able, key=_run_count), block, in_thread=True)

    def _import(self, worker: WorkerState, block: BlockState, in_thread: bool) -> None:
        worker.last_used = self._clock()
        worker.importing = Import(block, worker.last_used)
        if not in_thread:
            worker.apply(Event.IMPORT)
        self._commands.append(Load(worker, block, in_thread))

    def _reserve(self) -> None:
        """Stops giving runs to the least busy worker, so that an exclusive run gets its turn."""
        taken = (Occupancy.EXCLUSIVE, Occupancy.RESERVED)
        able = [worker for worker in self._candidates(exclusive=True) if not worker.importing]
        if able and not any(worker.occupancy in taken for worker in self._fleet.workers):
            self._reserved, self._reserved_at = min(able, key=_run_count), self._clock()
            self._reserved.apply(Event.RESERVE)

    def _keeps_reservation(self, worker: WorkerState) -> bool:
        exclusive = [self._is_exclusive(head(queue)) for queue in self.waiting.values()]
        # Its runs may never end, so the shared runs that wait for it get a turn now and then.
        patient = all(exclusive) or self._clock() - self._reserved_at < _RESERVATION_SECONDS
        return bool(worker.runs) and any(exclusive) and patient


def _run_count(worker: WorkerState) -> int:
    return len(worker.runs)
