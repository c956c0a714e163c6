"""Drives one pool: feeds it events and the time, and carries out its commands."""

import asyncio
import functools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from blockhost.ipc import messages
from blockhost.ipc.tickets import SINGLE_LANE
from blockhost.model.outcome import HOST_FAILED, ErrorCode, Failure
from blockhost.supervisor.children import Children, Follower
from blockhost.supervisor.eager import EagerBlocks
from blockhost.supervisor.gathering import Gathering
from blockhost.supervisor.run import SupervisedRun
from blockhost.supervisor.scheduling import commands
from blockhost.supervisor.scheduling.budget import Budget
from blockhost.supervisor.scheduling.pool import Pool
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, WorkerState
from blockhost.supervisor.scheduling.table import ExitCause
from blockhost.supervisor.worker_link import Observer, WorkerLink

log = logging.getLogger("blockhost.worker")

_BUSY_TICK_SECONDS, _IDLE_TICK_SECONDS = 0.02, 0.25
# A worker holds about this many copies of an input at once while it receives and parses it.
_COPIES_OF_AN_INPUT = 5
# A run with this much input is moved to another worker only once, since each move sends it again.
_LARGE_INPUT = 256 * 1024


class Owner(Protocol):
    """What a driver needs from the supervisor that made it."""

    settings: PoolSettings
    observer: Observer
    exits: Counter[ExitCause]

    def on_tick(self, driver: "PoolDriver") -> bool:
        """Returns whether the driver should go on ticking."""


