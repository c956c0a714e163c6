"""Takes the samples: one for each case in each round."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import usage
from benchmarks.rows import Case
from benchmarks.servers import TOOLS, BenchError, Running, free_port, launch

Sample = dict[str, float]


@dataclass(frozen=True)
class Settings:
    rounds: int
    seconds: float
    serve_args: Sequence[str] = ()
    generator: Path = TOOLS / "load"

    def shortened(self) -> "Settings":
        return replace(self, seconds=self.seconds / 4)


def measure_row(cases: dict[str, Case], settings: Settings) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {name: [] for name in cases}
    with ExitStack() as stack:
        running = {
            server: stack.enter_context(launch(server, free_port(), settings.serve_args))
            for server in {c.server for c in cases.values() if c.method in ("load", "once")}
        }
        for server in running.values():
            server.await_listener()
        # A short first round is not counted. It pays for imports and caches bytecode.
        for case in cases.values():
            _sample(case, running.get(case.server), settings.shortened())
        for name in turns(list(cases), settings.rounds):
            samples[name].append(_sample(cases[name], running.get(cases[name].server), settings))
    return samples


def turns(names: list[str], rounds: int) -> Iterator[str]:
    """Yields the cases in the order in which they run.

    Every other round runs backwards, so that a drift in the machine's speed favours no case.
    """
    for number in range(rounds):
        yield from reversed(names) if number % 2 else names


def _sample(case: Case, server: Running | None, settings: Settings) -> Sample:
    if server:
        return _under_load(case, server, settings)
    return _start(case, settings) if case.method == "start" else _idle(case, settings)


def _under_load(case: Case, server: Running, settings: Settings) -> Sample:
    seconds = 0 if case.method == "once" else settings.seconds
    with _generator(case, server.port, seconds, settings) as generator:
        before = usage.cpu_seconds(server.process.pid)
        generator.release()
        report = generator.report()
        time.sleep(0.02)  # What a server does after its last answer counts too.
        cpu = usage.cpu_seconds(server.process.pid) - before
    return {
        "cpu_us": cpu / report["units"] * 1e6,
        "median_us": report["median_us"],
        "p99_us": report["p99_us"],
        "per_second": report["units"] / report["seconds"],
        "generator_cores": report["cpu_seconds"] / report["seconds"],
    }


def _start(case: Case, settings: Settings) -> Sample:
    port = free_port()
    with _generator(case, port, 0, settings) as generator:
        generator.release()
        with launch(case.server, port, settings.serve_args) as server:
            generator.report()
            seconds = time.perf_counter() - server.launched_at
            cores = usage.cpu_seconds(server.process.pid) / seconds
            busy = 100 * cores / len(os.sched_getaffinity(0))
            return {"start_us": seconds * 1e6, "busy_percent": busy}


def _idle(case: Case, settings: Settings) -> Sample:
    """Measures idle memory after some calls, since a worker that has run no block is smaller."""
    with launch(case.server, free_port(), settings.serve_args) as server:
        server.await_listener()
        _under_load(case, server, settings.shortened())
        time.sleep(settings.seconds / 4)
        return {"pss_mb": usage.pss_bytes(server.process.pid) / 1e6}


@dataclass(frozen=True)
class _Generator:
    process: subprocess.Popen

    def release(self) -> None:
        print(file=self.process.stdin, flush=True)

    def report(self) -> dict[str, float]:
        return json.loads(self.line())

    def line(self) -> str:
        if line := self.process.stdout.readline():
            return line
        raise BenchError(self.process.stderr.read().strip())


@contextmanager
def _generator(case: Case, port: int, seconds: float, settings: Settings) -> Iterator[_Generator]:
    """Starts the load generator, and yields it once it is warm and waits for the signal to go."""
    flags = {
        "server": case.protocol,
        "address": f"127.0.0.1:{port}",
        "work": case.work,
        "size": case.size,
        "concurrency": case.concurrency,
        "seconds": seconds,
        "warm-up": seconds / 8,
    }
    command = [settings.generator, "-gate", *(f"-{name}={value}" for name, value in flags.items())]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            generator = _Generator(process)
            generator.line()
            yield generator
        finally:
            process.kill()
