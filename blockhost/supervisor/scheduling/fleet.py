"""Decides how many workers a pool has: when one is started, and when one is retired."""

import logging
from collections.abc import Callable

from blockhost.supervisor.scheduling.budget import Budget, Demand
from blockhost.supervisor.scheduling.commands import Close, Commands, Fork, Kill, Log
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import WorkerState
from blockhost.supervisor.scheduling.table import Event, Phase

# A worker that lives this long has started properly, even if it was given nothing to do.
SETTLED_SECONDS = 1.0
_START_SECONDS = 60.0
_FAILED_STARTS_TO_GIVE_UP = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
# After a reload, an idle worker with the old code waits this long for the next item of a batch.
_SUPERSEDED_IDLE_SECONDS = 0.5
# Where environments compete for workers, one that was used this recently counts as needed. Where
# they take turns, a turn lasts this long.
_TURN_SECONDS = 1.0


class Fleet:
    def __init__(
        self,
        settings: PoolSettings,
        clock: Callable[[], float],
        commands: Commands,
        budget: Budget | None = None,
    ) -> None:
        """With a `budget`, it shares `settings.max_workers` with other environments."""
        self.workers: list[WorkerState] = []
        """Oldest first."""
        self.minimum, self._maximum = settings.workers, settings.max_workers
        self.start_problem = ""
        self._idle_seconds = settings.idle_seconds
        self._kill_grace = settings.kill_grace
        self._clock = clock
        self._commands = commands
        self._failed_starts = 0
        self._next_start = self._failed_at = self._last_start = float("-inf")
        self._superseded = False
        self._wanted = 0
        """The most new workers that waiting runs have asked for since the last tick."""
        self._budget = budget
        if budget:
            self.minimum = min(self.minimum, budget.even_share)
            budget.join(self)

    @property
    def maximum(self) -> int:
        """The most workers that it can have now."""
        return len(self.workers) + self._budget.room(self) if self._budget else self._maximum

    @property
    def is_broken(self) -> bool:
        """Whether workers keep dying as they start, and none is left that works."""
        return self._failed_starts >= _FAILED_STARTS_TO_GIVE_UP and not any(
            worker.phase in (Phase.SERVING, Phase.DRAINING)
            and (worker.runs_finished or self.has_settled(worker))
            for worker in self.workers
        )

    @property
    def is_full(self) -> bool:
        """Whether the pool can expect no further worker, neither a new one nor a replacement."""
        return len(self.workers) >= self.maximum and all(
            worker.phase in (Phase.SERVING, Phase.DRAINING) for worker in self.workers
        )

    def has_settled(self, worker: WorkerState) -> bool:
        return self._clock() - worker.born > SETTLED_SECONDS

    def can_spare(self, worker: WorkerState) -> bool:
        """Returns whether new runs would still be served while this worker drains.

        A draining worker keeps its place in the pool until its last run ends, which may be never.
        """
        others = [other for other in self.workers if other is not worker and not other.is_leaving]
        for group in worker.groups:
            holders = [other for other in self.workers if group in other.groups]
            if len(holders) >= group.limit and not any(other in holders for other in others):
                return False
        return len(self.workers) < self.maximum or bool(others)

    def grow(self, wanted: int = 0, *, beyond_maximum: int = 0) -> None:
        """Starts workers until the minimum is met and `wanted` of them are on their way."""
        now = self._clock()
        if now < self._next_start:
            return
        self._wanted = max(self._wanted, wanted)
        staying = self._staying()
        starting = sum(worker.phase is Phase.STARTING for worker in staying)
        count = max(self._least() - sum(not worker.groups for worker in staying), wanted - starting)
        if self._budget:
            room = self._budget.room(self, beyond_maximum)
        else:
            room = self._maximum + beyond_maximum - len(self.workers)
        for _ in range(min(count, room)):
            self._last_start = now
            self.workers.append(worker := WorkerState(now))
            self._commands.append(Fork(worker))

    def retire(self, worker: WorkerState) -> None:
        """Gives the worker no more runs, and ends it if it has none."""
        worker.apply(Event.RETIRE)
        if not worker.runs:
            self._dismiss(worker)

    def shut_down(self) -> None:
        """Has every worker clean up its resources, even one with runs that would not stop."""
        self.supersede()
        self._next_start = float("inf")
        for worker in self.workers:
            if worker.resources:
                worker.apply(Event.RETIRE)
                self._dismiss(worker)

    def _dismiss(self, worker: WorkerState) -> None:
        if worker.apply(Event.DISMISS):
            worker.closing_since = self._clock()
            if worker.resources:
                self._commands.append(Close(worker))
            self.end_if_closed(worker)

    def end_if_closed(self, worker: WorkerState) -> None:
        """Ends a closing worker whose clean-ups are done, or have used up their time."""
        is_late = self._clock() - worker.closing_since > self._kill_grace
        if (is_late or not worker.resources) and worker.apply(Event.CLOSED):
            if names := ", ".join(sorted({each.name for each in worker.resources.values()})):
                late = f"did not clean up within --kill-grace ({self._kill_grace:g} s): {names}"
                self._commands.append(Log(logging.WARNING, f"worker {worker.pid} {late}"))
            self._commands.append(Kill(worker))

    def kill(self, worker: WorkerState) -> None:
        if worker.apply(Event.KILL):
            self._commands.append(Kill(worker))

    def supersede(self) -> None:
        """From now on keeps workers only while runs need them."""
        self.minimum, self._idle_seconds = 0, _SUPERSEDED_IDLE_SECONDS
        self._superseded = True

    def tend(self, runs_wait: bool) -> None:
        """Gives up on workers that do not start, retires idle extras, and replaces the missing."""
        now = self._clock()
        for worker in self.workers:
            if worker.phase is Phase.STARTING and now - worker.born > _START_SECONDS:
                self.kill(worker)
            self.end_if_closed(worker)
            settled_since_failure = worker.born + SETTLED_SECONDS > self._failed_at
            if worker.phase is Phase.SERVING and self.has_settled(worker) and settled_since_failure:
                self._failed_starts = 0
        staying = self._staying()
        idle = [
            worker
            for worker in reversed(staying)
            if worker.is_open and worker.is_idle and now - worker.last_used > self._idle_seconds
        ]
        # While runs wait, an idle worker may be the one that is kept for shared runs.
        for worker in () if runs_wait else idle:
            if self._is_extra(worker) and not self._is_last_with_eager_block(worker):
                self.retire(worker)
        if self._budget:
            self._keep_to_share(self._budget)
        elif len(staying) > self.maximum and not any(worker.importing for worker in staying):
            self.retire(staying[-1])  # It was started to serve during an import.
        self._wanted = 0
        self.grow()

    def _is_extra(self, worker: WorkerState) -> bool:
        others = [other for other in self.workers if other is not worker and not other.is_leaving]
        if not worker.groups:
            return sum(not other.groups for other in others) >= self.minimum
        # A group keeps one worker, so that its model is not loaded again after each pause.
        return self._superseded or all(
            any(group in other.groups for other in others) for group in worker.groups
        )

    def _is_last_with_eager_block(self, worker: WorkerState) -> bool:
        others = [other for other in self.workers if other is not worker and not other.is_leaving]
        only_here = worker.blocks.difference(*(other.blocks for other in others))
        return not self._superseded and any(block.eager for block in only_here)

    def note_failed_fork(self, worker: WorkerState, problem: str) -> None:
        self.workers.remove(worker)
        # Forks that were asked for together fail for one reason, and count as one failure.
        if self._clock() >= self._next_start:
            self.note_failed_start(f"could not be started: {problem}")

    def note_failed_start(self, problem: str) -> None:
        """Holds the next start back, for longer with each failure in a row."""
        pause = min(_FIRST_PAUSE * 2 ** min(self._failed_starts, 10), _LONGEST_PAUSE)
        self._failed_starts += 1
        self._failed_at = self._clock()
        self._next_start = self._failed_at + pause
        self.start_problem = f"a new worker {problem}"
        message = f"{self.start_problem}; the next starts in {pause:.2f} s"
        self._commands.append(Log(logging.ERROR, message))

    def _staying(self) -> list[WorkerState]:
        return [worker for worker in self.workers if not worker.is_leaving]

    def _least(self) -> int:
        # A broken pool is given no runs, so it has to start a worker unasked in order to recover.
        return self.minimum or int(self.is_broken and not self._superseded)

    # Sharing the workers with other environments.

    def count_workers(self) -> tuple[int, int]:
        return len(self.workers), len(self._staying())

    def demand(self) -> Demand:
        now, staying = self._clock(), self._staying()
        starting = [worker for worker in staying if worker.phase is Phase.STARTING]
        active = [worker for worker in staying if worker in starting or not worker.is_idle]
        if self._wanted:
            needed = len(staying) + max(self._wanted - len(starting), 0)
        else:
            needed = sum(w in active or now - w.last_used < _TURN_SECONDS for w in staying)
        # A turn does not end before the worker has been given a run.
        has_turn = any(not w.runs_given or now - w.born < _TURN_SECONDS for w in active)
        if self.is_broken and now >= self._next_start:
            needed, has_turn = max(needed, self._least()), bool(staying)
        rank = (0 if has_turn else 2 if staying else 1, self._last_start)
        return Demand(len(staying), needed, max(len(staying), self.minimum), rank)

    def _keep_to_share(self, budget: Budget) -> None:
        """Retires the workers whose places other environments need, the least busy first."""
        budget.divide()
        staying = self._staying()
        # An import is not cut short, and one more worker may serve while it lasts.
        able = [worker for worker in reversed(staying) if not worker.importing]
        excess = len(staying) - budget.share(self) - (len(able) < len(staying))
        able.sort(key=lambda w: (len(w.runs), bool(w.groups), self._is_last_with_eager_block(w)))
        for worker in able[: max(excess, 0)]:
            self.retire(worker)
