"""Medians, their spread, and the verdict on each target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.targets import TARGETS, Target


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))

    def inverse(self) -> "Spread":
        return Spread(1 / self.median, 1 / self.high, 1 / self.low)


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: Spread
    theirs: Spread | None
    figure: Spread
    """What the target's bound applies to."""

    @property
    def ratio(self) -> Spread:
        """Our figure over theirs."""
        return self.figure.inverse() if self.target.rule == "cheaper" else self.figure

    @property
    def met(self) -> bool | None:
        if self.target.rule is None:
            return None
        if self.target.rule == "at most":
            return self.figure.median <= self.target.bound
        return self.figure.median >= self.target.bound


def judge(target: Target, row: dict) -> Verdict:
    """Judges a row against a target.

    The ratio is that of the two medians, which a reader can check. Its range is that of the ratios
    within each round, where both sides ran under the same conditions.
    """
    ours = [sample[target.metric] for sample in row[target.ours]]
    if target.theirs is None:
        return Verdict(target, Spread.of(ours), None, Spread.of(ours))
    theirs = [sample[target.metric] for sample in row[target.theirs]]
    above, below = (theirs, ours) if target.rule == "cheaper" else (ours, theirs)
    rounds = [a / b for a, b in zip(above, below, strict=True)]
    ratio = Spread(statistics.median(above) / statistics.median(below), min(rounds), max(rounds))
    return Verdict(target, Spread.of(ours), Spread.of(theirs), ratio)


def verdicts(rows: dict) -> dict[str, Verdict]:
    """Returns a verdict for each target whose cases were measured."""
    return {
        name: judge(target, rows[target.row])
        for name, target in TARGETS.items()
        if {target.ours, target.theirs or target.ours} <= rows.get(target.row, {}).keys()
    }
