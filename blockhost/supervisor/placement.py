"""Decides which worker gets which job, and holds the jobs that have to wait."""

import time
from collections import OrderedDict

from blockhost.supervisor.fleet import Fleet
from blockhost.supervisor.gathering import Gathering
from blockhost.supervisor.handle import MAX_JOBS, Worker
from blockhost.supervisor.job import Job, Target

_Queue = OrderedDict[int, Job]
_RESERVATION_SECONDS = 1.0


class Placement:
    def __init__(self, fleet: Fleet, exclusive: bool) -> None:
        self.stalling: set[Target] = set()
        """Blocks that hold a stalled worker right now. Their other runs would do the same."""
        # A queue for each block, and another for its batches. They take turns, so that
        # neither a busy block nor a batch can starve the rest.
        self.waiting: dict[tuple[Target, bool], _Queue] = {}
        self._fleet = fleet
        self._holds = Gathering(fleet.workers).holds
        self._exclusive = exclusive
        self._reserved: Worker | None = None
        self._reserved_at = 0.0
        # A pool that may grow keeps one worker for shared jobs, so that quick runs stay quick.
        self._kept = int(not exclusive and fleet.maximum > fleet.minimum)

    def add(self, job: Job) -> None:
        key = (job.target, job.batched)
        if key in self.waiting or not self._place(job):
            self.waiting.setdefault(key, OrderedDict())[job.id] = job
            self._provide()

    def put_back(self, jobs: list[Job]) -> None:
        """For jobs that a worker had not begun. They keep their place at the front."""
        for job in reversed(jobs):
            queue = self.waiting.setdefault((job.target, job.batched), OrderedDict())
            queue[job.id] = job
            queue.move_to_end(job.id, last=False)

    def remove(self, job: Job) -> None:
        key = (job.target, job.batched)
        if (queue := self.waiting.get(key)) and queue.pop(job.id, None) and not queue:
            del self.waiting[key]

    def take_all(self, target: Target | None = None) -> list[Job]:
        keys = [key for key in self.waiting if target in (None, key[0])]
        return [job for key in keys for job in self.waiting.pop(key).values()]

    def dispatch(self) -> None:
        if self._reserved and not self._keeps_reservation(self._reserved):
            self._reserve(None)
        for key, queue in list(self.waiting.items()):
            before = len(queue)
            while queue and self._place(_head(queue)):
                queue.popitem(last=False)
            if queue and len(queue) == before:
                # Its turn is now: a later queue may take every worker that falls idle.
                self._import(key[0], self._is_alone(_head(queue)), 1)
            if len(queue) < before:
                del self.waiting[key]
                if queue:
                    self.waiting[key] = queue
        if self.waiting:
            self._provide()

    def _is_alone(self, job: Job) -> bool:
        # A job that two workers died before beginning may be what kills them.
        return job.target.alone or job.target in self.stalling or job.lost_workers > 1

    def _keeps_reservation(self, worker: Worker) -> bool:
        alone = [self._is_alone(_head(queue)) for queue in self.waiting.values()]
        # Its jobs may never end, so shared jobs that wait for it get their turn now and then.
        patient = all(alone) or time.monotonic() - self._reserved_at < _RESERVATION_SECONDS
        return bool(worker.jobs) and any(alone) and patient

    def _open(self) -> list[Worker]:
        return [worker for worker in self._fleet.workers if worker.open]

    def _place(self, job: Job) -> bool:
        worker = self._for_one(job.target) if self._is_alone(job) else self._for_many(job.target)
        if worker:
            worker.start(job, hold=not (job.batched or worker.alone) and self._holds(job, worker))
        return worker is not None

    def _for_one(self, target: Target) -> Worker | None:
        for worker in self._open()[self._kept :]:
            if _is_idle(worker) and target in worker.loaded:
                worker.alone = True
                worker.update()
                return worker
        return None

    def _for_many(self, target: Target) -> Worker | None:
        """The least busy of the first workers that have the block, so that extras fall idle."""
        best, least, seen = None, MAX_JOBS, 0
        for worker in self._fleet.workers:
            if worker.open and target in worker.loaded:
                count = len(worker.jobs)
                if not count:
                    return worker
                if count < least:
                    best, least = worker, count
                seen += count < MAX_JOBS
                if seen == self._fleet.minimum:
                    return best
        if best:
            self._spread(target)
        return best

    def _spread(self, target: Target) -> None:
        """Has an idle worker import a block that is in demand."""
        if not self._loading(target):
            for worker in self._open():
                if _is_idle(worker) and target not in worker.loaded:
                    worker.load(target, in_thread=False)
                    return

    def _loading(self, target: Target) -> int:
        return sum(worker.loading is target for worker in self._fleet.workers)

    def _provide(self) -> None:
        """Gets workers ready for the waiting jobs: by an import, or by growing the pool."""
        needs: dict[tuple[Target, bool], int] = {}
        for (target, _), queue in self.waiting.items():
            alone = self._is_alone(_head(queue))
            needs[target, alone] = needs.get((target, alone), 0) + len(queue) if alone else 1
        unmet = {need: self._import(*need, count) for need, count in needs.items()}
        wanted = sum(unmet.values())
        if wanted and self._kept and not self._open() and all(alone for _, alone in needs):
            wanted += 1
        self._fleet.grow(wanted)
        workers = self._fleet.workers
        if len(workers) >= self._fleet.maximum and all(w.ready and not w.killed for w in workers):
            # No worker is emptied for a lone job while shared ones are waiting for it.
            shared_wait = not all(alone for _, alone in needs)
            for (target, alone), count in unmet.items():
                if count and not (alone and shared_wait):
                    self._make_do(target, alone)

    def _import(self, target: Target, alone: bool, count: int) -> int:
        """Imports go to idle workers, where a slow one holds up nobody. Returns the shortfall."""
        count -= self._loading(target)
        only_worker = self._fleet.maximum == 1 and not self._exclusive
        for worker in self._open()[self._kept * alone :]:
            if count > 0 and _is_idle(worker) and target not in worker.loaded:
                worker.load(target, in_thread=only_worker)
                count -= 1
        return max(count, 0)

    def _make_do(self, target: Target, alone: bool) -> None:
        """The pool is full, so a busy worker has to serve."""
        candidates = [w for w in self._open()[self._kept * alone :] if not w.loading]
        if not alone:
            candidates = [worker for worker in candidates if target not in worker.loaded]
        worker = min(candidates, key=lambda worker: len(worker.jobs), default=None)
        if worker and not alone:
            worker.load(target, in_thread=True)
        elif worker and not any(w.alone or w.reserved for w in self._fleet.workers):
            self._reserve(worker)

    def _reserve(self, worker: Worker | None) -> None:
        for changed, reserved in ((self._reserved, False), (worker, True)):
            if changed:
                changed.reserved = reserved
                changed.update()
        self._reserved, self._reserved_at = worker, time.monotonic()


def _head(queue: _Queue) -> Job:
    return next(iter(queue.values()))


def _is_idle(worker: Worker) -> bool:
    return not worker.jobs and not worker.loading
