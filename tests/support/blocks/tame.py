"""Blocks that behave."""

import asyncio
import logging
import os
import random
import sys

from blockhost import BlockCategory, BlockCost, BlockCostType, BlockType, NodeExecutionStats, cost

from .probe import ProbeBase, is_open, note

log = logging.getLogger("tame")


class Echo(ProbeBase):
    """Yields its value."""

    options = {"categories": {BlockCategory.TEXT}}  # noqa: RUF012

    async def run(self, given, **kwargs):
        note(given, "ran")
        for _ in range(given.count):
            yield "value", given.value


class Count(ProbeBase):
    async def run(self, given, **kwargs):
        for number in range(given.count):
            yield "value", [given.value, number]
            if given.seconds:
                await asyncio.sleep(given.seconds)


class Wait(ProbeBase):
    """Waits politely for its gate, and cleans up."""

    async def run(self, given, **kwargs):
        note(given, "began")
        try:
            yield "pid", os.getpid()
            while not is_open(given):
                await asyncio.sleep(0.02)
            yield "value", given.value
        finally:
            await asyncio.sleep(0.01)
            note(given, "cleaned")


class Pid(ProbeBase):
    async def run(self, given, **kwargs):
        yield "pid", os.getpid()


class Dice(Wait):
    exclusive = True

    async def run(self, given, **kwargs):
        yield "value", random.random()
        await asyncio.sleep(600)


class Aloof(Wait):
    exclusive = True


class Large(ProbeBase):
    """Yields `count` copies of its text as one value, while another task prints."""

    async def run(self, given, **kwargs):
        async def chatter():
            while True:
                print("chatter")
                await asyncio.sleep(0.001)

        task = asyncio.create_task(chatter())
        try:
            yield "value", given.value * given.count
        finally:
            task.cancel()


class Endless(ProbeBase):
    async def run(self, given, **kwargs):
        try:
            for number in range(sys.maxsize):
                if number % 100 == 0:
                    note(given, number)
                yield "value", [number, given.value]
        finally:
            note(given, "cleaned")


class OwnTimeout(ProbeBase):
    async def run(self, given, **kwargs):
        try:
            async with asyncio.timeout(0.05):
                while not is_open(given):
                    yield "value", "x" * 10_000
                await asyncio.sleep(60)
        except TimeoutError:
            yield "value", "caught"


class Context(ProbeBase):
    async def run(self, given, *, execution_context, **kwargs):
        yield "value", {**kwargs, "timezone": execution_context.user_timezone}


class Introspect(ProbeBase):
    async def run(self, given, **kwargs):
        self.runs = getattr(self, "runs", 0) + 1
        with open("/proc/self/environ") as file:
            initial = file.read()
        facts = {"env": dict(os.environ), "initial_env": initial, "modules": list(sys.modules)}
        yield "value", {**facts, "runs": self.runs, "tasks": len(asyncio.all_tasks())}


class Talk(ProbeBase):
    async def run(self, given, **kwargs):
        print("printed", given.value)
        log.debug("debug %s", given.value)
        log.error("error %s", given.value)
        await asyncio.to_thread(print, "threaded", given.value, file=sys.stderr)
        os.write(1, b'{"ready": "raw one"}\n')
        os.write(2, b"raw two \xff\x00\n")
        await asyncio.sleep(given.seconds)
        sys.stdout.buffer.write(b"unfinished")
        yield "value", given.value


class Flood(ProbeBase):
    async def run(self, given, **kwargs):
        for _ in range(given.count):
            print("x" * 10_000)
            await asyncio.sleep(0)
        note(given, "finished")
        yield "value", "finished"


class Sensitive(Echo):
    options = {"is_sensitive_action": True}  # noqa: RUF012


class Disabled(Echo):
    options = {"disabled": True}  # noqa: RUF012


class Loose(ProbeBase):
    options = {"block_type": BlockType.INPUT}  # noqa: RUF012

    async def run(self, given, **kwargs):
        yield given.value, 1


@cost(BlockCost(0, BlockCostType.TOKENS))
class Priced(ProbeBase):
    token_rates = {"small": {"input": 1_000_000, "output": 2_000_000}}  # noqa: RUF012

    class Input(ProbeBase.Input):
        model: str = "small"

    async def run(self, given, **kwargs):
        used = NodeExecutionStats(input_token_count=3, output_token_count=5, provider_cost=0.0)
        used.provider_cost_type = "cost_usd"
        self.merge_stats(used)
        yield ("error", "spent") if given.value else ("value", None)
