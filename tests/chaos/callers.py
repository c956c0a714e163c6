"""Gives orders to the callers' processes, and gives them again to one that is restarted."""

import asyncio
import itertools
import sys
from collections import Counter, defaultdict

import msgspec

from tests.chaos.plan import Broken, Finished, Following, Order, Report, Sighting
from tests.support.pages import ROOT

_COUNT = 3
_decode = msgspec.json.Decoder(Report).decode


class Callers:
    def __init__(self, addresses, tasks):
        self.orders: list[Order] = []
        self.unfinished = {}
        """The caller of each such order, by the order's id."""
        self.sightings = defaultdict(list)
        self.followers = defaultdict(list)
        """The callers that have had a gated key's first output."""
        self.broken = Counter()
        self._addresses, self._tasks = addresses, tasks
        self._processes = {}
        self._turns = itertools.cycle(range(_COUNT))

    async def start(self):
        for number in range(_COUNT):
            await self._start(number)

    def give(self, orders):
        """Gives each order to the next caller, and returns their ids."""
        for order in orders:
            order.id = len(self.orders)
            self.orders.append(order)
            self.unfinished[order.id] = next(self._turns)
            self._send(order.id)
        return [order.id for order in orders]

    async def kill(self, number):
        """Kills the caller, and starts another, which begins the unfinished orders afresh."""
        await self._end(number)
        await self._start(number)

    async def close(self):
        for number in list(self._processes):
            await self._end(number)

    async def _end(self, number):
        process = self._processes.pop(number)
        if process.returncode is None:
            process.kill()
        await process.wait()

    async def _start(self, number):
        pipe = asyncio.subprocess.PIPE
        command = [sys.executable, "-m", "tests.chaos.caller", *self._addresses]
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, cwd=ROOT)
        self._processes[number] = process
        self._tasks.create_task(self._listen(number, process))
        for id, caller in self.unfinished.items():
            if caller == number:
                self._send(id)

    def _send(self, id):
        if process := self._processes.get(self.unfinished[id]):
            process.stdin.write(msgspec.json.encode(self.orders[id]) + b"\n")

    async def _listen(self, number, process):
        while (line := await process.stdout.readline()).endswith(b"\n"):
            match _decode(line):
                case Sighting() as seen:
                    self.sightings[seen.key].append(seen)
                case Following(key):
                    self.followers[key].append(number)
                case Broken(way, status, message):
                    self.broken[way, status, "" if status == "NOT_FOUND" else message] += 1
                case Finished(id):
                    self.unfinished.pop(id, None)
        assert self._processes.get(number) is not process, "a caller failed; see its traceback"
