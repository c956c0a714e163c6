"""Keeps the right number of workers alive. Which job goes where is the pool's business."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable

from blockhost.ipc import protocol
from blockhost.supervisor.forker import Forker
from blockhost.supervisor.handle import Listener, Worker

log = logging.getLogger("blockhost.worker")

# A worker that lives this long has started properly, even if it was given nothing to do.
_PROOF_SECONDS = 1.0
_START_SECONDS = 60.0
_FAILED_STARTS_TO_GIVE_UP = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class Fleet:
    def __init__(
        self,
        forker: Forker,
        size: tuple[int, int],
        idle_seconds: float,
        listener: Listener,
        on_exit: Callable[[Worker, int], None],
    ) -> None:
        self.workers: list[Worker] = []
        self.minimum, self.maximum = size
        self.exits: Counter[str] = Counter()
        """By cause: crashed, killed, retired."""
        self.start_problem = ""
        self.setup = b""
        self._forker = forker
        self._idle_seconds = idle_seconds
        self._listener = listener
        self._on_exit = on_exit
        self._loop = asyncio.get_running_loop()
        self._failed_starts = 0
        self._next_start = self._failed_at = 0.0
        self._closed = False
        self._has_zygote = True
        self._loop.add_reader(forker.control.fileno(), self._read_reports)

    @property
    def broken(self) -> bool:
        """Workers keep dying as they start, and none is left that works."""
        return self._failed_starts >= _FAILED_STARTS_TO_GIVE_UP and not any(
            worker.proven and not worker.killed for worker in self.workers
        )

    def grow(self, wanted: int = 0) -> None:
        """Starts workers until the minimum is met and `wanted` of them are on their way."""
        serving = [worker for worker in self.workers if not worker.retiring]
        starting = sum(not worker.ready for worker in serving)
        count = max(self.minimum - len(serving), wanted - starting)
        if self._closed or not self._has_zygote or time.monotonic() < self._next_start:
            return
        for _ in range(min(count, self.maximum - len(self.workers))):
            try:
                self.workers.append(Worker(self._forker, self.setup, self._listener))
            except OSError as error:
                self._note_failed_start(f"could not be started: {error}")
                return

    def retire(self, worker: Worker) -> None:
        """Gives the worker no more jobs, and ends it once it has none."""
        worker.withdraw()
        if not worker.jobs and not worker.killed:
            self.exits["retired"] += 1
            worker.dismissed = True
            worker.kill()

    def tend(self, now: float) -> None:
        for worker in self.workers:
            age = now - worker.born
            if worker.ready and age > _PROOF_SECONDS:
                # A job may have proven it already, and that start counts too.
                if not worker.proven or worker.born > self._failed_at:
                    self._failed_starts = 0
                worker.proven = True
            elif not worker.ready and not worker.killed and age > _START_SECONDS:
                worker.kill()
        serving = [worker for worker in self.workers if not worker.retiring]
        idle = [w for w in serving if w.open and not w.jobs and not w.loading]
        idle = [w for w in reversed(idle) if now - w.last_used > self._idle_seconds]
        for worker in idle[: max(0, len(serving) - self.minimum)]:
            self.retire(worker)
        self.grow()

    def close(self) -> None:
        self._closed = True
        if self._has_zygote:
            self._loop.remove_reader(self._forker.control.fileno())
        for worker in self.workers:
            worker.drain()
            worker.close()
        self.workers.clear()

    def _read_reports(self) -> None:
        try:
            reports = self._forker.reports()
        except EOFError:
            self._replace_zygote()
            return
        for what, token, number in reports:
            for worker in [worker for worker in self.workers if worker.token == token]:
                if what == protocol.FORKED:
                    worker.pid = number
                else:
                    self._bury(worker, number)
        self.grow()

    def _replace_zygote(self) -> None:
        log.error("the process that forks workers died; starting another")
        self._loop.remove_reader(self._forker.control.fileno())
        self._has_zygote = False
        orphans = list(self.workers)
        for worker in orphans:
            worker.kill_directly()
        self._forker.close()
        for worker in orphans:
            self._bury(worker, -9)
        # It may die on every start too, so it waits as its workers do.
        self._note_failed_start("lost the process that forks it")
        self._loop.call_later(max(0, self._next_start - time.monotonic()), self._relaunch)

    def _relaunch(self) -> None:
        if not self._closed:
            self._forker.relaunch()
            self._loop.add_reader(self._forker.control.fileno(), self._read_reports)
            self._has_zygote, self._next_start = True, 0.0
            self.grow()

    def _bury(self, worker: Worker, status: int) -> None:
        self.workers.remove(worker)
        worker.drain()
        # A death during a block's import or run is that block's, and stops no other.
        at_work = worker.loading or worker.has_had_jobs
        failed = not worker.ready or not (worker.proven or worker.killed or at_work)
        if failed and not worker.dismissed:
            self._note_failed_start(worker.describe_exit(status))
        self._on_exit(worker, status)
        worker.close()

    def _note_failed_start(self, problem: str) -> None:
        pause = min(_FIRST_PAUSE * 2 ** min(self._failed_starts, 10), _LONGEST_PAUSE)
        self._failed_starts += 1
        self._failed_at = time.monotonic()
        self._next_start = self._failed_at + pause
        self.start_problem = f"a new worker {problem}"
        log.error("%s; the next starts in %.2f s", self.start_problem, pause)
