"""A pool: the workers that serve one generation of the catalogue, and the runs given to them.

Each public method is an event. It updates the state and appends to `commands`. Whatever becomes
of its worker, every submitted run ends exactly once, through `_end`.
"""

import itertools
import logging
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence

from blockhost.ipc.frames import short_wall_time
from blockhost.ipc.messages import Damage, ResourceChanged, ResourceStage
from blockhost.ipc.tickets import BLOCK_BITS, BLOCK_MASK
from blockhost.model.outcome import ErrorCode, Failure, bounded
from blockhost.supervisor.scheduling.blame import Exit, Fault
from blockhost.supervisor.scheduling.budget import Budget
from blockhost.supervisor.scheduling.commands import Cancel, Commands, End, Kill, Log, Recall
from blockhost.supervisor.scheduling.conduct import Conduct
from blockhost.supervisor.scheduling.deaths import Deaths
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.placement import Placement
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, ResourceState, RunState, WorkerState
from blockhost.supervisor.scheduling.table import Event, ExitCause, Occupancy, Phase
from blockhost.supervisor.scheduling.watchdog import (
    LONG_STALL_SECONDS,
    STALL_SECONDS,
    Sample,
    Watchdog,
)

# A run is given up once this many workers have died before beginning it.
_MAX_LOST_WORKERS = 5
_RUNS_AVERAGED = 32
# A block's first stall in a worker may be its set-up, and counts only once it lasts this long.
_SET_UP_SECONDS = 2.0
_DAMAGE_TEXTS = {
    Damage.OUT_OF_MEMORY: Fault.OUT_OF_MEMORY.value,
    Damage.WORK_LEFT_RUNNING: "was cancelled after it had started a thread or a process",
    Damage.TASKS_CANCELLED: "was cancelled with tasks or timers that other runs may rely on",
    Damage.SETTING_CHANGED: "changed a setting of the whole process for good",
    Damage.DESCRIPTORS_LEAKED: "leaves files or sockets open after its runs. Close them",
    Damage.THREADS_LEAKED: "leaves threads running after its runs. Join them, or share a pool",
    Damage.THREADS_STUCK: "hangs in many threads after cancels. Give its blocking calls a timeout",
}
_LEAKS = (Damage.DESCRIPTORS_LEAKED, Damage.THREADS_LEAKED, Damage.THREADS_STUCK)


