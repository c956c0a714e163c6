"""What is measured."""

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
    session: bool = False
    """Whether the runs share one `Session` call, instead of having a `Run` each."""

    @property
    def protocol(self) -> str:
        """The load generator's name for how it talks to the server."""
        if self.session:
            return "session"
        if self.server.http:
            return "http"
        return "blockhost" if self.server.kind == "release" else self.server.kind


HOST, FLOOR = Server("blockhost", (BLOCKS,)), Server("floor")
FASTAPI, MCP = Server("fastapi"), Server("mcp")
_WITH_VAULT = Server("blockhost", (BLOCKS,), vault=True)
_WITH_SQLITE = Server("blockhost", (BLOCKS, "--state", "sqlite:runs.db"))
_ALL = (HOST, FLOOR, FASTAPI, MCP)
_VERSIONS = ("blockhost", "release")


def _tiny(concurrency: int, *servers: Server) -> dict[str, Case]:
    return {
        "session": Case(HOST, "tiny", concurrency=concurrency, session=True),
        **{s.kind: Case(s, "tiny", concurrency=concurrency) for s in servers},
        "fastapi unstreamed": Case(FASTAPI, "whole", concurrency=concurrency),
    }


def _spin(workers: str) -> Case:
    server = Server("blockhost", (BLOCKS, "--workers", workers, "--max-workers", workers))
    return Case(server, "spin", 200_000, concurrency=8)


# The cases of a row take turns, round after round, on servers that were started for that row.
ROWS: dict[str, dict[str, Case]] = {
    "tiny": _tiny(32, *_ALL),
    "crowd": _tiny(256),
    "latency": _tiny(1, HOST, FLOOR, FASTAPI),
    "http": {
        "http": Case(Server("blockhost", (BLOCKS,), http=True), "tiny", concurrency=32),
        "fastapi unstreamed": Case(FASTAPI, "whole", concurrency=32),
    },
    "paced": {
        "session": Case(HOST, "paced", 50, concurrency=200, session=True),
        **{s.kind: Case(s, "paced", 50, concurrency=200) for s in (HOST, FASTAPI)},
    },
    "stream": {s.kind: Case(s, "count", 50_000) for s in (HOST, FASTAPI)},
    "prompt": {s.kind: Case(s, "stamp", 50_000, method="once") for s in (HOST, FASTAPI)},
    "batch": {
        "blockhost": Case(HOST, "batch", 5_000),
        "fastapi": Case(FASTAPI, "tiny", concurrency=32),
    },
    "credential": {
        "credential": Case(_WITH_VAULT, "credential", concurrency=32),
        "no credential": Case(_WITH_VAULT, "tiny", concurrency=32),
    },
    "keyed": {
        "key": Case(_WITH_SQLITE, "keyed", concurrency=32),
        "no key": Case(_WITH_SQLITE, "tiny", concurrency=32),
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
    "start": {
        s.kind: Case(s, "starter", method="start") for s in (*map(Server, _VERSIONS), FASTAPI)
    },
    "many": {
        kind: Case(Server(kind, generated_blocks=500), "generated", method="start")
        for kind in _VERSIONS
    },
    "memory": {
        s.kind: Case(s, "starter", concurrency=32, method="idle")
        for s in (*(Server(kind, ("--workers", "2")) for kind in _VERSIONS), FASTAPI)
    },
}


def rounds_of(row: str, rounds: int) -> int:
    """Returns how many of the rounds this row takes. Slow rows and steady ones take fewer."""
    return min(rounds, {"files": 3, "many": 3, "memory": 3, "prompt": 5}.get(row, rounds))