class PoolDriver:
    def __init__(
        self,
        owner: Owner,
        blocks: Sequence[BlockState],
        setup: messages.Setup,
        children: Children,
        budget: Budget | None,
    ) -> None:
        self.children = children
        self.blocks = {block.name: block for block in blocks}
        self.pool = Pool(owner.settings, blocks, time.monotonic, budget)
        self.eager = EagerBlocks(blocks, self.pool.fleet, self.submit)
        self._owner = owner
        self._setup = messages.encode(setup)
        self._links: dict[WorkerState, WorkerLink] = {}
        self._gathering = Gathering(self._flush_links)
        self._loop = asyncio.get_running_loop()
        self._obeying = False
        self._handlers: dict[type, Callable[[Any], None]] = {
            commands.Start: self._start,
            commands.End: self._end,
            commands.Fork: self._fork,
            commands.Log: lambda command: log.log(command.level, "%s", command.message),
        }
        self._plan_tick(_IDLE_TICK_SECONDS)
        self._obey()

    # What the host asks for.

    def submit(self, run: SupervisedRun) -> None:
        size, memory = len(run.raw_input or run.start.input), self._owner.settings.memory
        if size >= _LARGE_INPUT:
            run.recalls_left = 1
        if memory and size > memory // _COPIES_OF_AN_INPUT:
            message = f"the input is too large to read within --worker-memory ({memory:,} bytes)"
            self.pool.stop(run, Failure(ErrorCode.RESOURCE_LIMIT, message))
        else:
            self.pool.submit(run)
        if self._interval != _BUSY_TICK_SECONDS:
            self._timer.cancel()
            self._plan_tick(_BUSY_TICK_SECONDS)
        self._obey()

    def stop(self, run: SupervisedRun, reason: Failure) -> None:
        self.pool.stop(run, reason)
        self._obey()

    def give_up(self, run: SupervisedRun, reason: Failure) -> None:
        self.pool.give_up(run, reason)
        self._obey()

    def began_at(self, run: SupervisedRun) -> float | None:
        """Returns when a worker took the run up, by `time.monotonic`, or None if none has."""
        return self._links[run.worker].began_at(run) if run.worker else None

    def under_way_at(self, run: SupervisedRun) -> float | None:
        """Returns by when the run should have made its first request, once it has been called."""
        return self._links[run.worker].under_way_at(run) if run.worker else None

    def waiting_runs(self, block: str) -> int:
        return self.pool.waiting_runs(self.blocks[block])

    def acknowledge(self, run: SupervisedRun, size: int) -> None:
        if run.worker:
            self._links[run.worker].send(messages.Acknowledge(size), run.ticket)

    def shut_down(self) -> None:
        self.pool.shut_down()
        self._obey()

    def close(self) -> None:
        """Lets go of the workers, after logging their last output. The zygote ends them."""
        self._timer.cancel()
        self._obeying = True  # No command is carried out any more.
        for link in list(self._links.values()):
            link.read_remains()
            link.close()
        self._links.clear()

    # What the pool asks for.

    def _obey(self) -> None:
        """Carries out the pool's commands. Those that this leads to join the same queue."""
        if self._obeying:
            return
        self._obeying = True
        queue, handlers = self.pool.commands, self._handlers
        try:
            while queue:
                command = queue.popleft()
                try:
                    (handlers.get(type(command)) or self._instruct)(command)
                except Exception:
                    log.exception("the host failed to carry out %s", type(command).__name__)
                    if isinstance(command, commands.Start):
                        self.pool.give_up(command.run, HOST_FAILED)
        finally:
            self._obeying = False

    def _start(self, command: Any) -> None:
        worker, run = command.worker, command.run
        may_wait = run.lane == SINGLE_LANE and worker.is_open
        self._links[worker].start(run, may_wait and self._gathering.holds(worker, run.ticket))

    def _end(self, command: Any) -> None:
        run = command.run
        run.drop_input()
        run.listener.on_end(command.failure, command.block_started, command.usage)

    def _fork(self, command: commands.Fork) -> None:
        worker, owner = command.worker, self._owner
        follower = Follower(
            functools.partial(setattr, worker, "pid"),
            # It must get no more runs, not even when its last messages report that it has room.
            functools.partial(self.pool.disconnected, worker),
            functools.partial(self._on_exited, worker),
        )
        fork = functools.partial(self.children.fork, follower)
        try:
            hidden = owner.settings.secrets_in_variables
            link = WorkerLink(worker, self.pool, self._obey, owner.observer, fork, hidden)
        except Exception as error:
            self.pool.fork_failed(worker, str(error))
            return
        self._links[worker] = link
        link.send(messages.Hello(messages.VERSION))
        link.send_encoded(messages.Setup.kind, 0, self._setup)

    def _instruct(self, command: Any) -> None:
        """Carries out the remaining commands, each of which concerns a worker that exists."""
        if (link := self._links.get(command.worker)) is None:
            return
        match command:
            case commands.Cancel(_, ticket):
                link.cancel(ticket)
            case commands.Import(_, block):
                link.send(messages.ImportBlock(block.number, block.module, block.name))
            case commands.Recall(worker):
                self.pool.recalled(worker, link.take_back_tickets())
            case commands.Close():
                link.send(messages.CloseResources())
            case commands.Kill():
                self.children.kill(link.child)

    def _flush_links(self) -> None:
        for link in self._links.values():
            link.flush()

    # What happens.

    def _on_exited(self, worker: WorkerState, status: int) -> None:
        self._links[worker].read_remains(functools.partial(self._bury, worker, status))

    def _bury(self, worker: WorkerState, status: int) -> None:
        link = self._links[worker]
        self.pool.exited(worker, link.describe_death(status))
        del self._links[worker]
        link.close()
        assert worker.exit_cause
        self._owner.exits[worker.exit_cause] += 1
        self._obey()

    def _plan_tick(self, interval: float) -> None:
        self._interval, self._planned_at = interval, time.monotonic()
        self._timer = self._loop.call_later(interval, self._tick)

    def _tick(self) -> None:
        try:
            self._look_at_workers()
        except Exception:
            log.exception("the host failed while it checked its workers")
            self._timer.cancel()
            self._plan_tick(_IDLE_TICK_SECONDS)
            self._obey()

    def _look_at_workers(self) -> None:
        # Time in which the front itself did not run says nothing about the workers.
        elapsed = min(time.monotonic() - self._planned_at, 2 * self._interval)
        self._plan_tick(_BUSY_TICK_SECONDS if self.pool.is_busy else _IDLE_TICK_SECONDS)
        watch_memory = self._owner.settings.memory is not None
        samples = {worker: link.sample(watch_memory) for worker, link in self._links.items()}
        self.pool.tick(samples, elapsed)
        self.eager.tend()
        self._obey()
        if not self._owner.on_tick(self):
            self._timer.cancel()
            self._interval = math.inf
