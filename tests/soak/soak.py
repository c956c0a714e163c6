"""A bounded soak on loopback: `python -m tests.soak.soak`, or `make soak`.

Mixed calls, cancellations and worker kills, in rounds. Each uncancelled call must get one final
frame and only its own outputs, in order. After each round the host must be back where it was.
"""

import argparse
import asyncio
import contextlib
import json
import random
import time
from collections import Counter, defaultdict
from typing import NamedTuple

import grpc
import psutil

from blockhost.process.allocator import TRIM_SECONDS
from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as rpc
from tests.support.host import Host, Result, request, wait_for
from tests.support.probes import BLOCKS, metric, workers

ROUNDS, CALLERS, WORKERS = 10, 32, 2
FLAGS = ("--admin-listen", "127.0.0.1:0", "--workers", WORKERS, "--worker-idle", "0.3")


class Level(NamedTuple):
    front_mib: float
    worker_mib: float
    descriptors: int
    tasks: int
    worker_tasks: int
    children: int


class Soak:
    def __init__(self, host, stub, seed):
        self.host, self.stub, self.dice = host, stub, random.Random(seed)
        self.seen = Counter()

    def plan(self, tag):
        """A call, with the outputs and the ending that it must have."""
        roll = self.dice.random()
        if roll < 0.002:
            text = f"{tag}é"
            return "Large", {"value": text, "count": 600_000}, [text * 600_000], "DONE"
        if roll < 0.004:
            return "Stutter", {"value": tag, "count": 2, "seconds": 0.09}, [tag], "DONE"
        if roll < 0.05:
            return "Yields", {"value": "error"}, ["first"], "BLOCK_FAILED"
        if roll < 0.08:
            return "Echo", {"count": tag}, [], "INVALID_INPUT"
        if roll < 0.1:
            return "Talk", {"value": tag}, [tag], "DONE"
        if roll < 0.4:
            count, seconds = self.dice.choice([(2, 0), (300, 0), (3, 0.002)])
            data = {"value": tag, "count": count, "seconds": seconds}
            return "Count", data, [[tag, n] for n in range(count)], "DONE"
        return "Echo", {"value": tag}, [tag], "DONE"

    def check(self, frames, values, code):
        result = Result.of(frames)
        if result.code == "WORKER_LOST":
            assert result.values == values[: len(result.values)]
        else:
            assert (result.code, result.values) == (code, values), result.error
        self.seen[result.code] += 1

    async def single(self, tag):
        block, data, values, code = self.plan(tag)
        call = self.stub.Run(request(block, data, log_level="LOG_LEVEL_INFO"), timeout=120)
        self.check([frame async for response in call for frame in response.frames], values, code)

    async def batch(self, tag):
        inputs = [json.dumps({"value": f"{tag}.{n}", "count": 2}) for n in range(20)]
        frames = defaultdict(list)
        message = pb.RunBatchRequest(run=request("Echo"), inputs_json=inputs)
        async for response in self.stub.RunBatch(message, timeout=120):
            for item in response.items:
                frames[item.index] += item.frames
        for n in range(20):
            self.check(frames[n], [f"{tag}.{n}"] * 2, "DONE")

    async def cancelled(self, tag):
        block = self.dice.choice(["Wait", "Wait", "Wait", "Endless"])
        call = self.stub.Run(request(block, {"value": tag}), timeout=120)
        for _ in range(self.dice.randrange(2)):
            await call.read()
        await asyncio.sleep(self.dice.random() / 200)
        call.cancel()
        self.seen["cancelled"] += 1

    async def kill(self, _):
        # Only those that have started: killing each at birth rightly turns readiness off.
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            busy = [w for w in workers(self.host) if sum(w.cpu_times()[:2]) > 0.02]
            self.dice.choice(busy).kill()
            self.seen["kills"] += 1

    async def round(self, number, calls, cancels, kills):
        batches = calls // 100
        steps = [self.cancelled] * cancels + [self.kill] * kills + [self.batch] * batches
        steps += [self.single] * (calls - cancels - batches)
        self.dice.shuffle(steps)
        queue = enumerate(steps)

        async def caller():
            for index, step in queue:
                await step(f"t{number}.{index}")

        await asyncio.gather(*(caller() for _ in range(CALLERS)))


def level(host):
    wait_for(lambda: metric(host, "blockhost_runs_in_flight") == 0)
    worker_tasks = host.run("Introspect").values[0]["tasks"]
    wait_for(lambda: metric(host, "blockhost_workers") == WORKERS == len(workers(host)))
    time.sleep(TRIM_SECONDS + 0.5)  # Until then, freed buffers are kept for reuse.
    front = psutil.Process(host.pid)
    return Level(
        round(front.memory_info().rss / 2**20, 1),
        round(max(worker.memory_info().rss for worker in workers(host)) / 2**20, 1),
        front.num_fds() + sum(worker.num_fds() for worker in workers(host)),
        int(metric(host, "blockhost_tasks")),
        worker_tasks,
        len(front.children(recursive=True)),
    )


def check_levels(levels):
    """Compares the least of the last rounds with the most of the early ones, so that a reading
    caught in mid-tidy is forgiven and a steady leak is not."""
    slack = Level(front_mib=30, worker_mib=30, descriptors=2, tasks=2, worker_tasks=0, children=0)
    third = max(1, len(levels) // 3)
    for index, name in enumerate(Level._fields):
        early = max(level[index] for level in levels[:third])
        late = min(level[index] for level in levels[-third:])
        assert late <= early + slack[index], f"{name} grew from {early} to {late}"


async def soak(calls, cancels, kills, seed, rounds=ROUNDS):
    levels = []
    with Host(BLOCKS, *FLAGS, "--log-level", "error") as host:
        async with grpc.aio.insecure_channel(host.address) as channel:
            run = Soak(host, rpc.BlockServiceStub(channel), seed)
            for number in range(rounds):
                await run.round(number, calls // rounds, cancels // rounds, kills // rounds)
                levels.append(await asyncio.to_thread(level, host))
                print(number + 1, levels[-1], flush=True)
        assert host.stop() == 0
        assert not [line for line in host.log_lines() if "Traceback" in line["message"]]
    check_levels(levels)
    print(dict(run.seen))
    return run.seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in [("calls", 100_000), ("cancels", 10_000), ("kills", 100), ("seed", 1)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    asyncio.run(asyncio.wait_for(soak(**vars(parser.parse_args())), 1800))
