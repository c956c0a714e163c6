"""Drives a pool with imaginary workers and an imaginary clock.

It stands where the real driver stands. Nothing happens unless a test makes it happen, and every
command is checked against what a real worker could do with it.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from blockhost.ipc import frames
from blockhost.ipc.messages import ResourceChanged, ResourceStage
from blockhost.ipc.pulse import Pulse
from blockhost.ipc.tickets import SINGLE_LANE
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.supervisor.scheduling import commands
from blockhost.supervisor.scheduling.blame import Exit
from blockhost.supervisor.scheduling.pool import Pool
from blockhost.supervisor.scheduling.settings import PoolSettings
from blockhost.supervisor.scheduling.states import BlockState, RunState, WorkerGroup, WorkerState
from blockhost.supervisor.scheduling.watchdog import Sample

TICK = 0.02
SETTINGS = PoolSettings(
    workers=1,
    max_workers=4,
    all_exclusive=False,
    idle_seconds=30,
    kill_grace=2,
    import_timeout=60,
    memory=None,
)
TIMEOUT = Failure(ErrorCode.TIMEOUT, "too slow", retryable=True)


@dataclass
class Clock:
    now: float = 1000.0

    def __call__(self):
        return self.now


@dataclass(eq=False)
class Process:
    """What is true of a worker, as opposed to what the pool believes."""

    state: WorkerState
    ready: bool = False
    killed: bool = False
    importing: BlockState | None = None
    blocks: set = field(default_factory=set)
    unclaimed: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)
    cancelled: set = field(default_factory=set)
    pulse: Pulse = field(default_factory=Pulse)
    stuck: bool = False
    resources: list = field(default_factory=list)
    closing: bool = False

    @property
    def is_free(self):
        return self.ready and not (self.stuck or self.killed)


class Simulator:
    def __init__(
        self, blocks=("A", "B"), exclusive=(), groups=None, clock=None, budget=None, **settings
    ):
        self.settings = replace(SETTINGS, **settings)
        self.clock = clock or Clock()
        # `groups` gives the limit on workers for each tuple of names.
        made = {names: WorkerGroup(limit) for names, limit in (groups or {}).items()}
        group_of = {name: group for names, group in made.items() for name in names}
        self.blocks = {
            name: BlockState(
                number,
                name,
                "m",
                name in exclusive or self.settings.all_exclusive,
                group_of.get(name),
            )
            for number, name in enumerate(blocks)
        }
        self.processes = {}
        self.runs, self.ends, self.begins = [], {}, Counter()
        self.log, self.forks, self.sends = [], 0, Counter()
        self.pool = Pool(self.settings, list(self.blocks.values()), self.clock, budget)
        self.obey()

    def obey(self):
        while self.pool.commands:
            self._carry_out(self.pool.commands.popleft())

    def _carry_out(self, command):
        process = self.processes.get(getattr(command, "worker", None))
        match command:
            case commands.Fork(worker):
                self.forks += 1
                self.processes[worker] = Process(worker)
            case commands.Kill():
                process.killed = True
            case commands.Close():
                assert process.resources and not process.closing and not process.killed
                process.closing = True
            case commands.Import(_, block):
                assert process.ready and not process.importing and block not in process.blocks
                process.importing = block
                assert not block.group or len(self.holders(block)) <= block.group.limit
            case commands.Start(_, run):
                assert not process.killed and run.block in process.blocks
                process.unclaimed[run.ticket] = run
                self.sends[run] += 1
            case commands.Cancel(_, ticket):
                process.cancelled.add(ticket)
            case commands.Recall(worker):
                tickets, process.unclaimed = list(process.unclaimed), {}
                self.pool.recalled(worker, tickets)
            case commands.End(run):
                assert run not in self.ends, "a run ended twice"
                assert command.block_started or not self.begins[run], "it had begun after all"
                self.ends[run] = command
            case commands.Log(_, message):
                self.log.append(message)

    # What the host does.

    def submit(self, name="A", lane=SINGLE_LANE):
        self.runs.append(run := RunState(block=self.blocks[name], lane=lane))
        self.pool.submit(run)
        self.obey()
        return run

    def stop(self, run):
        self.pool.stop(run, TIMEOUT)
        self.obey()

    # What a worker does.

    def become_ready(self, process, problem=""):
        process.ready = not problem
        self.pool.ready(process.state, problem)
        self.obey()

    def finish_import(self, process, problem=""):
        block, process.importing = process.importing, None
        if not problem:
            process.blocks.add(block)
        self.pool.imported(process.state, problem)
        self.obey()

    def begin_next(self, process):
        ticket = next(iter(process.unclaimed))
        run = process.unclaimed.pop(ticket)
        if ticket in process.cancelled:  # The board tells the worker, however busy it has been.
            self.pool.finished(process.state, ticket, TIMEOUT, False, b"")
            self.obey()
            return run
        process.running[ticket] = run
        self.begins[run] += 1
        assert run not in self.ends and not run.stop_reason, "a run began after its end or cancel"
        assert self.begins[run] == 1, "a run began twice"
        return run

    def finish(self, run, seconds=1.0):
        process = self.process_of(run)
        del process.running[run.ticket]
        self.pool.finished(process.state, run.ticket, None, True, frames.usage(Usage(seconds)))
        self.obey()

    def damage(self, run, damage):
        self.pool.damaged(run.worker, run.ticket, damage)
        self.obey()
        self.finish(run)

    def stall(self, run, host_work=0):
        """The run holds its worker's event loop until `recover`."""
        process = self.process_of(run)
        process.stuck = True
        process.pulse = process.pulse._replace(
            holder=run.ticket, steps=process.pulse.steps + 1, host_work=host_work
        )

    def hold(self, run, seconds):
        """The worker reports that the run has held its event loop for this long."""
        self.pool.held(run.worker, run.ticket, seconds)
        self.obey()

    def recover(self, process):
        process.stuck = False
        process.pulse = process.pulse._replace(holder=0, host_work=0, making=0)

    def make_resource(self, run, holding=None):
        """The run asks for a resource. With `holding`, that holds the loop until `recover`."""
        process = self.process_of(run)
        process.resources.append(number := max(process.resources, default=0) + 1)
        self._report(process, run.ticket, number, ResourceStage.BEGUN)
        if holding:
            process.stuck = True
            process.pulse = process.pulse._replace(making=holding, steps=process.pulse.steps + 1)
        else:
            self.finish_resource(process)

    def finish_resource(self, process):
        self._report(process, 0, process.resources[-1], ResourceStage.MADE)

    def close_resource(self, process):
        self._report(process, 0, process.resources.pop(), ResourceStage.ENDED)

    def _report(self, process, ticket, number, stage):
        change = ResourceChanged(number, "model", stage, ())
        self.pool.resource_changed(process.state, ticket, change)
        self.obey()

    def die(self, process, status=-9, **findings):
        self.pool.disconnected(process.state)
        self.obey()
        del self.processes[process.state]
        unclaimed = list(process.unclaimed)
        exit = Exit(status, process.pulse, unclaimed, unclaimed, **findings)
        self.pool.exited(process.state, exit)
        self.obey()

    # Time.

    def tick(self, elapsed=TICK):
        """Shows the pool its workers. The caller has moved the clock."""
        samples = {}
        for worker, process in self.processes.items():
            if not (process.stuck or process.importing):
                pulse = process.pulse
                process.pulse = pulse._replace(steps=pulse.steps + 1, reads=pulse.reads + 1)
            sent = process.pulse.handled + len(process.unclaimed)
            withdrawn = process.cancelled & process.unclaimed.keys()
            pinned = any(run.recalls_left <= 0 for run in process.unclaimed.values())
            samples[worker] = Sample(process.pulse, sent, None, withdrawn, pinned)
        self.pool.tick(samples, elapsed)
        self.obey()

    def wait(self, seconds, step=TICK):
        """Lets time pass while the workers do their duty."""
        for _ in range(round(seconds / step)):
            self.clock.now += step
            self.tick(step)
            self.settle()

    def settle(self):
        """Workers do all that takes no time: die if killed, start, import, begin runs, close."""
        while self._step():
            pass

    def _step(self):
        for process in list(self.processes.values()):
            if process.killed:
                self.die(process)
            elif not process.ready:
                self.become_ready(process)
            elif process.is_free and process.importing:
                self.finish_import(process)
            elif process.is_free and process.closing:
                self.close_resource(process)
            elif process.is_free and process.unclaimed:
                self.begin_next(process)
            else:
                continue
            return True
        return False

    # For tests.

    def begin(self, name="A"):
        """Submits a run, and returns it once it has begun."""
        run = self.submit(name)
        self.settle()
        assert self.begins[run]
        return run

    def load(self, *names):
        """Imports these blocks, into one worker if there is only one."""
        for name in names:
            self.finish(self.begin(name))

    def holders(self, block):
        """Returns the processes that have a block of this block's group, or are importing one."""
        return [
            process
            for process in self.processes.values()
            if any(b and b.group is block.group for b in (*process.blocks, process.importing))
        ]

    def process_of(self, run):
        return self.processes[run.worker]

    def outcome(self, run):
        """Returns how the run ended and whether its block had started, or None if it has not."""
        end = self.ends.get(run)
        return end and (end.failure.code.name if end.failure else "DONE", end.block_started)
