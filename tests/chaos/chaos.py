"""Sends each key several times at once to three replicas, while their parts are killed.

`make chaos` runs it with 10,000 keys. The seed decides the requests and the order of the faults,
but not their timing.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.chaos import judge
from tests.chaos.callers import Callers
from tests.chaos.faults import FAULTS, PATIENCE_SECONDS, Target
from tests.chaos.plan import KEYS_IN_GROUP, REPLICAS, WAYS, Order, orders_for
from tests.chaos.pool import Pool
from tests.support.postgres import Postgres

_ORDERS_AT_ONCE = 60
# A slow machine can have a healthy host declared lost, and a fault then misses its run.
_MOST_MISSES = 10


class Chaos:
    def __init__(self, seed, keys, rounds, folder, pool):
        self.problems = []
        self.faults, self.hits = Counter(), Counter()
        self._seed, self._rounds, self._rng = seed, rounds, random.Random(seed)
        self._groups_for_each_fault = math.ceil(keys / KEYS_IN_GROUP / rounds / len(FAULTS))
        self._folder, self._pool = folder, pool
        self._journal = judge.Journal(folder)
        self._groups = []

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            self._callers = Callers(self._pool.addresses, tasks)
            try:
                await asyncio.gather(*map(self._pool.start, range(REPLICAS)), self._callers.start())
                await self._do_harm()
                await self._send_again()
            except TimeoutError as error:
                reason = str(error) or "for a paused host to be declared lost"
                self.problems.append(f"waited for {PATIENCE_SECONDS} s: {reason}")
            finally:
                await self._callers.close()

    async def _do_harm(self):
        """Each round has every fault. The last repeats a fault until it has hit a run."""
        for rounds_left in reversed(range(self._rounds)):
            for fault in self._rng.sample(FAULTS, len(FAULTS)):
                name = fault.__name__.replace("_", " ")
                for _ in range(1 if rounds_left else _MOST_MISSES):
                    self.faults[name] += 1
                    self.hits[name] += await self._strike(fault, name)
                    if self.hits[name]:
                        break

    async def _strike(self, fault, name):
        """Returns whether the run at which the fault was aimed ended as it should.

        Other keys are sent just before the fault, during it and just after it.
        """
        callers, gate = self._callers, self._folder / f"gate{len(self._groups)}"
        key = next(iter(self._send_group(gate.name).jobs))
        others = self._groups_for_each_fault - 1
        third, expected = others // 3, None

        def ending():
            return judge.ending_of(callers.sightings[key])

        await _patiently(lambda: callers.followers[key] or ending(), lambda: f"for {key} to begin")
        await self._send(others - 2 * third, self._rng.uniform(0.1, 0.6))
        if not ending():
            worker = self._journal.read().began[key][0].worker
            if (replica := self._pool.replica_of(worker)) is not None:
                aims = key, gate, callers.followers[key][0], worker, replica
                target = Target(*aims, callers, self._pool, self._journal)
                expected, _ = await asyncio.gather(fault(target), self._send(third, 1.0))
        gate.touch()
        await self._send(third, 0.5)
        await self._settle(name)
        print(f"{name}: {key} ended with {ending()}", file=sys.stderr)
        return ending() == expected

    async def _send(self, groups, seconds):
        for _ in range(groups):
            self._send_group()
            await asyncio.sleep(seconds / groups)

    def _send_group(self, gate=""):
        orders = orders_for(self._seed, f"g{len(self._groups)}", self._folder, gate)
        self._groups.append(orders[0])
        self._callers.give(orders)
        return orders[0]

    async def _settle(self, after):
        """Waits for every order, since otherwise the next fault could end a call that hangs."""
        callers = self._callers

        def describe():
            left = [callers.orders[id] for id in callers.unfinished]
            return f"after {after}, for {[(each.way, each.group) for each in left[:10]]}"

        await _patiently(lambda: not callers.unfinished, describe)

    async def _send_again(self):
        """Sends every key once more, now that all losses are declared and all hosts are back."""
        ways = itertools.cycle(itertools.product(("batch", "run", "session"), range(REPLICAS)))
        for group in self._groups:
            way, replica = next(ways)
            both = (way, "get") if way == "batch" else (way,)
            self._callers.give([Order(each, replica, group.group, group.jobs) for each in both])
            if len(self._callers.unfinished) >= _ORDERS_AT_ONCE:
                await self._settle("the end")
        await self._settle("the end")

    def verdict(self):
        """Judges every key, and returns the figures and the problems."""
        callers, journal = self._callers, self._journal.read()
        cancelled = {key for each in callers.orders if each.way == "cancel" for key in each.jobs}
        jobs = {key: job for group in self._groups for key, job in group.jobs.items()}
        keys_with = defaultdict(list)
        for key, job in jobs.items():
            facts = journal.began[key], bool(journal.finished[key]), key in cancelled
            if problem := judge.problem_with(job, callers.sightings[key], *facts):
                keys_with[problem].append(key)
        for problem, keys in keys_with.items():
            self.problems.append(f"{len(keys)} keys, such as {keys[0]}: {problem}")
        broken = Counter()
        for (way, status, message), count in callers.broken.items():
            broken[status] += count
            if not _is_expected(way, status):
                self.problems.append(f"{count} calls ({way}) ended with {status}: {message}")
        # The block's own failures are logged with a traceback too.
        lines = "".join(self._pool.logs).splitlines()
        surprises = [line for line in lines if "Traceback" in line and "chaotic.py" not in line]
        self.problems += [f"a host logged {line}" for line in surprises[:5]]
        sightings = [each for key in jobs for each in callers.sightings[key]]
        ways = Counter(each.way for each in sightings)
        self.problems += [f"no call went by {way}" for way in (*WAYS, "cancel") if not ways[way]]
        self.problems += [f"{name} hit no run" for name, hits in self.hits.items() if not hits]
        endings = Counter(judge.ending_of(callers.sightings[key]) for key in jobs)
        return {
            "keys": len(jobs),
            "blocks begun": sum(map(len, journal.began.values())),
            "answers": dict(ways),
            "answers that were cut off": sum(not each.ending for each in sightings),
            "calls that were refused or cut off": dict(broken),
            "endings": dict(endings),
            "faults": dict(self.faults),
            "hits": dict(self.hits),
            "problems": self.problems,
        }


def _is_expected(way, status):
    is_early = status == "NOT_FOUND" and way in ("attach", "cancel")
    # gRPC gives any of these for a host that has just gone. A host's own fault is in its log.
    return is_early or status in ("UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN")


async def _patiently(condition, describe):
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not condition():
                await asyncio.sleep(0.03)
    except TimeoutError:
        raise TimeoutError(describe()) from None


def run(seed, keys, rounds, durable):
    with contextlib.ExitStack() as stack:
        # A longer path would not do for a unix socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        pool = Pool(stack.enter_context(Postgres(durable)), folder)
        chaos = Chaos(seed, keys, rounds, folder, pool)
        with contextlib.closing(pool):
            asyncio.run(chaos.run())
        return chaos.verdict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keys", type=int, default=10_000, help="the fewest to send")
    parser.add_argument("--rounds", type=int, default=5, help="how often each fault happens")
    options, began = parser.parse_args(), time.monotonic()
    verdict = run(options.seed, options.keys, options.rounds, durable=True)
    print(json.dumps(verdict | {"seconds": round(time.monotonic() - began)}, indent=2))
    return bool(verdict["problems"])


if __name__ == "__main__":
    sys.exit(main())
