"""What is measured, and the targets that the figures are held to."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.servers import BLOCKS, Server


@dataclass(frozen=True)
class Case:
    """One server under one load. `work` and `size` are the load generator's flags."""

    server: Server
    work: str
    size: int = 1
    concurrency: int = 1
    method: Literal["load", "once", "start", "idle"] = "load"


HOST, FLOOR = Server("blockhost", (BLOCKS,)), Server("floor")
FASTAPI, MCP = Server("fastapi"), Server("mcp")
_WITH_VAULT = Server("blockhost", (BLOCKS,), vault=True)
_ALL = (HOST, FLOOR, FASTAPI, MCP)


def _spin(workers: str) -> Case:
    server = Server("blockhost", (BLOCKS, "--workers", workers, "--max-workers", workers))
    return Case(server, "spin", 200_000, concurrency=8)


# The cases of a row take turns, round after round, on servers that were started for that row.
ROWS: dict[str, dict[str, Case]] = {
    "tiny": {
        **{s.kind: Case(s, "tiny", concurrency=32) for s in _ALL},
        "fastapi unstreamed": Case(FASTAPI, "whole", concurrency=32),
    },
    "latency": {s.kind: Case(s, "tiny") for s in _ALL},
    "stream": {s.kind: Case(s, "count", 50_000) for s in (HOST, FASTAPI)},
    "prompt": {s.kind: Case(s, "stamp", 50_000, method="once") for s in (HOST, FASTAPI)},
    "batch": {
        "blockhost": Case(HOST, "batch", 5_000),
        "fastapi": Case(FASTAPI, "tiny", concurrency=32),
    },
    "credential": {
        "credential": Case(_WITH_VAULT, "keyed", concurrency=32),
        "no credential": Case(_WITH_VAULT, "tiny", concurrency=32),
    },
    "large": {
        f"{s.kind} {size} MB": Case(s, "echo", size * 1_000_000)
        for size in (1, 10, 16)
        for s in (HOST, FASTAPI)
    },
    "files": {
        f"{s.kind} {size} MB": Case(s, "file", size * 1_000_000, method="once")
        for size in (100, 1000)
        for s in (HOST, FASTAPI)
    },
    "cpu": {"2 workers": _spin("2"), "1 worker": _spin("1")},
    "start": {s.kind: Case(s, "starter", method="start") for s in (Server("blockhost"), FASTAPI)},
    "memory": {
        s.kind: Case(s, "starter", concurrency=32, method="idle")
        for s in (Server("blockhost", ("--workers", "2")), FASTAPI)
    },
}


def rounds_of(row: str, rounds: int) -> int:
    """Returns how many of the rounds this row takes. One round of `files` takes many seconds."""
    return min(rounds, 5) if row == "files" else rounds


@dataclass(frozen=True)
class Target:
    """A bound on `ours / theirs`, or on `ours` itself if there is no `theirs`."""

    title: str
    row: str
    metric: str
    theirs: str | None
    rule: Literal["at most", "at least", "cheaper"] | None = None
    """With `cheaper` the ratio is `theirs / ours`. With none, the figure is only reported."""
    bound: float = 0
    ours: str = "blockhost"


def _large(size: int) -> Target:
    title, ours, theirs = f"{size} MB echoed: CPU", f"blockhost {size} MB", f"fastapi {size} MB"
    return Target(title, "large", "cpu_us", theirs, "at most", 1.5, ours)


_TINY, _ALONE = "Tiny run, 32 at once: CPU", "Tiny run, one at a time: latency"
_FILE = "1 GB file in and out: CPU"
TARGETS = {
    "tiny-floor": Target(_TINY, "tiny", "cpu_us", "floor", "at most", 1.35),
    "tiny-mcp": Target(_TINY, "tiny", "cpu_us", "mcp", "cheaper", 1.7),
    "tiny-fastapi": Target(_TINY, "tiny", "cpu_us", "fastapi"),
    "tiny-unstreamed": Target(_TINY, "tiny", "cpu_us", "fastapi unstreamed"),
    "latency-floor": Target(_ALONE, "latency", "median_us", "floor", "at most", 1.6),
    "latency-fastapi": Target(_ALONE, "latency", "median_us", "fastapi"),
    "stream": Target("50,000 values: CPU a value", "stream", "cpu_us", "fastapi", "cheaper", 2.5),
    "prompt": Target("50,000 values: delay of a value", "prompt", "median_us", "fastapi"),
    "batch": Target("Batch of 5,000: CPU a run", "batch", "cpu_us", "fastapi", "cheaper", 5),
    "credential": Target(
        "Tiny run with a credential: CPU",
        "credential",
        "cpu_us",
        "no credential",
        "at most",
        1.15,
        "credential",
    ),
    "large-1": _large(1),
    "large-16": _large(16),
    # Ten times the size should cost about ten times as much. The bound is higher because 1 MB fits
    # the CPU's caches and 10 MB does not.
    "scaling": Target(
        "10 MB echoed: CPU", "large", "cpu_us", "blockhost 1 MB", "at most", 13, "blockhost 10 MB"
    ),
    "files": Target(
        _FILE, "files", "cpu_us", "fastapi 1000 MB", "at most", 1.5, "blockhost 1000 MB"
    ),
    "files-scaling": Target(
        _FILE, "files", "cpu_us", "blockhost 100 MB", "at most", 12, "blockhost 1000 MB"
    ),
    "cpu": Target(
        "CPU-bound, 2 workers: runs", "cpu", "per_second", "1 worker", "at least", 1.7, "2 workers"
    ),
    "start": Target("Start to first answer", "start", "start_us", "fastapi", "at most", 1.5),
    "memory": Target("Idle memory, 2 workers: PSS", "memory", "pss_mb", None, "at most", 130),
    "memory-fastapi": Target("Idle memory, 2 workers: PSS", "memory", "pss_mb", "fastapi"),
}