class Pool:
    def __init__(
        self,
        settings: PoolSettings,
        blocks: Sequence[BlockState],
        clock: Callable[[], float],
        budget: Budget | None = None,
    ) -> None:
        """The number of each block is its position in `blocks`."""
        self.commands: Commands = deque()
        self.fleet = Fleet(settings, clock, self.commands, budget)
        self._settings = settings
        self._blocks = blocks
        self._clock = clock
        self._placement = Placement(settings, self.fleet, clock, self.commands)
        self._conduct = Conduct(clock, self.commands)
        self._waiting = self._placement.waiting
        self._watchdogs: dict[WorkerState, Watchdog] = {}
        self._deaths = Deaths(settings, self.fleet, self._conduct, blocks, self.commands)
        self._serials = itertools.count(1)
        self.fleet.grow()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting) or any(worker.runs for worker in self.fleet.workers)

    @property
    def unresponsive_workers(self) -> int:
        return sum(watchdog.is_unresponsive for watchdog in self._watchdogs.values())

    def waiting_runs(self, block: BlockState) -> int:
        return sum(len(queue) for (waits, _), queue in self._waiting.items() if waits is block)

    # Events from the host.

    def submit(self, run: RunState) -> None:
        self._issue_ticket(run)
        self._placement.add(run)

    def stop(self, run: RunState, reason: Failure) -> None:
        """Cancels the run, and kills its worker if it will not stop. A second call is harmless."""
        if run.ended or run.stop_reason:
            return
        run.stop_reason = reason
        if worker := run.worker:
            self.commands.append(Cancel(worker, run.ticket))
            self._watchdogs[worker].expect_end(run)
        else:
            self._waiting.remove(run)
            self._end(run, None, block_started=False)

    def give_up(self, run: RunState, reason: Failure) -> None:
        """Ends the run now, without waiting for its block to stop."""
        self.stop(run, reason)
        self._end(run, None, block_started=True)

    def supersede(self) -> None:
        """A reload has made a newer pool. This one serves only the runs that it has admitted."""
        self.fleet.supersede()

    def shut_down(self) -> None:
        """The host is stopping, and has ended all runs."""
        self.fleet.shut_down()

    # Events from a worker.

    def ready(self, worker: WorkerState, problem: str) -> None:
        if problem:
            self._deaths.start_problems[worker] = f"could not start: {problem}"
            self.fleet.kill(worker)
        elif worker.apply(Event.READY):
            self._watchdogs[worker] = Watchdog(worker, self._settings)
            self._placement.dispatch()

    def imported(self, worker: WorkerState, problem: str) -> None:
        assert worker.importing
        block, worker.importing = worker.importing.block, None
        worker.apply(Event.IMPORTED)
        block.import_problem = problem
        if problem:
            message = bounded(f'block "{block.name}" failed to load in a worker: {problem}')
            self._log(logging.ERROR, message)
            self._fail_waiting(Failure(ErrorCode.BLOCK_EXCEPTION, message), block)
        else:
            worker.blocks.add(block)
            block.import_deaths = 0
        self._placement.dispatch()

    def finished(
        self, worker: WorkerState, ticket: int, failure: Failure | None, started: bool, usage: bytes
    ) -> None:
        worker.runs_finished += 1
        run = self._release(worker, ticket)
        self._end(run, failure, started, usage)
        block = run.block
        block.run_seconds += (short_wall_time(usage) - block.run_seconds) / _RUNS_AVERAGED
        if block.holds and not run.has_held:
            block.hold = block.holds.note(ticket, 0.0)
        if self._conduct.records and started and not (run.has_stalled or run.stop_reason):
            self._conduct.note_clean_run(block)
        if worker.exit_cause:  # It is damaged or draining, and this may have been its last run.
            self._retire_if_possible(worker)
        if self._waiting or (not worker.is_open and worker.occupancy is Occupancy.RESERVED):
            self._placement.dispatch()

    def held(self, worker: WorkerState, ticket: int, seconds: float | None) -> None:
        """The run with this ticket has held the event loop this long. It may have ended since.

        None means that the length cannot be trusted, and the run counts as a typical one.
        """
        block = self._block_of(ticket)
        if run := worker.runs.get(ticket):
            run.has_held = True
        before, block.hold = block.hold, block.holds.note(ticket, seconds or block.hold)
        if block.hold and not before:
            # Its runs were handed out as if they took no time. Those not begun are shared anew.
            for other in self.fleet.workers:
                ours = [run for run in other.runs.values() if run.block is block]
                if len(ours) > 1 and all(run.recalls_left > 0 for run in other.runs.values()):
                    self.commands.append(Recall(other))

    def damaged(self, worker: WorkerState, ticket: int, damage: Damage) -> None:
        """The run with this ticket, which may have ended, has made the worker unfit to keep."""
        block, text = self._block_of(ticket), _DAMAGE_TEXTS[damage]
        if block.group and damage is Damage.WORK_LEFT_RUNNING:
            return  # A new worker would load its model again after every timeout.
        self._log(
            logging.INFO, f'worker {worker.pid} will be replaced: block "{block.name}" {text}'
        )
        worker.apply(Event.DAMAGE)
        if damage is Damage.OUT_OF_MEMORY:
            self._conduct.note_lost_worker(block, text)
        if damage in _LEAKS and worker.runs_at_leak is None:
            worker.runs_at_leak = set(worker.runs)
        if worker.runs.keys() - {ticket} and not self.fleet.can_spare(worker):
            return
        self.fleet.retire(worker)
        self.commands.append(Recall(worker))
        self.fleet.grow()

    def resource_changed(self, worker: WorkerState, ticket: int, change: ResourceChanged) -> None:
        if change.stage is ResourceStage.ENDED:
            del worker.resources[change.number]
            self.fleet.end_if_closed(worker)
        else:
            is_made = change.stage is ResourceStage.MADE
            if is_made and (asker := worker.resources[change.number].asker):
                # It counts as stalled until a later tick. A new worker would make a second copy.
                worker.recovering_for.add(asker)
            asker = self._block_of(ticket) if ticket else None
            worker.resources[change.number] = ResourceState(change.name, is_made, asker)

    # Events from the driver.

    def recalled(self, worker: WorkerState, tickets: Sequence[int]) -> None:
        """These runs had not begun, and now cannot begin on this worker."""
        runs = [self._release(worker, ticket) for ticket in tickets]
        for run in runs:
            run.recalls_left -= 1
        self._put_back(runs)
        if worker.phase is Phase.DRAINING:
            self.fleet.retire(worker)
        self._placement.dispatch()

    def fork_failed(self, worker: WorkerState, problem: str) -> None:
        self.fleet.note_failed_fork(worker, problem)

    def disconnected(self, worker: WorkerState) -> None:
        """The worker's pipe has closed or holds nonsense. Usually it is dead, but not always."""
        if worker.apply(Event.CRASH):
            self.commands.append(Kill(worker))

    def exited(self, worker: WorkerState, exit: Exit) -> None:
        """Call this after the events for all that the worker had sent."""
        worker.apply(Event.CRASH)
        self.fleet.workers.remove(worker)
        verdict = self._deaths.judge(worker, exit, self._watchdogs.pop(worker, None))
        unbegun = [self._release(worker, ticket) for ticket in exit.unclaimed]
        for ticket in list(worker.runs):
            failure = self._deaths.lost_run(ticket, exit, verdict)
            self._end(self._release(worker, ticket), failure, ticket not in exit.uncalled)
        for run in unbegun:
            run.lost_workers += 1
            if run.lost_workers >= _MAX_LOST_WORKERS:
                self._end(
                    run, self._deaths.lost_run(run.ticket, exit, verdict), block_started=False
                )
        self._put_back(unbegun)
        if worker.importing and worker.exit_cause is not ExitCause.RETIRED:
            block = worker.importing.block
            if lost := self._deaths.lost_import(worker, block, exit, verdict.fault):
                self._fail_waiting(lost, block)
        self._placement.dispatch()
        self.fleet.grow()

    def tick(self, samples: Mapping[WorkerState, Sample], elapsed: float) -> None:
        """Time has passed. `elapsed` leaves out any time in which the front itself did not run."""
        stalls: Counter[BlockState] = Counter()
        for worker, watchdog in self._watchdogs.items():
            if worker.phase not in (Phase.CLOSING, Phase.DYING):
                self._watch(worker, watchdog, samples[worker], elapsed)
                if watchdog.blamed_for >= STALL_SECONDS and (suspect := watchdog.suspect()):
                    stalls[self._block_of(suspect)] += 1
                self._count_stall(worker, watchdog)
        self._placement.stalling = {b for b, count in stalls.items() if count > 1 and not b.group}
        self._conduct.review()
        self.fleet.tend(runs_wait=bool(self._waiting))
        if self.fleet.is_broken:
            problem = bounded(f"no worker is available: {self.fleet.start_problem}")
            self._fail_waiting(Failure(ErrorCode.WORKER_LOST, problem, retryable=True))
        self._placement.dispatch()

    # Living workers.

    def _watch(
        self, worker: WorkerState, watchdog: Watchdog, sample: Sample, elapsed: float
    ) -> None:
        for run in watchdog.observe(sample, self._clock(), elapsed):
            self._end(run, None, block_started=run.ticket not in sample.withdrawn)
        worker.apply(Event.STALL if watchdog.is_unresponsive else Event.RECOVER)
        if not watchdog.is_unresponsive or watchdog.blamed_for >= STALL_SECONDS:
            worker.recovering_for.clear()
        if watchdog.verdict:
            self.fleet.kill(worker)
        elif watchdog.is_behind and worker.runs and not sample.pinned:
            self.commands.append(Recall(worker))

    def _count_stall(self, worker: WorkerState, watchdog: Watchdog) -> None:
        """Counts a long stall against its block, once."""
        if watchdog.blamed_for < LONG_STALL_SECONDS or not (suspect := watchdog.suspect()):
            return
        block = self._block_of(suspect)
        if run := worker.runs.get(suspect):
            run.has_stalled = True
        steps = watchdog.pulse.steps
        first = worker.first_stalls.setdefault(block, steps) == steps
        if steps != worker.counted_stall:
            # A block with workers of its own has no neighbours that it could be kept from.
            counts = not block.group and (not first or watchdog.blamed_for >= _SET_UP_SECONDS)
            in_thread = not watchdog.pulse.holder
            self._conduct.note_stall(block, watchdog.blamed_for, counts, in_thread)
            if counts:
                worker.counted_stall = steps

    def _retire_if_possible(self, worker: WorkerState) -> None:
        # A leak gets worse until every run fails, and a busy worker may never be empty by chance.
        is_due = worker.runs_at_leak is not None and worker.runs_at_leak.isdisjoint(worker.runs)
        is_draining = worker.phase is Phase.DRAINING
        if is_draining or is_due or not worker.runs or self.fleet.can_spare(worker):
            self.fleet.retire(worker)

    # Runs.

    def _end(
        self,
        run: RunState,
        failure: Failure | None,
        block_started: bool,
        usage: bytes | None = None,
    ) -> None:
        if not run.ended:
            run.ended = True
            # Whatever a block does once it was told to stop, the reason for that stands.
            self.commands.append(End(run, run.stop_reason or failure, block_started, usage))

    def _release(self, worker: WorkerState, ticket: int) -> RunState:
        run = worker.runs.pop(ticket)
        run.worker = None
        if ticket == worker.last_booking:
            worker.booked_until = 0.0
        if not worker.runs:
            worker.last_used = self._clock()
            if worker.occupancy is Occupancy.EXCLUSIVE:
                worker.apply(Event.VACATE)
        return run

    def _put_back(self, runs: list[RunState]) -> None:
        for run in runs:
            if run.stop_reason:
                self._end(run, None, block_started=False)
            # It may return to the same worker, which still has the old copy to discard.
            self._issue_ticket(run)
        self._waiting.put_back([run for run in runs if not run.ended])

    def _fail_waiting(self, failure: Failure, block: BlockState | None = None) -> None:
        for run in self._waiting.take_all(block):
            self._end(run, failure, block_started=False)

    def _issue_ticket(self, run: RunState) -> None:
        run.ticket = next(self._serials) << BLOCK_BITS | run.block.number

    def _block_of(self, ticket: int) -> BlockState:
        return self._blocks[ticket & BLOCK_MASK]

    def _log(self, level: int, message: str) -> None:
        self.commands.append(Log(level, message))
