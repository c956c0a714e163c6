"""Medians, their spread, and the verdict on each target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.rows import TARGETS, Target


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: Spread
    theirs: Spread | None
    figure: Spread
    """What the target's bound applies to."""

    @property
    def met(self) -> bool | None:
        if self.target.rule is None:
            return None
        if self.target.rule == "at most":
            return self.figure.median <= self.target.bound
        return self.figure.median >= self.target.bound


def judge(target: Target, row: dict) -> Verdict:
    """Judges a row against a target.

    Ratios are taken within each round, so that both sides ran under the same conditions.
    """
    ours = [sample[target.metric] for sample in row[target.ours]]
    if target.theirs is None:
        return Verdict(target, Spread.of(ours), None, Spread.of(ours))
    theirs = [sample[target.metric] for sample in row[target.theirs]]
    pairs = zip(ours, theirs, strict=True)
    ratios = [b / a if target.rule == "cheaper" else a / b for a, b in pairs]
    return Verdict(target, Spread.of(ours), Spread.of(theirs), Spread.of(ratios))


def verdicts(rows: dict) -> dict[str, Verdict]:
    """Returns a verdict for each target whose cases were measured."""
    return {
        name: judge(target, rows[target.row])
        for name, target in TARGETS.items()
        if {target.ours, target.theirs or target.ours} <= rows.get(target.row, {}).keys()
    }
