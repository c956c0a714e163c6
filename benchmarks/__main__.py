"""Measures blockhost beside bare gRPC, FastAPI and MCP. docs/performance.md has the method."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

from benchmarks import machine, publish, tables
from benchmarks.measure import Settings, measure_row
from benchmarks.rows import ROWS, rounds_of
from benchmarks.servers import NAMES, BenchError


def main() -> None:
    options = parse_options(sys.argv[1:])
    settings = Settings(options.rounds, options.seconds, shlex.split(options.serve_args))
    results = {
        "date": date.today().isoformat(),
        "machine": machine.describe(),
        "versions": machine.versions(),
        "rounds": settings.rounds,
        "seconds": settings.seconds,
        "rows": {},
    }
    start, others = time.monotonic(), machine.others_cpu_seconds()
    for row in options.rows:
        cases = {name: c for name, c in ROWS[row].items() if c.server.kind in options.servers}
        began = time.monotonic()
        try:
            results["rows"][row] = measure_row(
                cases, replace(settings, rounds=rounds_of(row, settings.rounds))
            )
        except BenchError as error:
            sys.exit("\n".join([f"bench: {row}: {error}", *getattr(error, "__notes__", ())]))
        print(f"{row}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    others = max(0, machine.others_cpu_seconds() - others)
    results["machine"]["cores_busy_otherwise"] = others / (time.monotonic() - start)
    results = publish.rounded(results)
    print(tables.details(results), tables.targets(results), tables.setup(results), sep="\n\n")
    if options.json:
        publish.save(results, options.json)
    if options.save:
        publish.save(results, publish.RESULTS)
        publish.write_pages()


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("--rows", type=_some_of(ROWS), default=list(ROWS), help=", ".join(ROWS))
    add("--servers", type=_some_of(NAMES), default=list(NAMES), help=", ".join(NAMES))
    add("--rounds", type=int, help="samples of each case (default 11)")
    add("--seconds", type=float, help="the length of a sample (default 0.5)")
    add("--quick", action="store_true", help="3 rounds of 0.3 s")
    add("--serve-args", default="", metavar="FLAGS", help="as in --serve-args='--workers 1'")
    add("--json", type=Path, metavar="FILE", help="write the samples here")
    add("--save", action="store_true", help="rewrite results.json, the docs and the README")
    options = parser.parse_args(arguments)
    rounds, seconds = (3, 0.3) if options.quick else (11, 0.5)
    options.rounds = rounds if options.rounds is None else options.rounds
    options.seconds = seconds if options.seconds is None else options.seconds
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    whole = options.rows == list(ROWS) and options.servers == list(NAMES)
    if options.save and (options.serve_args or not whole):
        parser.error("--save needs every row and server, and no --serve-args")
    return options


def _some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = {name.strip() for name in text.split(",")}
        if unknown := sorted(chosen - set(names)):
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(names)}")
        return [name for name in names if name in chosen]

    return parse


if __name__ == "__main__":
    main()
