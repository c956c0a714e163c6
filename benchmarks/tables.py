"""Results as Markdown, for the terminal, the docs and the README."""

import math
import textwrap
from collections.abc import Iterable, Sequence

from benchmarks.servers import NAMES
from benchmarks.stats import Spread, Verdict, verdicts
from benchmarks.targets import Target

TIMES = "\N{MULTIPLICATION SIGN}"
_TO = "\N{EN DASH}"
_UNITS = {"per_second": "/s", "pss_mb": " MB", "busy_percent": "%", "generator_cores": ""}
_LABELS = {
    "session": "blockhost session",
    "http": "blockhost HTTP",
    "fastapi unstreamed": "plain FastAPI",
}
# The targets that the README shows, wins and losses alike.
_HEADLINE = {
    "session-plain": "A tiny run on a session, 32 at once",
    "session-crowd": "A tiny run on a session, 256 at once",
    "session-latency": "A tiny run on a session, alone (latency)",
    "tiny-unstreamed": "A tiny run as a call of its own",
    "batch": "A run in a batch of 5,000",
    "paced-session": "A value of 200 streams paced like a language model's, on a session",
    "paced": "A value of 200 paced streams, each a call of its own",
    "stream": "A value in a tight stream of 50,000",
    "large-16": "A 16 MB value, in and out",
}


def number(value: float) -> str:
    """Formats a number with three significant digits, or with all those before the point."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, min(digits, 2))}f}"


def amount(
    metric: str, spread: Spread, *, with_range: bool = True, like: Spread | None = None
) -> str:
    """Formats a figure. A time has the unit that suits `like`, so that the two can be compared."""
    scale, unit = (1000, " ms") if (like or spread).median >= 3000 else (1, " µs")
    if metric in _UNITS:
        scale, unit = 1, _UNITS[metric]
    median, low, high = (number(x / scale) for x in (spread.median, spread.low, spread.high))
    return f"{median}{unit} ({low}{_TO}{high})" if with_range else f"{median}{unit}"


def label(case: str) -> str:
    first, space, rest = case.partition(" ")
    return _LABELS.get(case) or NAMES.get(first, first) + space + rest


def targets(results: dict) -> str:
    head = ("Work", "blockhost", "Against", "blockhost is", "In single rounds", "Target", "Result")
    return _table(head, map(_target_row, verdicts(results["rows"]).values()))


def _target_row(verdict: Verdict) -> Sequence[str]:
    target, metric = verdict.target, verdict.target.metric
    result = {True: "met", False: "**missed**", None: ""}[verdict.met]
    if not verdict.theirs:
        goal = f"{target.rule} {target.bound:g}{_UNITS[metric]}"
        return target.title, amount(metric, verdict.ours), "", "", "", goal, result
    smaller = min(verdict.ours, verdict.theirs, key=lambda spread: spread.median)
    ours, theirs = (
        amount(metric, spread, with_range=False, like=smaller)
        for spread in (verdict.ours, verdict.theirs)
    )
    ratio, word = _comparison(verdict)
    return (
        target.title,
        ours,
        f"{label(target.theirs)}: {theirs}",
        "the same" if round(ratio.median, 2) == 1 else f"{number(ratio.median)}{TIMES} {word}",
        f"{number(ratio.low)}{_TO}{number(ratio.high)}",
        _goal(target),
        result,
    )


def _comparison(verdict: Verdict) -> tuple[Spread, str]:
    """Returns the larger figure over the smaller, and the word for which of them is ours."""
    ratio = verdict.ratio
    if _is_own_baseline(verdict.target):
        return ratio, "as much"
    is_better = (ratio.median > 1) == (verdict.target.metric == "per_second")
    return ratio if ratio.median >= 1 else ratio.inverse(), "better" if is_better else "worse"


def _goal(target: Target) -> str:
    if target.rule is None:
        return ""
    if _is_own_baseline(target):
        return f"{target.rule} {target.bound:g}{TIMES}"
    if target.rule == "at most":
        return f"at most {target.bound:g}{TIMES} worse" if target.bound > 1 else "no worse"
    return f"at least {target.bound:g}{TIMES} better"


def _is_own_baseline(target: Target) -> bool:
    """Returns whether the target compares blockhost with itself, doing less."""
    return target.theirs.startswith(("blockhost", "no "))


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
    rows = [_headline_row(work, found[name]) for name, work in _HEADLINE.items() if name in found]
    judged = [verdict.met for verdict in found.values() if verdict.met is not None]
    note = (
        f"That is the CPU of the whole server on {results['machine']['cores']} cores, with "
        "validation, isolation and logging on. FastAPI streams its answer, unless it is called "
        f"plain. blockhost meets {sum(judged)} of its "
        f"{len(judged)} [targets](docs/performance.md)."
    )
    return _table(("Work", "blockhost", "Against", "blockhost is"), rows) + "\n\n" + _wrap(note)


def _headline_row(work: str, verdict: Verdict) -> Sequence[str]:
    return work, *_target_row(verdict)[1:4]


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
