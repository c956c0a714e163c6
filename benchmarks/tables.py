"""Results as Markdown, for the terminal, the docs and the README."""

import math
import textwrap
from collections.abc import Iterable, Sequence

from benchmarks.servers import NAMES
from benchmarks.stats import Spread, Verdict, verdicts

TIMES = "\N{MULTIPLICATION SIGN}"
_TO = "\N{EN DASH}"


def number(value: float) -> str:
    """Formats a number with three significant digits, or with all those before the point."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, min(digits, 2))}f}"


def amount(metric: str, spread: Spread, *, with_range: bool = True) -> str:
    units = {"per_second": "/s", "pss_mb": " MB", "generator_cores": "", "ratio": TIMES}
    scale, unit = (1000, " ms") if spread.median >= 3000 else (1, " µs")
    if metric in units:
        scale, unit = 1, units[metric]
    median, low, high = (number(x / scale) for x in (spread.median, spread.low, spread.high))
    return f"{median}{unit} ({low}{_TO}{high})" if with_range else f"{median}{unit}"


def label(case: str) -> str:
    first, space, rest = case.partition(" ")
    return NAMES.get(first, first) + space + rest


def targets(results: dict) -> str:
    head = ("Work", "blockhost", "Against", "Ratio", "Target", "Result")
    return _table(head, map(_target_row, verdicts(results["rows"]).values()))


def _target_row(verdict: Verdict) -> Sequence[str]:
    target = verdict.target
    against = ratio = goal = ""
    if verdict.theirs:
        against = (
            f"{label(target.theirs)}: {amount(target.metric, verdict.theirs, with_range=False)}"
        )
        ratio = amount("ratio", verdict.figure)
    if target.rule == "cheaper":
        ratio = _saving(verdict.figure)
        goal = f"at least {target.bound:g}{TIMES} cheaper"
    elif target.rule:
        goal = f"{target.rule} {target.bound:g}{TIMES if verdict.theirs else ' MB'}"
    ours = amount(target.metric, verdict.ours, with_range=not verdict.theirs)
    result = {True: "met", False: "**missed**", None: ""}[verdict.met]
    return target.title, ours, against, ratio, goal, result


def _saving(ratio: Spread) -> str:
    """Formats a ratio as a saving, or as a cost if it is below 1."""
    if ratio.median >= 1:
        return amount("ratio", ratio).replace(TIMES, f"{TIMES} cheaper")
    return amount("ratio", Spread(1 / ratio.median, 1 / ratio.high, 1 / ratio.low))


def details(results: dict) -> str:
    """Returns a table of every case that ran under load."""
    head = ("Row", "Case", "Server CPU", "Median latency", "p99", "Rate", "Generator, cores")
    ranged = {"cpu_us": True, "median_us": True, "p99_us": False, "per_second": False}
    ranged["generator_cores"] = False

    def cells(samples: list[dict]) -> Iterable[str]:
        for metric, with_range in ranged.items():
            yield amount(metric, Spread.of([s[metric] for s in samples]), with_range=with_range)

    rows = [
        (f"`{row}`", label(case), *cells(samples))
        for row, cases in results["rows"].items()
        for case, samples in cases.items()
        if "cpu_us" in samples[0]
    ]
    return _table(head, rows)


def setup(results: dict) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return _wrap(
        f"Measured on {results['date']} in {results['rounds']} rounds of {results['seconds']:g} s, "
        f"on {machine['cores']} cores ({machine['cpu']}) with {machine['memory_gb']:g} GB, "
        f"under {machine['system']}. Other work took "
        f"{machine['cores_busy_otherwise']:.1f} cores meanwhile. Versions: {versions}."
    )


def headline(results: dict) -> str:
    found = verdicts(results["rows"])

    def compared(name: str) -> str:
        verdict = found[name]
        ratio = verdict.figure.median
        if verdict.target.rule == "cheaper":
            ratio = 1 / ratio
        if round(ratio, 1) == 1:
            return "the same cost"
        return f"{1 / ratio:.1f}{TIMES} cheaper" if ratio < 1 else f"{ratio:.1f}{TIMES} the cost"

    rows = [
        ("A run in a batch of 5,000", "FastAPI, streaming each", compared("batch")),
        ("A value in a stream of 50,000", "FastAPI", compared("stream")),
        ("A tiny run", "the MCP Python SDK", compared("tiny-mcp")),
        ("A tiny run", "FastAPI, streaming", compared("tiny-fastapi")),
        ("A tiny run", "FastAPI, not streaming", compared("tiny-unstreamed")),
        ("A 16 MB value, in and out", "FastAPI", compared("large-16")),
    ]
    judged = [verdict.met for verdict in found.values() if verdict.met is not None]
    note = (
        f"That is the CPU of the whole server on {results['machine']['cores']} cores, with "
        f"validation, isolation and logging on. blockhost meets {sum(judged)} of its "
        f"{len(judged)} [targets](docs/performance.md)."
    )
    return _table(("Work", "Against", "blockhost"), rows) + "\n\n" + _wrap(note)


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
