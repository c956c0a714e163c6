"""Runs jobs on workers, and ends every job, whatever becomes of its worker."""

import asyncio
import itertools
import logging
import pickle
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol

from blockhost._errors import ConfigError
from blockhost.ipc.protocol import BLOCK_BITS, BLOCK_MASK, RAN_OUT_OF_MEMORY, Setup
from blockhost.model.catalog import Catalog
from blockhost.model.outcome import OUT_OF_MEMORY, ErrorCode, Failure, bounded
from blockhost.model.policy import Policy
from blockhost.process import exits
from blockhost.supervisor.fleet import Fleet
from blockhost.supervisor.forker import Forker
from blockhost.supervisor.handle import Worker
from blockhost.supervisor.job import Job, LogLine, Target
from blockhost.supervisor.placement import Placement
from blockhost.supervisor.watchdog import TICK_SECONDS, Verdict, Watchdog

log = logging.getLogger("blockhost.worker")

_IDLE_TICK_SECONDS = 0.25
# A job is given up once this many workers have died before beginning it.
_MAX_LOST_WORKERS = 5
# A worker holds about this many at once while it receives and parses one.
_COPIES_OF_AN_INPUT = 5


@dataclass(frozen=True)
class PoolConfig:
    workers: int
    max_workers: int
    exclusive: bool
    exclusive_blocks: Collection[str]
    idle_seconds: float
    kill_grace: float
    import_timeout: float
    policy: Policy
    memory: int | None
    log_level: int
    tracing: bool


class Observer(Protocol):
    def on_text(self, worker: Worker, line: LogLine) -> None:
        """Output of a worker that belongs to no run."""

    def on_span(self, worker: Worker, span: dict[str, Any]) -> None: ...

    @property
    def on_health(self) -> Callable[[], None]:
        """Called when `Pool.healthy` has changed."""


