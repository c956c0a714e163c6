"""Decides which workers a block may use.

A block with a limit on its workers has them to itself and its group. Its stalls then delay no
other block, and no other block's faults cost it a worker, in which a model may be loaded.
"""

from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, WorkerState
from blockhost.supervisor.scheduling.table import Occupancy, Phase


class Access:
    def __init__(self, settings: PoolSettings, fleet: Fleet) -> None:
        self._fleet = fleet
        self._may_grow = not settings.all_exclusive and settings.max_workers > settings.workers

    @property
    def kept(self) -> int:
        """How many workers exclusive runs may not use, so that quick runs stay quick.

        That is one in a pool that may grow, unless it would leave them no worker at all.
        """
        fleet = self._fleet
        taken = sum(bool(w.groups) or w.phase is Phase.DRAINING for w in fleet.workers)
        return int(self._may_grow and fleet.maximum - taken > 1)

    def usable(self, block: BlockState, exclusive: bool) -> list[WorkerState]:
        """Returns the open workers that may run the block or import it, the best first."""
        workers = [worker for worker in self._fleet.workers if worker.is_open]
        own = [worker for worker in workers if block.group in worker.groups]
        if self.is_at_limit(block):
            return own
        others = [worker for worker in workers if not worker.groups]
        if self.is_crowded:
            others = [worker for worker in workers if worker not in own]
        if exclusive and not block.group and not self.is_crowded:
            return others[self.kept :]
        return own + others

    @property
    def is_crowded(self) -> bool:
        """Whether groups have taken every worker that there can be, and so have to share."""
        fleet = self._fleet
        return fleet.is_full and all(w.groups or w.is_leaving for w in fleet.workers)

    def is_at_limit(self, block: BlockState) -> bool:
        return self.room_for(block) == 0

    def room_for(self, block: BlockState) -> int | None:
        """Returns how many more workers may import the block's group, or None if any number may."""
        if block.group is None:
            return None
        # A worker that is draining or dying still has its copy of the group's resources.
        return block.group.limit - sum(block.group in w.groups for w in self._fleet.workers)

    def has_exclusive_worker(self, block: BlockState) -> bool:
        """Returns whether a worker that it may use has an exclusive run, and will then be idle."""
        return any(
            worker.occupancy is Occupancy.EXCLUSIVE
            and not worker.is_leaving
            and (block.group in worker.groups or not (worker.groups or self.is_at_limit(block)))
            for worker in self._fleet.workers
        )
