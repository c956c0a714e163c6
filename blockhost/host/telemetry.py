"""Where the host's logs, counts and spans go."""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from blockhost.host.logs import Log
from blockhost.model.run import LogLine

if TYPE_CHECKING:
    from blockhost.host.tracing import Tracing

DURATION_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0)


class Counts:
    """The plain counters that calls add to. `metrics` reads them when it is scraped."""

    def __init__(self) -> None:
        self.refusals: Counter[str] = Counter()
        self.runs: Counter[tuple[str, str]] = Counter()
        self.buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(DURATION_BUCKETS) + 1))
        self.seconds: dict[str, float] = defaultdict(float)

    def add_run(self, block: str, outcome: str, seconds: float) -> None:
        self.runs[block, outcome] += 1
        self.buckets[block][bisect_left(DURATION_BUCKETS, seconds)] += 1
        self.seconds[block] += seconds


class Telemetry:
    def __init__(self, log: Log, tracing: "Tracing | None") -> None:
        self.log = log
        self.tracing = tracing
        self.counts: Counts | None = None
        """None while nothing serves the metrics, so that runs do not pay for them."""

    def on_stray_line(self, line: LogLine, pid: int) -> None:
        if line.level >= self.log.level:
            self.log.write(line.level, line.text, {"logger": line.source, "worker": pid})

    def on_span(self, span: dict[str, Any]) -> None:
        if self.tracing:
            self.tracing.export(span)
