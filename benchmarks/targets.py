"""The targets that the figures are held to."""

from dataclasses import dataclass
from typing import Literal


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


_PLAIN = "fastapi unstreamed"
_SESSION, _CROWD = "Tiny run on a session, 32 at once: CPU", "The same, 256 at once: CPU"
_SESSION_ALONE = "The same, one at a time: latency"
_TINY, _ALONE = "Tiny run by `Run`, 32 at once: CPU", "Tiny run by `Run`, one at a time: latency"
_PACED, _PACED_RUN = "200 paced runs on a session", "200 paced runs by `Run`"
_FILE, _MEMORY = "1 GB file in and out: CPU", "Idle memory, 2 workers: PSS"
_START, _MANY = "Start to first answer", "Start with 500 block files"

TARGETS = {
    "session-plain": Target(_SESSION, "tiny", "cpu_us", _PLAIN, "cheaper", 1.3, "session"),
    "session-fastapi": Target(_SESSION, "tiny", "cpu_us", "fastapi", "cheaper", 3, "session"),
    "session-mcp": Target(_SESSION, "tiny", "cpu_us", "mcp", ours="session"),
    "session-crowd": Target(_CROWD, "crowd", "cpu_us", _PLAIN, "cheaper", 2.3, "session"),
    "session-latency": Target(
        _SESSION_ALONE, "latency", "median_us", _PLAIN, "at most", 2, "session"
    ),
    "tiny-floor": Target(_TINY, "tiny", "cpu_us", "floor", "at most", 1.35),
    "tiny-mcp": Target(_TINY, "tiny", "cpu_us", "mcp", "cheaper", 1.7),
    "tiny-fastapi": Target(_TINY, "tiny", "cpu_us", "fastapi"),
    "tiny-unstreamed": Target(_TINY, "tiny", "cpu_us", _PLAIN),
    "latency-floor": Target(_ALONE, "latency", "median_us", "floor", "at most", 1.6),
    "latency-fastapi": Target(_ALONE, "latency", "median_us", "fastapi"),
    "http": Target(
        "Tiny run over HTTP, 32 at once: CPU", "http", "cpu_us", _PLAIN, "at most", 1.3, "http"
    ),
    "paced-session": Target(
        f"{_PACED}: CPU a value", "paced", "cpu_us", "fastapi", "at most", 1.5, "session"
    ),
    "paced-session-delay": Target(
        f"{_PACED}: delay of a value", "paced", "median_us", "fastapi", ours="session"
    ),
    "paced": Target(f"{_PACED_RUN}: CPU a value", "paced", "cpu_us", "fastapi"),
    "paced-delay": Target(f"{_PACED_RUN}: delay of a value", "paced", "median_us", "fastapi"),
    "stream": Target("50,000 values: CPU a value", "stream", "cpu_us", "fastapi", "cheaper", 4),
    "prompt": Target("50,000 values: delay of a value", "prompt", "median_us", "fastapi"),
    "batch": Target("Batch of 5,000: CPU a run", "batch", "cpu_us", "fastapi", "cheaper", 7),
    "credential": Target(
        "Tiny run with a credential: CPU",
        "credential",
        "cpu_us",
        "no credential",
        "at most",
        1.15,
        "credential",
    ),
    "keyed": Target(
        "Keyed tiny run on SQLite: CPU", "keyed", "cpu_us", "no key", "at most", 2, "key"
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
    "start": Target(_START, "start", "start_us", "fastapi", "at most", 1.5),
    "start-release": Target(_START, "start", "start_us", "release", "at most", 1),
    "many": Target(_MANY, "many", "start_us", "release"),
    "many-cores": Target(
        f"{_MANY}: share of all cores", "many", "busy_percent", None, "at least", 80
    ),
    "memory": Target(_MEMORY, "memory", "pss_mb", None, "at most", 130),
    "memory-release": Target(_MEMORY, "memory", "pss_mb", "release", "at most", 1),
    "memory-fastapi": Target(_MEMORY, "memory", "pss_mb", "fastapi"),
}
