"""Prometheus metrics. Runs only add to plain counters; the rest is read at a scrape."""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from blockhost.host.host import Host

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0)


class Metrics(Collector):
    """Every label is a loaded block's name or one of a fixed set, never a caller's text."""

    def __init__(self, host: "Host") -> None:
        self.refusals: Counter[str] = Counter()
        self._host = host
        self._runs: Counter[tuple[str, str]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BUCKETS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_run(self, block: str, outcome: str, seconds: float) -> None:
        self._runs[block, outcome] += 1
        self._buckets[block][bisect_left(_BUCKETS, seconds)] += 1
        self._seconds[block] += seconds

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        host = self._host
        catalog, fleet, vault = host.registry.catalog, host.pool.fleet, host.vault
        yield from self._run_metrics()
        yield _counter("refusals", "Calls not taken.", "status", self.refusals)
        yield _gauge("runs_in_flight", "Runs that have not ended.", len(host.runs))
        yield _gauge("run_slots", "The value of --max-runs.", host.config.max_runs)
        yield _gauge("tasks", "asyncio tasks in the front process.", len(asyncio.all_tasks()))
        yield _gauge("ready", "1 while the host takes calls.", host.ready)
        yield _gauge("workers", "Worker processes.", len(fleet.workers))
        stalled = sum(worker.unwell for worker in fleet.workers)
        yield _gauge("workers_stalled", "Workers that a block is holding.", stalled)
        exits = dict.fromkeys(("crashed", "killed", "retired"), 0) | fleet.exits
        yield _counter("worker_restarts", "Workers that ended.", "cause", exits)
        yield _gauge("blocks", "Blocks loaded.", len(catalog.blocks))
        alone = sum(host.pool.targets[block.name].alone for block in catalog.blocks)
        yield _gauge("blocks_alone", "Blocks whose runs each have a worker.", alone)
        yield _gauge("load_failures", "Files and blocks not loaded.", len(catalog.failures))
        reloads = {"ok": 0, "failed": 0, **(vault.reloads if vault else {})}
        yield _counter("vault_reloads", "Changes of the vault file.", "outcome", reloads)
        refreshes = {"ok": 0, **(vault.refreshes if vault else {})}
        yield _counter("oauth_refreshes", "Attempts to refresh a token.", "outcome", refreshes)

    def _run_metrics(self) -> Iterator[Metric]:
        runs = CounterMetricFamily("blockhost_runs", "Runs ended.", labels=["block", "outcome"])
        for labels, count in self._runs.items():
            runs.add_metric(labels, count)
        yield runs
        durations = HistogramMetricFamily(
            "blockhost_run_duration_seconds", "From the call to its last frame.", labels=["block"]
        )
        bounds = [*map(str, _BUCKETS), "+Inf"]
        for block, counts in self._buckets.items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            durations.add_metric([block], buckets, self._seconds[block])
        yield durations


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"blockhost_{name}", text, value=value)


def _counter(name: str, text: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"blockhost_{name}", text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
