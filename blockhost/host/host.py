"""What all calls share: the blocks, the pool, the vault and the run slots."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from blockhost.host.credentials import Keeper
from blockhost.host.logs import Log
from blockhost.host.registry import Registry
from blockhost.model.catalog import Catalog
from blockhost.model.outcome import ErrorCode, Failure
from blockhost.model.policy import Policy
from blockhost.secrets.store import SecretStore
from blockhost.server.config import Config
from blockhost.server.grpc.refusal import unavailable
from blockhost.supervisor.forker import Forker
from blockhost.supervisor.handle import Worker
from blockhost.supervisor.job import LogLine
from blockhost.supervisor.pool import Pool, PoolConfig

if TYPE_CHECKING:
    from blockhost.host.metrics import Metrics
    from blockhost.host.run import Run
    from blockhost.host.tracing import Tracing


class Host:
    def __init__(
        self,
        config: Config,
        forker: Forker,
        vault: SecretStore | None,
        log: Log,
        tracing: "Tracing | None",
    ) -> None:
        self.config = config
        self.vault = vault
        self.keeper = Keeper(vault)
        self.log = log
        self.tracing = tracing
        self.metrics: Metrics | None = None
        self.loop = asyncio.get_running_loop()
        self.registry = Registry(Catalog([], [], [], {}))
        self.pool = Pool(forker, _pool_config(config, tracing is not None), self)
        self.runs: set[Run] = set()
        self.slots_taken = 0
        self.calls_seen = 0
        self.draining = False
        self.stop_reason: Failure | None = None
        """Set once the drain time is over."""
        self.on_health: Callable[[], None] = lambda: None
        """Called when `ready` may have changed."""

    @property
    def ready(self) -> bool:
        return self.pool.healthy and not self.draining

    def use(self, catalog: Catalog) -> None:
        self.registry = Registry(catalog)
        self.pool.use(catalog)
        for failure in catalog.failures:
            fields = {"path": failure.path, "line": failure.line, "block": failure.block}
            self.log.write(logging.ERROR, f"failed to load: {failure.message}", fields)

    def take_slot(self) -> None:
        self._admit(self.config.max_runs)
        self.slots_taken += 1

    def take_batch_slots(self, wanted: int) -> int:
        """Batches leave the last eighth of the slots to single calls, and share the rest."""
        total = self.config.max_runs
        limit = max(1, total - max(1, total // 8))
        self._admit(limit)
        granted = min(wanted, max(1, (limit - self.slots_taken) * 3 // 4))
        self.slots_taken += granted
        return granted

    def _admit(self, limit: int) -> None:
        self.calls_seen += 1
        if self.draining:
            raise unavailable("the host is shutting down")
        if not self.pool.healthy:
            raise unavailable(f"no worker is available: {self.pool.fleet.start_problem}")
        if self.slots_taken >= limit:
            raise unavailable(f"all run slots are taken (--max-runs {self.config.max_runs})")

    def stop_runs(self) -> None:
        message = "the host shut down before the run had finished"
        self.stop_reason = Failure(ErrorCode.SHUTTING_DOWN, message, retryable=True)
        for run in list(self.runs):
            run.stop(self.stop_reason)

    def on_text(self, worker: Worker, line: LogLine) -> None:
        if line.level >= self.log.level:
            self.log.write(line.level, line.text, {"logger": line.source, "worker": worker.pid})

    def on_span(self, worker: Worker, span: dict[str, Any]) -> None:
        if self.tracing:
            self.tracing.export(span, worker.log.redact)


def _pool_config(config: Config, tracing: bool) -> PoolConfig:
    return PoolConfig(
        workers=config.workers,
        max_workers=config.max_workers,
        exclusive=config.isolation == "exclusive",
        exclusive_blocks=config.exclusive,
        idle_seconds=config.worker_idle_seconds,
        kill_grace=config.kill_grace,
        import_timeout=config.import_timeout,
        policy=Policy(config.max_output_size, config.require_approval, config.token_rates),
        memory=config.worker_memory,
        log_level=config.log_level,
        tracing=tracing,
    )
