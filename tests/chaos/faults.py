"""The faults. Each is aimed at a run that waits for a gate, and says how that run should end.

Only a run that does end so counts as a hit. The runs that happen to be going on are hit too.
"""

import asyncio
import os
import signal
from pathlib import Path
from typing import NamedTuple

from tests.chaos.callers import Callers
from tests.chaos.judge import Journal
from tests.chaos.plan import REPLICAS
from tests.chaos.pool import Pool
from tests.support.host import until

PATIENCE_SECONDS = 120


class Target(NamedTuple):
    key: str
    gate: Path
    caller: int
    worker: int
    replica: int
    callers: Callers
    pool: Pool
    journal: Journal


async def kill_a_caller(target):
    await target.callers.kill(target.caller)
    return "DONE"


async def kill_a_worker(target):
    os.kill(target.worker, signal.SIGKILL)
    return "WORKER_LOST"


async def kill_a_host(target):
    await target.pool.end(target.replica, signal.SIGKILL)
    await target.pool.start(target.replica)
    return "HOST_LOST"


async def drain_a_host(target):
    await target.pool.end(target.replica, signal.SIGTERM)
    await target.pool.start(target.replica)
    return "SHUTTING_DOWN"


async def pause_a_host(target):
    """The block finishes after its host is declared lost, so the host wakes up with a success."""
    pool, key = target.pool, target.key
    host = pool.hosts[target.replica].process
    host.send_signal(signal.SIGSTOP)
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not await pool.has_ended(key, (target.replica + 1) % REPLICAS):
            await asyncio.sleep(0.1)
    target.gate.touch()
    try:
        await until(lambda: target.journal.read().finished[key], 10)
    except TimeoutError:
        return "a miss, since the block had been stopped before the pause"
    finally:
        host.send_signal(signal.SIGCONT)
    return "HOST_LOST"


async def restart_the_database(target, how=signal.SIGINT):
    await asyncio.to_thread(target.pool.postgres.stop, how)
    target.gate.touch()  # Its outputs and its ending have to wait for the database.
    await asyncio.to_thread(target.pool.postgres.start)
    return "DONE"


async def crash_the_database(target):
    return await restart_the_database(target, signal.SIGQUIT)


async def crash_the_database_and_kill_a_host(target):
    await asyncio.to_thread(target.pool.postgres.stop, signal.SIGQUIT)
    await kill_a_host(target)
    await asyncio.to_thread(target.pool.postgres.start)
    return "HOST_LOST"


FAULTS = (
    kill_a_caller,
    kill_a_worker,
    kill_a_host,
    drain_a_host,
    pause_a_host,
    restart_the_database,
    crash_the_database,
    crash_the_database_and_kill_a_host,
)
