"""A soak on loopback: `python -m tests.soak.soak`, or `make soak`.

It makes mixed calls in rounds, with timeouts, cancels, batches and worker kills. After each round
it audits the blocks' journal and measures the idle host. The first few rounds replace no
worker, so that a leak in a worker has time to show. A burst of calls comes before and after.
"""

import argparse
import asyncio
import contextlib
import json
import math
import random
import re
import resource
import sys
import tempfile
from pathlib import Path
from time import monotonic

import psutil

from tests.soak.caller import Caller
from tests.soak.connection import Connection
from tests.soak.journal import Journal
from tests.soak.levels import WORKERS, growth, read_level
from tests.soak.mix import BLOCK_NAMES, Plan, deal
from tests.support.host import Host
from tests.support.probes import metric, workers

BLOCKS = Path(__file__).parent / "blocks"
FLAGS = (
    *("--admin-listen", "127.0.0.1:0", "--log-level", "warning", "--pass-env", "SOAK_FOLDER"),
    *("--workers", WORKERS, "--max-workers", 8, "--worker-idle", 1),
)
CALLERS = 64
# The soak adds rounds to stay below this, which bounds its own memory.
MAX_CALLS_IN_A_ROUND = 20_000
_MAX_GENTLE_ROUNDS = 4
CANCEL_ALLOWANCE_SECONDS = 0.25
# A block that kept stalling may stay exclusive for 30 s. Nothing else here deserves longer.
RECOVERY_SECONDS = 45
BURST_RUNS_OF_A_BLOCK, BURST_RATIO = 30, 3


