"""The catalogue that the host serves, as reloads and failures change it."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from blockhost.host.catalog_limits import with_limits
from blockhost.host.limiter import Limiter
from blockhost.host.registry import Registry
from blockhost.host.settings import HostSettings
from blockhost.host.telemetry import Telemetry
from blockhost.ipc.messages import Setup
from blockhost.model.catalog import Catalog, LoadFailure, environment_failure
from blockhost.supervisor.driver import PoolDriver
from blockhost.supervisor.supervisor import Supervisor
from blockhost.supervisor.zygote_link import ZygoteLink


class Generation(NamedTuple):
    """A catalogue and the workers that have its code. A reload makes a new one."""

    registry: Registry
    pools: Mapping[str, PoolDriver]
    """The pool of each environment, by its name."""


class Generations:
    current: Generation
    """The one that admits new calls. It is set by the first `use`."""

    def __init__(
        self, settings: HostSettings, supervisor: Supervisor, limiter: Limiter, telemetry: Telemetry
    ) -> None:
        self._settings = settings
        self._supervisor = supervisor
        self._limiter = limiter
        self._telemetry = telemetry

    def use(self, catalog: Catalog, zygotes: Mapping[str, ZygoteLink]) -> None:
        """Serves this catalogue from now on. Calls that were accepted earlier keep their own."""
        settings, log = self._settings, self._telemetry.log
        catalog = with_limits(catalog, settings.limits)
        tracing = self._telemetry.tracing is not None

        def setup_for(part: Catalog) -> Setup:
            return Setup(
                part.roots,
                part.sources,
                settings.policy,
                settings.pool.memory,
                log.level,
                tracing,
                settings.pool.idle_seconds,
                settings.pool.import_timeout,
                settings.pool.kill_grace,
            )

        pools = self._supervisor.open_pools(catalog, zygotes, settings.exclusive, setup_for)
        self._catalog = catalog
        self.current = Generation(Registry(catalog), pools)
        self._limiter.use(catalog.blocks)
        self._log_failures(catalog.failures)

    async def load_eager_resources(self) -> None:
        """Waits until they are made. A file with one that fails is taken out of the catalogue."""
        pools, before = self.current.pools, self._catalog.failures
        found = await asyncio.gather(*(pool.eager.load() for pool in pools.values()))
        if any(found):
            for environment, problems in zip(pools, found, strict=True):
                self._catalog = self._catalog.without_modules(environment, problems)
            self.publish()
            self._log_failures(each for each in self._catalog.failures if each not in before)

    def _log_failures(self, failures: Iterable[LoadFailure]) -> None:
        log = self._telemetry.log
        for failure in failures:
            fields = {"path": failure.path, "line": failure.line, "block": failure.block}
            log.write(logging.ERROR, f"failed to load: {failure.message}", fields)

    def publish(self) -> None:
        """Serves the catalogue, with a load failure for each environment that has an outage."""
        catalog = self._catalog
        outages = [
            environment_failure(name, catalog.parts[name].roots[0], cause)
            for name, cause in self._supervisor.outages.items()
            if name in catalog.parts
        ]
        registry = Registry(replace(catalog, failures=outages + catalog.failures))
        self.current = self.current._replace(registry=registry)