class Pool:
    def __init__(self, forker: Forker, config: PoolConfig, observer: Observer) -> None:
        size = (config.workers, config.max_workers)
        self.fleet = Fleet(forker, size, config.idle_seconds, self, self._on_exit)
        self.healthy = True
        self.targets: dict[str, Target] = {}
        """By block name."""
        self.on_text, self.on_span = observer.on_text, observer.on_span
        self._observer = observer
        self._config = config
        self._placement = Placement(self.fleet, config.exclusive)
        self._watchdogs: dict[Worker, Watchdog] = {}
        self._numbered: list[Target] = []
        self._texts: dict[Target, bytes] = {}
        self._import_deaths: set[Target] = set()
        self._serials = itertools.count(1)
        self._loop = asyncio.get_running_loop()
        self._ticked = time.monotonic()
        self._ticking_fast = False
        self._timer = self._loop.call_later(_IDLE_TICK_SECONDS, self._tick)

    def use(self, catalog: Catalog) -> None:
        """Serves these blocks from now on. Jobs that have begun finish on the old code."""
        config = self._config
        for block in catalog.blocks:
            target = self.targets.get(block.name)
            if target is None:
                target = Target(len(self._numbered), block.module, block.name, alone=False)
                self.targets[block.name] = target
                self._numbered.append(target)
            source = catalog.sources.get(block.module)
            text = source.text if source else b""
            if self._texts.get(target) != text:  # An edit may have mended its fault.
                chosen = (
                    block.name in config.exclusive_blocks or block.id in config.exclusive_blocks
                )
                target.alone = config.exclusive or block.exclusive or chosen
            target.module, self._texts[target] = block.module, text
        setup = Setup(
            catalog.roots,
            catalog.sources,
            config.policy,
            config.memory,
            config.log_level,
            config.tracing,
        )
        self.fleet.setup = pickle.dumps(setup)
        for worker in self.fleet.workers:
            self.fleet.retire(worker)
        self.fleet.grow()

    async def wait_until_ready(self) -> None:
        while sum(worker.ready for worker in self.fleet.workers) < self.fleet.minimum:
            if self.fleet.broken:
                raise ConfigError(self.fleet.start_problem, "check --worker-memory and --preload")
            await asyncio.sleep(0.002)

    def submit(self, job: Job) -> None:
        memory = self._config.memory
        if memory and len(job.message) > memory // _COPIES_OF_AN_INPUT:
            message = f"the input is too large to read within --worker-memory ({memory:,} bytes)"
            return job.end(Failure(ErrorCode.RESOURCE_LIMIT, message), block_started=False)
        self._number(job)
        self._placement.add(job)
        if not self._ticking_fast:
            self._timer.cancel()
            self._ticked = time.monotonic()
            self._plan_tick(fast=True)

    def stop(self, job: Job, reason: Failure) -> None:
        """Cancels the job, and after the grace kills it. A second call is harmless."""
        if job.ended or job.stop_reason:
            return
        job.stop_reason = reason
        if worker := job.worker:
            worker.cancel(job)
            self._watchdog(worker).expect_end(job)
        else:
            self._placement.remove(job)
            job.end(None, block_started=False)

    def close(self) -> None:
        self._timer.cancel()
        self.fleet.close()

    # What workers report.

    def on_room(self, worker: Worker) -> None:
        if worker.retiring or (worker.untidy and (not worker.jobs or self._can_spare(worker))):
            self.fleet.retire(worker)
        if self._placement.waiting or worker.reserved:
            self._placement.dispatch()

    def on_loaded(self, worker: Worker, target: Target, problem: str) -> None:
        if problem:
            message = f'block "{target.name}" failed to load in a worker: {problem}'
            failure = Failure(ErrorCode.BLOCK_EXCEPTION, bounded(worker.log.redact(message)))
            log.error("%s", failure.message)
            self._fail_waiting(failure, target)
        else:
            worker.loaded.add(target)
            self._import_deaths.discard(target)
        self._placement.dispatch()

    def on_retire(self, worker: Worker, job_id: int, reason: str) -> None:
        target = self._target_of(job_id)
        log.info('worker %d will be replaced: block "%s" %s', worker.pid, target.name, reason)
        if reason == RAN_OUT_OF_MEMORY:
            self._isolate(target, reason)
        elif len(worker.jobs) > 1 and not self._can_spare(worker):
            worker.untidy = True
            return
        self.fleet.retire(worker)
        self._put_back(worker.recall())
        self.fleet.grow()

    def _can_spare(self, worker: Worker) -> bool:
        """A retiring worker keeps its place in the pool until its last job ends, if ever."""
        others = (w for w in self.fleet.workers if w is not worker and not w.retiring)
        return len(self.fleet.workers) < self.fleet.maximum or any(others)

    def _on_exit(self, worker: Worker, status: int) -> None:
        verdict = self._watchdog(worker).verdict(status)
        unbegun = worker.recall()
        del self._watchdogs[worker]
        if verdict:
            self._record_death(worker, status, verdict)
        verdict = verdict or Verdict(0, "")
        for job in [worker.release(job_id) for job_id in list(worker.jobs)]:
            job.end(self._loss(worker, status, verdict, job), block_started=True)
        for job in unbegun:
            job.lost_workers += 1
            if job.lost_workers >= _MAX_LOST_WORKERS:
                job.end(self._loss(worker, status, verdict, job), block_started=False)
        if worker.loading and not (worker.killed and not verdict.deed):
            self._note_import_death(worker, worker.loading, status, verdict)
        self._put_back(unbegun)

    def _record_death(self, worker: Worker, status: int, verdict: Verdict) -> None:
        self.fleet.exits["killed" if worker.killed else "crashed"] += 1
        level = logging.WARNING if worker.killed else logging.ERROR
        log.log(level, "worker %d %s", worker.pid, exits.describe_exit(status))
        if verdict.culprit:
            self._isolate(self._target_of(verdict.culprit), verdict.deed or "killed its worker")

    def _note_import_death(self, worker: Worker, target: Target, status: int, why: Verdict) -> None:
        # One death may have come from outside, so the import gets a second try.
        if not why.deed and target not in self._import_deaths:
            self._import_deaths.add(target)
            return
        cause = why.deed or worker.describe_exit(status)
        message = bounded(f'while it imported block "{target.name}", the worker {cause}')
        code = ErrorCode.RESOURCE_LIMIT if why.out_of_memory else ErrorCode.WORKER_LOST
        self._fail_waiting(Failure(code, message, retryable=not why.out_of_memory), target)

    def _loss(self, worker: Worker, status: int, verdict: Verdict, job: Job) -> Failure:
        own_fault = verdict.culprit == job.id
        if verdict.out_of_memory and own_fault:
            return Failure(ErrorCode.RESOURCE_LIMIT, OUT_OF_MEMORY)
        message = f"the worker {worker.describe_exit(status, job.id)}"
        if verdict.culprit and not own_fault:
            culprit = self._target_of(verdict.culprit).name
            deed = verdict.deed or "was running when it died"
            message = f'this run shared a worker with block "{culprit}", which {deed}: {message}'
        transient = not own_fault or status == -9
        return Failure(ErrorCode.WORKER_LOST, bounded(message), retryable=transient)

    # Supervision.

    def _tick(self) -> None:
        now = time.monotonic()
        # Time in which the front itself did not run says nothing about the workers.
        limit = 2 * TICK_SECONDS if self._ticking_fast else 2 * _IDLE_TICK_SECONDS
        elapsed, self._ticked = min(now - self._ticked, limit), now
        workers = self.fleet.workers
        self._plan_tick(fast=bool(self._placement.waiting) or any(w.jobs for w in workers))
        self._placement.stalling = set()
        for worker in workers:
            self._watch(worker, now, elapsed)
        self.fleet.tend(now)
        self._check_health()
        self._placement.dispatch()

    def _plan_tick(self, fast: bool) -> None:
        self._ticking_fast = fast
        self._timer = self._loop.call_later(
            TICK_SECONDS if fast else _IDLE_TICK_SECONDS, self._tick
        )

    def _watch(self, worker: Worker, now: float, elapsed: float) -> None:
        watchdog = self._watchdog(worker)
        watchdog.tick(now, elapsed)
        if not watchdog.stalled:
            return
        unbegun = worker.recall()
        if suspect := watchdog.suspect():
            self._placement.stalling.add(self._target_of(suspect))
            if watchdog.guilty:
                self._isolate(self._target_of(suspect), "stalled its worker")
        self._put_back(unbegun, dispatch=False)
        if worker.retiring:
            self.fleet.retire(worker)

    def _check_health(self) -> None:
        if self.fleet.broken:
            problem = bounded(f"no worker is available: {self.fleet.start_problem}")
            self._fail_waiting(Failure(ErrorCode.WORKER_LOST, problem, retryable=True))
        if self.healthy == self.fleet.broken:
            self.healthy = not self.healthy
            self._observer.on_health()

    def _isolate(self, target: Target, deed: str) -> None:
        if not target.alone:
            target.alone = True
            log.warning('block "%s" %s; from now on each of its runs is alone', target.name, deed)

    def _put_back(self, jobs: list[Job], dispatch: bool = True) -> None:
        for job in jobs:
            if job.stop_reason:
                job.end(None, block_started=False)
            # It may return to the same worker, which still has the recalled copy to discard.
            self._number(job)
        self._placement.put_back([job for job in jobs if not job.ended])
        if dispatch:
            self._placement.dispatch()

    def _fail_waiting(self, failure: Failure, target: Target | None = None) -> None:
        for job in self._placement.take_all(target):
            job.end(failure, block_started=False)

    def _number(self, job: Job) -> None:
        job.id = next(self._serials) << BLOCK_BITS | job.target.number

    def _target_of(self, job_id: int) -> Target:
        return self._numbered[job_id & BLOCK_MASK]

    def _watchdog(self, worker: Worker) -> Watchdog:
        if worker not in self._watchdogs:
            config = self._config
            self._watchdogs[worker] = Watchdog(
                worker, config.kill_grace, config.import_timeout, config.memory
            )
        return self._watchdogs[worker]
