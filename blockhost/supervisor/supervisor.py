"""The host's way to its workers: a pool for each environment, in each generation that is in use."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from blockhost.ipc.messages import Setup
from blockhost.model.catalog import BlockDescription, Catalog
from blockhost.supervisor.children import Children
from blockhost.supervisor.driver import PoolDriver
from blockhost.supervisor.orphans import Orphans
from blockhost.supervisor.scheduling.budget import Budget
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, WorkerGroup, WorkerState
from blockhost.supervisor.scheduling.table import ExitCause, Phase
from blockhost.supervisor.worker_link import Observer
from blockhost.supervisor.zygote_link import ZygoteLink


class Supervisor:
    def __init__(
        self, settings: PoolSettings, observer: Observer, on_health: Callable[[], None]
    ) -> None:
        """`on_health` is called when `outages` has changed."""
        self.settings = settings
        self.observer = observer
        self.exits: Counter[ExitCause] = Counter()
        self.outages: dict[str, str] = {}
        """The environments whose newest workers keep dying as they start, and the cause."""
        self.healthy = True
        """False while that is so in every environment."""
        self._on_health = on_health
        self._orphans = Orphans()
        self._children: dict[ZygoteLink, Children] = {}
        self._zygotes: Collection[ZygoteLink] = ()
        """Those of the newest generation."""
        self._drivers: set[PoolDriver] = set()
        self._newest: dict[str, PoolDriver] = {}

    @property
    def workers(self) -> int:
        return sum(len(driver.pool.fleet.workers) for driver in self._drivers)

    @property
    def unresponsive_workers(self) -> int:
        return sum(driver.pool.unresponsive_workers for driver in self._drivers)

    @property
    def resources(self) -> Counter[str]:
        """How many instances of each resource the workers have made and not yet cleaned up."""
        resources = (each for worker in self._all_workers() for each in worker.resources.values())
        return Counter(resource.name for resource in resources if resource.is_made)

    def _all_workers(self) -> list[WorkerState]:
        return [worker for driver in self._drivers for worker in driver.pool.fleet.workers]

    def open_pools(
        self,
        catalog: Catalog,
        zygotes: Mapping[str, ZygoteLink],
        exclusive: Collection[str],
        setup_for: Callable[[Catalog], Setup],
    ) -> dict[str, PoolDriver]:
        """Starts each environment's workers. Earlier pools finish what they have admitted.

        `exclusive` holds the names or ids of the blocks that the operator made exclusive.
        """
        for driver in self._newest.values():
            driver.pool.supersede()
        self._zygotes = list(zygotes.values())
        for zygote in self._zygotes:
            if zygote not in self._children:
                self._children[zygote] = Children(zygote, self._orphans)
        # A configured environment that has no blocks gets no workers.
        parts = {n: p for n, p in catalog.by_environment().items() if p.blocks or not catalog.parts}
        budget = Budget(self.settings.max_workers, len(parts)) if len(parts) > 1 else None
        self._newest = {}
        for name, part in parts.items():
            states = block_states(part.blocks, exclusive, self.settings.all_exclusive)
            children = self._children[zygotes[name]]
            self._newest[name] = PoolDriver(self, states, setup_for(part), children, budget)
        self._drivers.update(self._newest.values())
        self._end_unused_zygotes()
        return self._newest

    async def wait_until_ready(self) -> None:
        """Waits until each environment has its workers, or is among the `outages`."""
        for driver in self._newest.values():
            fleet = driver.pool.fleet
            while not fleet.is_broken and (
                sum(worker.phase is Phase.SERVING for worker in fleet.workers) < fleet.minimum
            ):
                await asyncio.sleep(0.002)
        self._note_outages()

    def on_tick(self, driver: PoolDriver) -> bool:
        pool, is_newest = driver.pool, driver in self._newest.values()
        self._note_outages()
        # An old pool with nothing to do is let go. It wakes if a batch gives it another item.
        in_use = is_newest or pool.is_busy or bool(pool.fleet.workers)
        (self._drivers.add if in_use else self._drivers.discard)(driver)
        if not in_use:
            self._end_unused_zygotes()
        return in_use

    def _note_outages(self) -> None:
        pools = self._newest
        outages = {name: _cause(each) for name, each in pools.items() if each.pool.fleet.is_broken}
        healthy = not outages or len(outages) < len(pools)
        if (outages, healthy) != (self.outages, self.healthy):
            self.outages, self.healthy = outages, healthy
            self._on_health()

    def _end_unused_zygotes(self) -> None:
        """Ends those that a reload has replaced, once their pools have finished."""
        for zygote, children in self._children.items():
            is_needed = any(d.children is children for d in self._drivers) or children.are_left
            if zygote.is_open and zygote not in self._zygotes and not is_needed:
                children.rest()

    async def close_resources(self) -> None:
        """Has the workers clean up, and waits at most `--kill-grace`. A second call is harmless."""
        for driver in self._drivers:
            driver.shut_down()
        while any(worker.phase is Phase.CLOSING for worker in self._all_workers()):
            await asyncio.sleep(0.005)

    def close(self) -> None:
        for children in self._children.values():
            children.close()
        for driver in self._drivers:
            driver.close()
        for children in self._children.values():
            children.end_all()


def _cause(driver: PoolDriver) -> str:
    problem, of_zygote = driver.pool.fleet.start_problem, driver.children.problem
    return f"{problem}; the process that forks workers {of_zygote}" if of_zygote else problem


def block_states(
    blocks: list[BlockDescription], exclusive: Collection[str], all_exclusive: bool
) -> list[BlockState]:
    states = []
    groups: dict[str, WorkerGroup] = {}
    for number, block in enumerate(blocks):
        chosen = block.exclusive or block.name in exclusive or block.id in exclusive
        group = WorkerGroup(block.limits.workers) if block.limits.workers else None
        if group and block.limits.group:
            group = groups.setdefault(block.limits.group, group)
        states.append(BlockState(number, block.name, block.module, chosen or all_exclusive, group))
        states[-1].eager = block.has_eager_resource and not block.disabled
    return states
