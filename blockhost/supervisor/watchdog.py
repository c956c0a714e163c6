"""Watches one worker for stalls, ignored cancellations and memory, and says whose fault it is."""

import signal
from dataclasses import dataclass

from blockhost.ipc import protocol
from blockhost.ipc.protocol import BLOCK_MASK, EXCUSES, HANDLED, HOLDER, STEPS, THREAD_HOLDER
from blockhost.process import table
from blockhost.supervisor.handle import Worker
from blockhost.supervisor.job import Job

TICK_SECONDS = 0.02
# After this long in one callback, a worker gets no new jobs and gives back those not begun.
STALL_SECONDS = 0.05
# After this long, the block runs alone from then on. Shorter holds are common in well-behaved
# code (building a TLS context), and running alone caps a block at --max-workers runs at once.
GUILT_SECONDS = 0.25
_MEMORY_SECONDS = 0.1
# What runtimes print when the memory limit refuses them; they abort rather than raise.
_ALLOCATION_FAILURES = ("memory allocation of", "bad_alloc", "MemoryError", "out of memory")


@dataclass(frozen=True)
class Verdict:
    """Why a worker died."""

    culprit: int
    """The id of the job to blame, or 0."""
    deed: str
    """What the culprit did, to follow its name. Empty if the worker died by itself."""
    out_of_memory: bool = False


@dataclass
class _Stopping:
    waited: float = 0.0
    """Since the cancel."""
    had: float = 0.0
    """The part of that in which no other job held the worker."""


class Watchdog:
    def __init__(self, worker: Worker, grace: float, import_timeout: float, memory: int | None):
        self.stalled_for = 0.0
        self._worker = worker
        self._grace, self._import_timeout, self._memory = grace, import_timeout, memory
        self._stopping: dict[Job, _Stopping] = {}
        self._steps = self._excuses = 0
        self._guilty_for = 0.0
        self._cpu: float | None = None
        self._stopped = False
        self._memory_checked = 0.0
        self._sentence: Verdict | None = None

    @property
    def stalled(self) -> bool:
        return self.stalled_for >= STALL_SECONDS

    @property
    def guilty(self) -> bool:
        return self._guilty_for >= GUILT_SECONDS

    def expect_end(self, job: Job) -> None:
        self._stopping[job] = _Stopping()

    def suspect(self) -> int:
        """The job most likely to be running now, or to have been when the worker died."""
        worker = self._worker
        if worker.pulse[HOLDER] or self._stopped:
            return worker.pulse[HOLDER]
        if worker.pulse[THREAD_HOLDER]:
            return worker.pulse[THREAD_HOLDER]
        # A library's native thread leaves no trace, but there may be only one block.
        blocks = {job_id & BLOCK_MASK for job_id in worker.jobs}
        return next(iter(worker.jobs)) if len(blocks) == 1 else 0

    def tick(self, now: float, elapsed: float) -> None:
        worker = self._worker
        if worker.killed or not worker.ready:
            return
        self._measure_stall(elapsed)
        slow_to_stop = self._press_stopping_jobs(elapsed)
        worker.unwell = self.stalled or slow_to_stop
        worker.update()
        if worker.loading and now - worker.loading_since > self._import_timeout:
            self._kill(Verdict(0, f"took over {self._import_timeout:g} s to import"))
        elif not worker.jobs and self.stalled_for > self._grace:
            self._kill(Verdict(self.suspect(), "held its worker after its run had ended"))
        elif self._memory and now - self._memory_checked > _MEMORY_SECONDS:
            self._memory_checked = now
            self._check_memory(self._memory)

    def verdict(self, status: int) -> Verdict | None:
        """Call after the worker's death. None if it was retired in good order."""
        if self._sentence or self._worker.killed:
            return self._sentence
        tail = self._worker.log.tail(0)
        starved = self._memory and any(sign in tail for sign in _ALLOCATION_FAILURES)
        if status == protocol.EXIT_OUT_OF_MEMORY or starved:
            return Verdict(self.suspect(), protocol.RAN_OUT_OF_MEMORY, out_of_memory=True)
        # These signals mostly come from outside, so a guess is not good enough.
        outside = -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        return Verdict(self._worker.pulse[HOLDER] if outside else self.suspect(), "")

    def _measure_stall(self, elapsed: float) -> None:
        worker, pulse = self._worker, self._worker.pulse
        steps, excuses = pulse[STEPS], pulse[EXCUSES]
        has_work = pulse[HOLDER] or pulse[HANDLED] < worker.sent
        importing = worker.loading and not worker.loading_in_thread
        if steps != self._steps or not has_work or importing:
            self.stalled_for = self._guilty_for = 0.0
            self._cpu, self._stopped = None, False
        else:
            held = self._time_held(elapsed)
            self.stalled_for += held
            excused = excuses != self._excuses or excuses % 2
            self._guilty_for = 0.0 if excused else self._guilty_for + held
        self._steps, self._excuses = steps, excuses

    def _time_held(self, elapsed: float) -> float:
        """Leaves out time spent waiting for a CPU: a busy machine is no block's fault."""
        state = table.process_state(self._worker.pid)
        if state is None:
            return elapsed
        before, self._cpu, self._stopped = self._cpu, state.cpu_seconds, state.stopped
        if not state.runnable:
            return elapsed
        return 0.0 if before is None else min(elapsed, state.cpu_seconds - before)

    def _press_stopping_jobs(self, elapsed: float) -> bool:
        """Kills the worker for a job that has had its grace. Says whether one is overdue."""
        worker = self._worker
        self._stopping = {job: s for job, s in self._stopping.items() if job.worker is worker}
        holder = self.suspect() if self.stalled_for else worker.pulse[HOLDER]
        neighbours_turn = holder in worker.jobs and not self._stopped
        for job, stopping in list(self._stopping.items()):
            stopping.waited += elapsed
            if holder == job.id or not neighbours_turn:
                stopping.had += elapsed
            if stopping.had > self._grace:
                self._kill(self._condemn(job, holder))
            elif stopping.waited > self._grace:
                # Its neighbours may only be slow. The caller gets an answer, and the job its
                # cancellation when the worker is free again.
                job.end(None, True)
        return any(stopping.waited > GUILT_SECONDS for stopping in self._stopping.values())

    def _condemn(self, job: Job, holder: int) -> Verdict:
        if self._stopped:
            return Verdict(self.suspect(), "was stopped by a signal")
        return Verdict(
            holder if self.stalled and holder else job.id,
            f"did not stop within {self._grace:g} s of a cancel",
        )

    def _check_memory(self, limit: int) -> None:
        """The worker's own limit does not count shared mappings."""
        state = table.process_state(self._worker.pid)
        # Resident pages include the interpreter's code, which that limit leaves out too.
        if state and state.resident_bytes > limit + 32 * 2**20:
            self._kill(Verdict(self.suspect(), protocol.RAN_OUT_OF_MEMORY, out_of_memory=True))

    def _kill(self, verdict: Verdict) -> None:
        if not self._worker.killed:
            self._sentence = verdict
            self._worker.kill()
