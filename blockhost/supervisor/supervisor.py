"""The host's way to its workers: one pool for each generation of the catalogue that is in use."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection

from blockhost._errors import ConfigError
from blockhost.ipc.messages import Setup
from blockhost.model.catalog import BlockDescription
from blockhost.supervisor.children import Children
from blockhost.supervisor.driver import PoolDriver
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, WorkerGroup, WorkerState
from blockhost.supervisor.scheduling.table import ExitCause, Phase
from blockhost.supervisor.worker_link import Observer
from blockhost.supervisor.zygote_link import ZygoteLink


class Supervisor:
    def __init__(
        self,
        zygote: ZygoteLink,
        settings: PoolSettings,
        observer: Observer,
        on_health: Callable[[], None],
    ) -> None:
        """`on_health` is called when `healthy` has changed."""
        self.settings = settings
        self.children = Children(zygote)
        self.observer = observer
        self.exits: Counter[ExitCause] = Counter()
        self.healthy = True
        """False while the newest pool's workers keep dying as they start."""
        self._on_health = on_health
        self._drivers: set[PoolDriver] = set()
        self._newest: PoolDriver | None = None

    @property
    def start_problem(self) -> str:
        return self._newest.pool.fleet.start_problem if self._newest else ""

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

    def open_pool(
        self, blocks: list[BlockDescription], exclusive: Collection[str], setup: Setup
    ) -> PoolDriver:
        """Starts workers for these blocks. Earlier pools finish what they have admitted.

        `exclusive` holds the names or ids of the blocks that the operator made exclusive.
        """
        states = block_states(blocks, exclusive, self.settings.all_exclusive)
        if self._newest:
            self._newest.pool.supersede()
        self._newest = PoolDriver(self, states, setup)
        self._drivers.add(self._newest)
        return self._newest

    async def wait_until_ready(self) -> None:
        assert self._newest
        fleet = self._newest.pool.fleet
        while sum(worker.phase is Phase.SERVING for worker in fleet.workers) < fleet.minimum:
            if fleet.is_broken:
                raise ConfigError(fleet.start_problem, "check --worker-memory and --preload")
            await asyncio.sleep(0.002)

    def on_tick(self, driver: PoolDriver) -> bool:
        pool = driver.pool
        healthy = not pool.fleet.is_broken
        if driver is self._newest and healthy != self.healthy:
            self.healthy = healthy
            self._on_health()
        # An old pool with nothing to do is let go. It wakes if a batch gives it another item.
        in_use = driver is self._newest or pool.is_busy or bool(pool.fleet.workers)
        (self._drivers.add if in_use else self._drivers.discard)(driver)
        return in_use

    async def close_resources(self) -> None:
        """Has the workers clean up, and waits at most `--kill-grace`. A second call is harmless."""
        for driver in self._drivers:
            driver.shut_down()
        while any(worker.phase is Phase.CLOSING for worker in self._all_workers()):
            await asyncio.sleep(0.005)

    def close(self) -> None:
        self.children.close()
        for driver in self._drivers:
            driver.close()
        self.children.end_all()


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
