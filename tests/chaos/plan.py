"""What the chaos test sends, as a seed decides it, and what its callers report."""

import random
from typing import NamedTuple

import msgspec

REPLICAS = 3
KEYS_IN_GROUP = 8
WAYS = ("run", "session", "batch", "attach")
# Large enough to travel in pieces.
_LARGE = 1_200_000


class Job(msgspec.Struct):
    """The input of one key."""

    folder: str
    outputs: int
    pause: float
    padding: int
    fails: bool
    gate: str


class Order(msgspec.Struct):
    """Tells a caller to follow each of these keys to its ending, or else to cancel or get it."""

    way: str
    replica: int
    """The first to try. Each later call goes to the next."""
    group: str
    jobs: dict[str, Job]
    id: int = 0


class Ending(NamedTuple):
    code: str
    block_started: bool
    digest: str
    """Of the whole final frame. Empty if the answer had none."""


class Sighting(msgspec.Struct, tag=True):
    """What one call saw of one key, even if the call then broke."""

    key: str
    way: str
    replica: int
    skipped: int = 0
    run_id: str = ""
    attached: bool = False
    outputs: list[tuple[str, int]] = []
    """Each value without its padding, and the length of that."""
    ending: Ending | None = None

    @property
    def count(self):
        return self.skipped + len(self.outputs)


class Following(msgspec.Struct, tag=True):
    """The caller has the first output of a run that now waits for its gate."""

    key: str


class Broken(msgspec.Struct, tag=True):
    """A call was refused or cut off."""

    way: str
    status: str
    message: str


class Finished(msgspec.Struct, tag=True):
    order: int


Report = Sighting | Following | Broken | Finished


def orders_for(seed, group, folder, gate=""):
    """Returns the orders for one group of keys, which are all given at once.

    The keys are those of a batch's items, so that a batch and single calls compete for them.
    """
    rng = random.Random(f"{seed} {group}")
    jobs = {f"{group}/{n}": _job(rng, str(folder), gate) for n in range(KEYS_IN_GROUP)}
    replicas = rng.sample(range(REPLICAS), REPLICAS)
    orders = [Order(rng.choice(WAYS[:3]), replica, group, jobs) for replica in replicas]
    if rng.random() < 0.5:
        orders.append(Order("attach", rng.choice(replicas), group, jobs))
    if not gate and rng.random() < 0.3:
        key = max(jobs, key=lambda key: jobs[key].outputs * jobs[key].pause)
        orders.append(Order("cancel", rng.choice(replicas), group, {key: jobs[key]}))
    return orders


def _job(rng, folder, gate):
    if gate:
        return Job(folder, 3, 0.0, 0, False, gate)
    padding = rng.choices([0, 20_000, _LARGE], [190, 9, 1])[0]
    pause = rng.choice([0.0, 0.0, 0.01, 0.1, 0.3])
    return Job(folder, rng.randint(0, 5), pause, padding, rng.random() < 0.05, "")
