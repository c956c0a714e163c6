"""Prometheus metrics. Runs only add to plain counters, and the rest is read at a scrape."""

import asyncio
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from blockhost.host.host import Host
from blockhost.host.telemetry import DURATION_BUCKETS, Counts
from blockhost.supervisor.scheduling.table import ExitCause


class Metrics(Collector):
    """Every label is a name in the blocks' code or one of a fixed set, never a caller's text."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._counts = host.telemetry.counts = Counts()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        host = self._host
        catalog, supervisor, store = host.registry.catalog, host.supervisor, host.secrets
        yield from self._run_metrics()
        yield from self._store_metrics()
        yield _counter("refusals", "Calls not taken.", "status", self._counts.refusals)
        yield _gauge("runs_in_flight", "Runs that have not ended.", host.runs_in_flight)
        waiting = GaugeMetricFamily(
            "blockhost_runs_waiting", "Runs that wait on a limit.", labels=["block"]
        )
        for name, count in host.runs_waiting_on_limits().items():
            waiting.add_metric([name], count)
        yield waiting
        yield _gauge("sessions", "Sessions that are open.", host.sessions)
        yield _gauge("run_slots", "The value of --max-runs.", host.slots.total)
        yield _gauge("request_bytes", "Bytes of large requests held.", host.requests.held)
        yield _gauge("tasks", "asyncio tasks in the front process.", len(asyncio.all_tasks()))
        yield _gauge("ready", "1 while the host takes calls.", host.ready)
        yield _gauge("workers", "Worker processes.", supervisor.workers)
        stalled = supervisor.unresponsive_workers
        yield _gauge("workers_stalled", "Workers that a block is holding.", stalled)
        resources = GaugeMetricFamily("blockhost_resources", "Live resources.", labels=["resource"])
        for name, count in supervisor.resources.items():
            resources.add_metric([name], count)
        yield resources
        exits = {cause.value: supervisor.exits[cause] for cause in ExitCause}
        yield _counter("worker_restarts", "Workers that ended.", "cause", exits)
        yield _gauge("blocks", "Blocks loaded.", len(catalog.blocks))
        exclusive = sum(
            block.exclusive
            for pool in host.generations.current.pools.values()
            for block in pool.blocks.values()
        )
        yield _gauge("blocks_alone", "Blocks whose runs are exclusive.", exclusive)
        yield _gauge("load_failures", "Files and blocks not loaded.", len(catalog.failures))
        reloads = {"ok": 0, "failed": 0, **(store.reloads if store else {})}
        yield _counter("vault_reloads", "Changes of the vault file.", "outcome", reloads)
        refreshes = {"ok": 0, **(store.refreshes if store else {})}
        yield _counter("oauth_refreshes", "Attempts to refresh a token.", "outcome", refreshes)

    def _store_metrics(self) -> Iterator[Metric]:
        keyed = self._host.keyed_calls.opened
        store = keyed.store if keyed else None
        calls = {"started": 0, "attached": 0, **(keyed.calls if keyed else {})}
        yield _counter("keyed_calls", "Keyed runs begun or attached to.", "outcome", calls)
        followers = keyed.audience.count if keyed else 0
        yield _gauge("keyed_followers", "Calls that follow a keyed run.", followers)
        lost = store.runs_declared_lost if store else 0
        text = "Keyed runs of other hosts that this one ended as lost."
        yield CounterMetricFamily("blockhost_keyed_runs_lost", text, value=lost)
        yield _gauge("run_store_up", "1 while the run store works.", not (store and store.problem))
        used = store.used_bytes if store else 0
        yield _gauge("run_store_bytes", "Bytes in the run store; 0 for PostgreSQL.", used)

    def _run_metrics(self) -> Iterator[Metric]:
        runs = CounterMetricFamily("blockhost_runs", "Runs ended.", labels=["block", "outcome"])
        for labels, count in self._counts.runs.items():
            runs.add_metric(labels, count)
        yield runs
        durations = HistogramMetricFamily(
            "blockhost_run_duration_seconds", "From the call to its last frame.", labels=["block"]
        )
        bounds = [*map(str, DURATION_BUCKETS), "+Inf"]
        for block, counts in self._counts.buckets.items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            durations.add_metric([block], buckets, self._counts.seconds[block])
        yield durations


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"blockhost_{name}", text, value=value)


def _counter(name: str, text: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"blockhost_{name}", text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