class Soak:
    def __init__(self, host, connection, folder, seed, timed, session_share):
        self.host, self.folder, self.timed = host, folder, timed
        self.dice = random.Random(seed)
        self.journal = Journal(folder / "journal", CANCEL_ALLOWANCE_SECONDS if timed else math.inf)
        self.caller = Caller(connection, self.journal, session_share, seed)
        self.problems = []

    async def run(self, calls, kills, rounds, minutes, dilute):
        before = await self.best_burst()
        self.caller.counts.clear()
        levels, gentle, began = [], min(rounds // 4, _MAX_GENTLE_ROUNDS), monotonic()
        for number in range(rounds):
            its_kills = _part(kills, number - gentle, rounds - gentle) if number >= gentle else 0
            plans = deal(self.dice, _part(calls, number, rounds), number >= gentle, dilute)
            await self.round(plans, its_kills)
            exclusive = metric(self.host, "blockhost_blocks_alone")
            levels.append(await asyncio.to_thread(read_level, self.host))
            _say(f"round {number + 1}, {monotonic() - began:.0f} s: {levels[-1]}, {exclusive=}")
            self.audit()
            if monotonic() - began > 60 * minutes and number + 1 < rounds:
                self.report([f"the time was up after {number + 1} of {rounds} rounds"])
                break
        counts = {**self.caller.counts, "kills": len(self.journal.kills)}
        _say(counts)
        self.report(growth(levels) + (growth(levels[:gentle]) if gentle else []))
        await self.recover()
        after = await self.best_burst()
        _say(f"the burst took {before:.2f} s before the faults and {after:.2f} s after them")
        if self.timed and after > BURST_RATIO * before:
            self.report([f"the burst took over {BURST_RATIO} times as long as before"])
        return counts

    async def round(self, plans, kills):
        kill_at = set(self.dice.sample(range(len(plans)), kills))
        queue = enumerate(plans)

        async def keep_calling():
            for index, plan in queue:
                if index in kill_at:
                    self.kill()
                await self.caller.call(plan)

        await asyncio.gather(*(keep_calling() for _ in range(CALLERS)))

    def kill(self):
        # Only those that have started: killing each at birth rightly turns readiness off.
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            started = [w for w in workers(self.host) if sum(w.cpu_times()[:2]) > 0.05]
            victim, now = self.dice.choice(started), monotonic()
            victim.kill()
            self.journal.kills.setdefault(victim.pid, now)

    async def recover(self):
        """Makes harmless calls of every block until none is exclusive any more."""
        began, plans = monotonic(), [Plan(name, {"gate": "/"}) for name in BLOCK_NAMES]
        while True:
            await self.round(plans * 5, kills=0)
            if not metric(self.host, "blockhost_blocks_alone"):
                return _say(f"no block was exclusive after {monotonic() - began:.0f} s")
            if monotonic() - began > RECOVERY_SECONDS:
                return self.report([f"a block was still exclusive after {RECOVERY_SECONDS} s"])
            await asyncio.sleep(0.5)

    async def best_burst(self):
        return min([await self.burst() for _ in range(3)])

    async def burst(self):
        """Returns how long it takes until many runs of every block are in progress at once."""
        gate, began = self.folder / "gate", monotonic()
        plans = [Plan(name, {"gate": str(gate)}) for name in BLOCK_NAMES if name != "Limited"]
        plans = plans * BURST_RUNS_OF_A_BLOCK + [Plan("Limited", {"gate": str(gate)})] * 3
        under_way = [asyncio.Event() for _ in plans]
        pairs = zip(plans, under_way, strict=True)
        calls = asyncio.gather(*(self.caller.call(plan, event.set) for plan, event in pairs))
        try:
            await asyncio.wait_for(asyncio.gather(*(event.wait() for event in under_way)), 30)
        except TimeoutError:
            reached = sum(event.is_set() for event in under_way)
            self.report([f"a burst reached only {reached} of {len(plans)} runs at once"])
        seconds = monotonic() - began
        gate.touch()
        await calls
        gate.unlink()
        return seconds

    def audit(self):
        self.report(self.caller.problems + self.journal.audit())
        self.caller.problems.clear()
        strays = self.caller.session.strays
        self.report([f"id {id} of the session had an event after its ending" for id in strays])
        strays.clear()

    def audit_log(self):
        """Reports each error in the host's log, and each worker's death that was not a kill."""
        with (self.folder / "log").open() as file:
            for line in map(json.loads, file):
                death = re.match(r"worker (\d+) (was killed|exited)", line["message"])
                if int(death[1]) not in self.journal.kills if death else line["level"] == "error":
                    self.report([f"the host logged {line}"])

    def report(self, problems):
        for problem in problems[:20]:
            _say(f"PROBLEM: {problem}")
        self.problems += problems[:20]


def _part(total, index, parts):
    return total * (index + 1) // parts - total * index // parts


def _say(text):
    print(text, flush=True)


async def soak(
    folder, calls, kills, seed, rounds=10, minutes=math.inf, timed=True, dilute=1, session_share=0.5
):
    """Returns the counts and the problems. Unless `timed`, nothing has to be quick."""
    rounds = max(rounds, math.ceil(calls / MAX_CALLS_IN_A_ROUND))
    (folder / "journal").write_bytes(b"")
    with (
        (folder / "log").open("wb") as log,
        Host(BLOCKS, *FLAGS, "--strict", env={"SOAK_FOLDER": folder}, stderr=log) as host,
    ):
        connect = asyncio.get_running_loop().create_connection
        transport, connection = await connect(Connection, *host.address.split(":"))
        with contextlib.closing(transport):
            run = Soak(host, connection, folder, seed, timed, session_share)
            counts = await run.run(calls, kills, rounds, minutes, dilute)
        assert host.stop() == 0
    run.audit()
    run.audit_log()
    served = run.journal.runs_by_worker
    _say(f"{served.total()} runs began in {len(served)} workers, {max(served.values())} in one")
    _say(f"the latest start after a cancel came {run.journal.longest_after_cancel:.3f} s after it")
    _say(f"the soak itself used {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return counts, run.problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("calls", 100_000), ("kills", 50), ("seed", 1), ("rounds", 10)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--minutes", type=float, default=60, help="begin no round after this")
    parser.add_argument("--dilute", type=int, default=1, help="make faults this many times rarer")
    parser.add_argument(
        "--session-share", type=float, default=0.5, help="the share of single runs on a session"
    )
    parser.add_argument("--keep", type=Path, help="a folder to keep the journal and the log in")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.pop("keep") or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        _, problems = asyncio.run(soak(folder, **options))
    _say("FAILED" if problems else "passed")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
