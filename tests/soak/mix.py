"""Which calls the soak makes, and what each must give."""

import json
import math
from typing import NamedTuple


class Plan(NamedTuple):
    """One call. Its runs have the same input, apart from their numbers."""

    block: str
    data: dict = {}  # noqa: RUF012
    code: str = "DONE"
    """How a run ends if no timeout, cancel or kill comes first."""
    timeout: float = 0
    cancel_after: float | None = None
    items: int = 0
    """The length of a batch, or 0 for a single run."""

    def input(self, number):
        return json.dumps({"number": number, **self.data}, ensure_ascii=False)

    def outputs(self, number):
        if self.code == "INVALID_INPUT":
            return []
        if self.block in ("Fail", "LeaveTask") or "gate" in self.data:
            return [number]
        if self.block in ("Count", "Limited"):
            return [number, *([number, index] for index in range(self.data.get("count", 1)))]
        if self.block == "Large":
            return [number, self.data["text"] * self.data["count"]]
        return [number, f"{number}\n" if self.block == "Redirect" else "end"]


TINY = Plan("Tiny")
_WAIT = Plan("Count", {"seconds": 600})
_SLOW_STEP = Plan("PlainDef", {"seconds": 0.3})
_BRIEF = Plan("BlockBriefly", {"seconds": 0.03})
_LIMITED = Plan("Limited", {"seconds": 0.02})
_LARGE = Plan("Large", {"text": "é" * 300_000, "count": 6})
_STALL = Plan("KeepStalling", {"seconds": 0.35})

# How many of 10,000 calls follow each plan. The rest are tiny. A timeout or a cancel comes at a
# random time up to the one that is given here.
_ALWAYS = [
    (300, Plan("Count", {"count": 3, "seconds": 0.002})),
    (30, Plan("Count", {"count": 300})),
    (100, Plan("Fail", code="BLOCK_FAILED")),
    (100, Plan("Tiny", {"count": "many"}, code="INVALID_INPUT")),
    (100, Plan("Talk")),
    (50, Plan("Redirect")),
    (50, Plan("NewInput")),
    (20, Plan("ChangeFolder")),
    (20, Plan("StallOnce")),
    (20, Plan("ImportLazily")),
    (20, Plan("KeepStalling")),
    (15, _BRIEF),
    (50, _LIMITED),
    (100, Plan("PlainDef")),
    (2, _LARGE),
    (0.2, Plan("Large", {"text": "x" * 13 * 2**20, "count": 1})),
    # Timeouts.
    (100, TINY._replace(timeout=0.005)),
    (50, _WAIT._replace(timeout=0.05, code="TIMEOUT")),
    (10, _SLOW_STEP._replace(timeout=0.1)),
    (10, _BRIEF._replace(timeout=0.05)),
    (20, _LIMITED._replace(timeout=0.03)),
    (3, Plan("CheckSlowly", {"seconds": 0.15}, timeout=0.1)),
    # Cancels.
    (1, Plan("CheckSlowly", {"seconds": 0.6}, cancel_after=0.2)),
    (150, TINY._replace(cancel_after=0.005)),
    (200, _WAIT._replace(cancel_after=0.05)),
    (10, Plan("Count", {"count": 5000}, cancel_after=0.02)),
    (20, _SLOW_STEP._replace(cancel_after=0.1)),
    (10, _BRIEF._replace(cancel_after=0.05)),
    (20, _LIMITED._replace(cancel_after=0.03)),
    (1, _LARGE._replace(cancel_after=0.05)),
    # Batches.
    (40, TINY._replace(items=20)),
    (2, Plan("PlainDef", items=20)),
    (1, _BRIEF._replace(items=10)),
    (3, _WAIT._replace(items=20, timeout=0.05, code="TIMEOUT")),
    (3, _WAIT._replace(items=20, cancel_after=0.05)),
    (1, _BRIEF._replace(items=20, cancel_after=0.1)),
    (1, _LIMITED._replace(items=20, cancel_after=0.1)),
]
# The host replaces a worker after these.
_DAMAGING = [
    (2, Plan("LeaveTask", timeout=0.2, code="TIMEOUT")),
    (3, Plan("LeakDescriptors", {"count": 500})),
]
BLOCK_NAMES = sorted({plan.block for _, plan in _ALWAYS + _DAMAGING})


def deal(dice, calls, damaging, dilute=1):
    """Returns the plans of one round in random order. Every kind of call comes at least once.

    With `dilute`, calls that are not tiny are that many times rarer.
    """
    plans = []
    for share, plan in _ALWAYS + (_DAMAGING if damaging else []):
        count = math.ceil(share * calls / 10_000 / dilute)
        plans += [_with_random_times(dice, plan) for _ in range(count)]
    stalls = 6 + calls // 5000
    plans += [TINY] * (calls - stalls - len(plans))
    dice.shuffle(plans)
    # One block keeps stalling for a part of each round, and behaves in the rest.
    for _ in range(stalls):
        plans.insert(dice.randrange(calls // 4), _STALL)
    return plans


def _with_random_times(dice, plan):
    if plan.cancel_after:
        return plan._replace(cancel_after=plan.cancel_after * dice.random())
    if plan.timeout:
        return plan._replace(timeout=plan.timeout * dice.uniform(0.05, 1))
    return plan
