"""Two replicas that restart in turn, under the load of the Python client's sessions."""

import asyncio
import contextlib
import itertools

import pytest

from blockhost.client import AsyncClient
from tests.support.host import Host, until
from tests.support.probes import BLOCKS

pytestmark = pytest.mark.slow


async def test_a_rolling_restart_loses_no_run_and_repeats_none():
    numbers, answers, stop = itertools.count(), [], asyncio.Event()

    def replica(address="127.0.0.1:0"):
        flags = ["--workers", 1, "--drain-seconds", 600, "--listen", address]
        return stack.enter_context(Host(BLOCKS / "tame.py", *flags))

    async def keep_calling():
        while not stop.is_set():
            number = next(numbers)
            data = {"value": number, "count": 2, "seconds": 0.01}
            answers.append((number, await client.run("Count", data)))

    async def until_busy(host):
        def is_busy():
            return callers.done() or host.log().count("run ended") >= 50

        await until(is_busy)

    with contextlib.ExitStack() as stack:
        hosts = [replica(), replica()]
        target = "ipv4:" + ",".join(host.address for host in hosts)
        async with AsyncClient(target, multiplex=True, balance=True, proxy="none") as client:
            callers = asyncio.gather(*(keep_calling() for _ in range(16)))
            for old in hosts[:2]:
                await until_busy(old)
                assert await asyncio.to_thread(old.stop) == 0
                hosts.append(await asyncio.to_thread(replica, old.address))
                await until_busy(hosts[-1])
            stop.set()
            await callers

    assert sorted(number for number, _ in answers) == list(range(next(numbers)))
    ended = [line for host in hosts for line in host.log_lines() if line["message"] == "run ended"]
    assert sorted(line["run_id"] for line in ended) == sorted(run.run_id for _, run in answers)
