"""Gets workers ready for runs that have to wait: by an import, by growth, or by a reservation."""

from collections.abc import Callable, Mapping

from blockhost.supervisor.scheduling.access import Access
from blockhost.supervisor.scheduling.commands import Commands, Import
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, ImportInProgress, WorkerState
from blockhost.supervisor.scheduling.table import Event

Backlogs = Mapping[tuple[BlockState, bool], int]
"""How many runs wait, by their block and whether they are exclusive."""

# Where shared and exclusive runs both need a worker, each kind has it for this long in turn.
_RESERVATION_SECONDS = 1.0
# The pool grows by one worker for each stretch of this length that waiting runs will hold a loop.
_BACKLOG_SECONDS = 0.1
# An import that takes longer than this must not keep the blocks of its worker from being served.
_SLOW_IMPORT_SECONDS = 0.25


class Provision:
    def __init__(
        self,
        settings: PoolSettings,
        fleet: Fleet,
        access: Access,
        clock: Callable[[], float],
        commands: Commands,
    ) -> None:
        self.reserved: WorkerState | None = None
        self._reserved_at = self._next_contested_turn = 0.0
        self._settings = settings
        self._fleet = fleet
        self._access = access
        self._clock = clock
        self._commands = commands

    def provide(self, backlogs: Backlogs) -> None:
        unmet = {
            need: self.import_on_idle_workers(*need, self._workers_for(*need, runs))
            for need, runs in backlogs.items()
        }
        rooms = ((self._access.room_for(block), count) for (block, _), count in unmet.items())
        wanted = sum(count if room is None else min(count, room) for room, count in rooms)
        only_exclusive = all(exclusive for _, exclusive in backlogs)
        has_kept = any(worker.is_open and not worker.groups for worker in self._fleet.workers)
        if wanted and only_exclusive and not has_kept:
            wanted += self._access.kept
        self._fleet.grow(wanted)
        for (block, exclusive), count in unmet.items():
            at_limit = self._access.is_at_limit(block)
            if not count or not (at_limit or self._fleet.is_full):
                continue
            if exclusive:
                self._reserve(block, backlogs)
            else:
                self._use_busy_worker(block)

    def import_on_idle_workers(self, block: BlockState, exclusive: bool, count: int) -> int:
        """Has `count` workers importing the block if it can, and returns how many are missing.

        An import goes to an idle worker because a slow one holds up nobody there.
        """
        count -= sum(worker.is_preparing(block) for worker in self._fleet.workers)
        for worker in self._access.usable(block, exclusive) if count > 0 else ():
            allowed = block.group in worker.groups or not self._access.is_at_limit(block)
            if count and allowed and worker.is_idle and block not in worker.blocks:
                self._import(worker, block)
                count -= 1
        return max(count, 0)

    def review_reservation(self, backlogs: Backlogs) -> None:
        """Opens the reserved worker again if it is empty, not needed, or needed by others."""
        assert self.reserved
        now, is_wanted = self._clock(), any(exclusive for _, exclusive in backlogs)
        is_contested = self._shared_runs_need(self.reserved, backlogs)
        # Its runs may never end, so the shared runs that wait for it get a turn now and then.
        patient = not is_contested or now - self._reserved_at < _RESERVATION_SECONDS
        if not (self.reserved.runs and is_wanted and patient):
            self._next_contested_turn = now + _RESERVATION_SECONDS
            self.reserved.apply(Event.UNRESERVE)
            self.reserved = None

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
        return any(worker.can_take(block) for worker in self._access.usable(block, False))

    def _use_busy_worker(self, block: BlockState) -> None:
        if self._is_served(block):
            return
        if able := [w for w in self._access.usable(block, False) if block not in w.blocks]:
            # That worker's runs wait for the import. Importing in a thread would spare them, but
            # would tie the module's objects to the wrong thread for good.
            self._import(min(able, key=_run_count), block)
            return
        slow = self._clock() - _SLOW_IMPORT_SECONDS
        importing = [w for w in self._fleet.workers if w.importing and w.importing.since < slow]
        if any(block in w.blocks for w in importing) and not self._access.is_at_limit(block):
            self._fleet.grow(1, beyond_maximum=1)

    def _import(self, worker: WorkerState, block: BlockState) -> None:
        worker.last_used = self._clock()
        worker.importing = ImportInProgress(block, worker.last_used)
        if block.group:
            worker.groups.add(block.group)
        worker.apply(Event.IMPORT)
        self._commands.append(Import(worker, block))

    def _reserve(self, block: BlockState, backlogs: Backlogs) -> None:
        """Stops giving runs to the least busy worker, so that an exclusive run gets its turn."""
        able = self._access.usable(block, exclusive=True)
        if not able or self.reserved or self._access.has_exclusive_worker(block):
            return
        worker, now = min(able, key=_run_count), self._clock()
        if now >= self._next_contested_turn or not self._shared_runs_need(worker, backlogs):
            self.reserved, self._reserved_at = worker, now
            worker.apply(Event.RESERVE)

    def _shared_runs_need(self, worker: WorkerState, backlogs: Backlogs) -> bool:
        """Returns whether some shared runs wait that could use this worker and no other."""
        access = self._access
        return any(
            not exclusive
            and (block.group in worker.groups or not access.is_at_limit(block))
            and all(other is worker for other in access.usable(block, False))
            for block, exclusive in backlogs
        )


def _run_count(worker: WorkerState) -> int:
    return len(worker.runs)
