"""Reads one worker's vital signs for stalls, ignored cancellations and too much memory."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from blockhost.ipc.pulse import Making, Pulse
from blockhost.ipc.tickets import BLOCK_MASK
from blockhost.process.table import ProcessState
from blockhost.supervisor.scheduling.blame import Fault, Verdict
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import RunState, WorkerState

# After this long in one callback, a worker gets no new runs and gives back those not begun.
STALL_SECONDS = 0.05
# After this long, the stall counts against the block. Shorter ones are common in well-behaved
# code, such as building a TLS context, and an exclusive block has at most --max-workers runs.
LONG_STALL_SECONDS = 0.25
# Our own work on a large value may take seconds, as may a library's import, and neither can be
# interrupted. They use up the grace of a cancelled run this much more slowly, but may also hang.
_HOST_WORK_RATE = 0.1
# Resident memory includes the interpreter's code, which the worker's own limit leaves out.
_CODE_BYTES = 32 * 2**20


class Sample(NamedTuple):
    """What the driver saw of a worker at one tick."""

    pulse: Pulse
    sent: int
    """How many messages the front has sent to it."""
    process: ProcessState | None = None
    """Reading this costs time, so it is there only when it matters and the system can tell."""
    withdrawn: Collection[int] = ()
    """The tickets of cancelled runs whose block has not been called, and now never will be."""
    pinned: bool = False
    """It has an unclaimed run that must not be sent again."""
    held_back: bool = False
    """The front is behind with its text, so it may be waiting on a full pipe."""


class _Stopping(Struct):
    waited: float = 0.0
    """The time since the cancel."""
    own_time: float = 0.0
    """The part of that time in which no other run held the worker."""


class Watchdog:
    def __init__(self, worker: WorkerState, settings: PoolSettings) -> None:
        self.verdict: Verdict | None = None
        """Set once the worker has to be killed."""
        self.pulse = Pulse()
        self._worker = worker
        self._settings = settings
        self._stopping: dict[RunState, _Stopping] = {}
        self._stalled_for = 0.0
        self.blamed_for = 0.0
        """The part of the stall that a block is to blame for."""
        self._in_housekeeping = False
        """The stall is, so far, that of an import or a garbage collection."""
        self._making_for = 0.0
        """How long its loop has stood still while it was making a resource."""
        self._deaf_for = 0.0
        """How long messages have waited for it, as behind many callbacks that are each short."""
        self._cpu_seconds: float | None = None
        self._suspended = False
        """A signal such as SIGSTOP has stopped the process."""

    @property
    def is_stalled(self) -> bool:
        return self._stalled_for >= STALL_SECONDS

    @property
    def is_behind(self) -> bool:
        """Whether the runs that it has not begun would begin sooner on another worker."""
        if not self._deaf_for or max(self._deaf_for, self._stalled_for) < STALL_SECONDS:
            return False
        # Our own work with no run on the loop is the receipt of an input, which must not restart.
        return bool(self.pulse.holder or not self.pulse.host_work or self._suspended)

    @property
    def is_unresponsive(self) -> bool:
        """Whether it is stalled, behind with its messages, or slow to stop a cancelled run."""
        waits = (stopping.waited for stopping in self._stopping.values())
        slow_to_stop = any(waited > LONG_STALL_SECONDS for waited in waits)
        return self.is_stalled or self._deaf_for >= STALL_SECONDS or slow_to_stop

    @property
    def _is_making(self) -> bool:
        """Whether a resource's factory may be what holds the event loop."""
        making = 0 if self._suspended else self.pulse.making
        return making == Making.IN_A_THREAD or bool(making and not self.pulse.holder)

    def expect_end(self, run: RunState) -> None:
        self._stopping[run] = _Stopping()

    def suspect(self) -> int:
        """Returns the ticket of the run that was most likely active at the last pulse, or 0."""
        pulse, runs = self.pulse, self._worker.runs
        if pulse.holder or self._suspended:
            return pulse.holder
        if pulse.thread_holder:
            return pulse.thread_holder
        # A library's native thread leaves no trace, but the worker may have only one block.
        blocks = {ticket & BLOCK_MASK for ticket in runs}
        return next(iter(runs)) if len(blocks) == 1 else 0

    def observe(self, sample: Sample, now: float, elapsed: float) -> list[RunState]:
        """Takes a sample. Returns the cancelled runs whose callers should wait no longer."""
        self._measure_stall(sample, elapsed)
        overdue = self._press_stopping_runs(sample, elapsed)
        self.verdict = self.verdict or self._find_fault(sample, now)
        return overdue

    def _measure_stall(self, sample: Sample, elapsed: float) -> None:
        before, pulse = self.pulse, sample.pulse
        self.pulse = pulse
        has_mail = pulse.handled < sample.sent
        is_stuck = bool(pulse.holder or has_mail) and pulse.steps == before.steps
        is_deaf = has_mail and (pulse.handled, pulse.reads) == (before.handled, before.reads)
        if self._worker.importing:
            is_stuck = False
        if is_stuck or is_deaf:
            held = self._time_held(sample, elapsed)
        else:
            held, self._cpu_seconds, self._suspended = 0.0, None, False
        self._stalled_for = self._stalled_for + held if is_stuck else 0.0
        self._deaf_for = self._deaf_for + held if is_deaf else 0.0
        # A worker that is making a resource wakes several times a second, unless it is held.
        is_still = pulse.steps == before.steps
        self._making_for = self._making_for + elapsed * self._is_making if is_still else 0.0
        is_housekeeping = pulse.housekeeping != before.housekeeping or pulse.housekeeping % 2
        if not is_stuck or is_housekeeping or self._is_making:
            self.blamed_for, self._in_housekeeping = 0.0, is_stuck and bool(is_housekeeping)
        elif not pulse.host_work:
            self.blamed_for += held
            self._in_housekeeping &= self.blamed_for < LONG_STALL_SECONDS

    @property
    def _grace_rate(self) -> float:
        """How fast time uses up `--kill-grace` now."""
        is_blameless = self.pulse.host_work or self._in_housekeeping
        return _HOST_WORK_RATE if is_blameless and not self._suspended else 1.0

    def _time_held(self, sample: Sample, elapsed: float) -> float:
        """Leaves out the time spent waiting for a CPU or the front, which is no block's fault."""
        if (process := sample.process) is None:
            return 0.0 if sample.held_back else elapsed
        before, self._cpu_seconds = self._cpu_seconds, process.cpu_seconds
        self._suspended = process.stopped
        if process.stopped or not (process.runnable or sample.held_back):
            return elapsed
        return 0.0 if before is None else min(elapsed, process.cpu_seconds - before)

    def _press_stopping_runs(self, sample: Sample, elapsed: float) -> list[RunState]:
        worker, grace = self._worker, self._settings.kill_grace
        self._stopping = {run: s for run, s in self._stopping.items() if run.worker is worker}
        holder = self.suspect() if self._stalled_for else self.pulse.holder
        others_turn = (holder in worker.runs or worker.importing) and not self._suspended
        is_excused = self._is_making and bool(self._making_for or self._deaf_for)
        overdue = []
        for run, stopping in self._stopping.items():
            stopping.waited += elapsed
            if (holder == run.ticket or not others_turn) and not is_excused:
                # The report that it has stopped may lie among what the front has not read yet.
                is_unread = sample.held_back and holder != run.ticket
                stopping.own_time += elapsed * (_HOST_WORK_RATE if is_unread else self._grace_rate)
            if stopping.own_time > grace:
                self.verdict = self.verdict or self._blame_for_not_stopping(run, holder)
            elif stopping.waited > grace or run.ticket in sample.withdrawn:
                # Its neighbours may only be slow, so they are not killed. The caller gets an
                # answer now, and the run gets its cancellation when the worker is free again.
                overdue.append(run)
        return overdue

    def _blame_for_not_stopping(self, run: RunState, holder: int) -> Verdict:
        if self._suspended:
            return Verdict(self.suspect(), Fault.SUSPENDED)
        return Verdict(holder if self.is_stalled and holder else run.ticket, Fault.IGNORED_CANCEL)

    def _find_fault(self, sample: Sample, now: float) -> Verdict | None:
        worker, settings = self._worker, self._settings
        if worker.importing and now - worker.importing.since > settings.import_timeout:
            return Verdict(0, Fault.SLOW_IMPORT)
        if self._making_for > settings.import_timeout:
            return Verdict(0, Fault.SLOW_RESOURCE)
        grace = settings.kill_grace / (_HOST_WORK_RATE if self.pulse.host_work else 1.0)
        if not worker.runs and self._stalled_for - self._making_for > grace:
            return Verdict(self.suspect(), Fault.OUTLIVED_RUN)
        # The worker limits its own memory, but that limit does not count shared mappings.
        resident = sample.process.resident_bytes if sample.process else 0
        if settings.memory and resident > settings.memory + _CODE_BYTES:
            return Verdict(self.suspect(), Fault.OUT_OF_MEMORY)
        return None
