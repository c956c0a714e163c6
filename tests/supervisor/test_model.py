"""Random histories of arrivals, cancels, holds, stalls, deaths and reloads, played against a pool.

The simulator checks that no run ends or begins twice. The rest of the promises are here.
"""

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from blockhost.ipc.messages import Damage
from blockhost.ipc.pulse import Making
from blockhost.ipc.tickets import BATCH_LANE, SINGLE_LANE
from blockhost.supervisor.scheduling.table import Occupancy
from tests.supervisor.simulator import TICK, Clock, Simulator

BLOCKS = ("A", "B", "Exclusive")
GROUPS = [{}, {}, {("A",): 1}, {("A", "Exclusive"): 1}, {("A", "B"): 2}, {("A",): 1, ("B",): 1}]
# Which of the things that could happen does. It wraps around, so that every number is valid.
picks = st.integers(0, 30)


def pick(options, number):
    return [options[number % len(options)]] if options else []


class Histories(RuleBasedStateMachine):
    @initialize(
        workers=st.integers(1, 2),
        extra=st.integers(0, 2),
        all_exclusive=st.booleans(),
        groups=st.sampled_from(GROUPS),
    )
    def start(self, workers, extra, all_exclusive, groups):
        self.options = {
            "clock": Clock(),
            "workers": workers,
            "max_workers": workers + extra,
            "all_exclusive": all_exclusive and extra != 1,
            "groups": groups,
            "kill_grace": 0.5,
            "idle_seconds": 2,
        }
        self.pools = []
        self.reload()

    def processes(self, condition):
        return [(sim, p) for sim in self.pools for p in sim.processes.values() if condition(p)]

    def running(self):
        free = self.processes(lambda process: process.is_free)
        return [(sim, run) for sim, process in free for run in process.running.values()]

    @rule()
    def reload(self):
        if len(self.pools) < 3:
            if self.pools:
                self.pools[-1].pool.supersede()
            self.pools.append(Simulator(BLOCKS, exclusive=["Exclusive"], **self.options))

    @rule(
        block=st.sampled_from(BLOCKS),
        lane=st.sampled_from([SINGLE_LANE, BATCH_LANE]),
        count=st.integers(1, 4),
        number=picks,
    )
    def arrive(self, block, lane, count, number):
        # A batch goes on feeding the pool that admitted it.
        for sim in pick(self.pools, number) if lane == BATCH_LANE else self.pools[-1:]:
            for _ in range(count):
                sim.submit(block, lane)

    @rule(number=picks)
    def cancel(self, number):
        runs = [(sim, run) for sim in self.pools for run in sim.runs if not run.ended]
        for sim, run in pick(runs, number):
            sim.stop(run)

    @rule(number=picks, problem=st.sampled_from(["", "", "", "no good"]))
    def start_or_import(self, number, problem):
        def waits(process):
            return (process.is_free and process.importing) or not (process.ready or process.killed)

        for sim, process in pick(self.processes(waits), number):
            (sim.finish_import if process.ready else sim.become_ready)(process, problem)

    @rule(number=picks)
    def begin(self, number):
        for sim, process in pick(self.processes(lambda p: p.is_free and p.unclaimed), number):
            sim.begin_next(process)

    @rule()
    def settle(self):
        for sim in self.pools:
            sim.settle()

    @rule(number=picks, damage=st.sampled_from([None, None, None, *Damage]))
    def finish(self, number, damage):
        for sim, run in pick(self.running(), number):
            sim.damage(run, damage) if damage else sim.finish(run)

    @rule(number=picks)
    def stall(self, number):
        for sim, run in pick(self.running(), number):
            sim.stall(run)

    @rule(number=picks, holding=st.sampled_from([None, *Making]))
    def make_resource(self, number, holding):
        for sim, run in pick(self.running(), number):
            sim.make_resource(run, holding)

    @rule(number=picks, seconds=st.sampled_from([0.004, 0.03, 1.0]))
    def hold(self, number, seconds):
        for sim, run in pick(self.running(), number):
            for sibling in [other for _, other in self.running() if other.block is run.block]:
                sim.hold(sibling, seconds)

    @rule(number=picks)
    def recover(self, number):
        for sim, process in pick(self.processes(lambda process: process.stuck), number):
            sim.recover(process)

    @rule(number=picks, status=st.sampled_from([-9, -11, 1]))
    def die(self, number, status):
        for sim, process in pick(self.processes(bool), number):
            sim.die(process, status)

    @rule(ticks=st.sampled_from([1, 4, 15, 30]))
    def pass_time(self, ticks, step=TICK):
        for _ in range(ticks):
            self.options["clock"].now += step
            for sim in self.pools:
                sim.tick(step)

    @invariant()
    def the_pool_knows_where_each_run_is(self):
        for sim in self.pools:
            assert sim.pool.fleet.workers == list(sim.processes)
            assert len(sim.processes) <= sim.settings.max_workers + 1  # One may cover an import.
            assert max(sim.sends.values(), default=0) <= 11
            for worker, process in sim.processes.items():
                assert worker.runs == process.unclaimed | process.running

    @invariant()
    def an_exclusive_run_has_no_neighbours(self):
        for _, process in self.processes(lambda process: len(process.state.runs) > 1):
            assert process.state.occupancy is not Occupancy.EXCLUSIVE
            assert "Exclusive" not in {run.block.name for run in process.state.runs.values()}

    def teardown(self):
        """Once nothing more goes wrong, every run ends, and the pools return to their size."""
        for sim, process in self.processes(lambda process: process.stuck):
            sim.recover(process)
        for _ in range(200):
            self.settle()
            for sim, run in self.running():
                sim.finish(run)
            if all(len(sim.ends) == len(sim.runs) for sim in self.pools):
                break
            self.pass_time(1, step=0.25)
        assert [run for sim in self.pools for run in sim.runs if run not in sim.ends] == []
        for _ in range(4):
            self.pass_time(1, step=6)
            self.settle()
        *old, newest = self.pools
        assert [len(sim.processes) for sim in old] == [0] * len(old)
        general = [worker for worker in newest.processes if not worker.groups]
        assert len(general) == newest.settings.workers or newest.pool.fleet.is_full
        assert len(newest.processes) - len(general) <= len(self.options["groups"])
        assert not newest.pool.fleet.is_broken


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    stateful_step_count=60,
    # Shrinking a failing history takes minutes. Add `Phase.shrink` when you have one.
    phases=[Phase.generate],
)
