"""Several environments share `--max-workers`, and none of them starves."""

import random

import pytest

from blockhost.supervisor.scheduling.budget import Budget
from tests.supervisor.simulator import Clock, Simulator

STEP = 0.1


class Environments:
    def __init__(self, count, max_workers, workers=1):
        self.clock, self.max_workers = Clock(), max_workers
        shared = {"clock": self.clock, "budget": Budget(max_workers, count)}
        self.all = [
            Simulator(("A", "X"), ["X"], workers=workers, max_workers=max_workers, **shared)
            for _ in range(count)
        ]
        self.wait(STEP)

    @property
    def sizes(self):
        return [len(sim.processes) for sim in self.all]

    def wait(self, seconds, finishing=()):
        """Lets time pass. The runs of the environments in `finishing` each take one step."""
        for _ in range(round(seconds / STEP)):
            self.clock.now += STEP
            for sim in self.all:
                for run in running(sim) if sim in finishing else ():
                    sim.finish(run)
                sim.tick(STEP)
                sim.settle()
                assert sum(self.sizes) <= self.max_workers


def running(sim):
    return [run for process in sim.processes.values() for run in process.running.values()]


def flood(sim, block="X", count=500):
    return [sim.submit(block) for _ in range(count)]


@pytest.mark.parametrize(
    ("workers", "max_workers", "sizes"), [(2, 16, [2, 2, 2]), (4, 7, [2, 2, 2]), (1, 2, [0, 0, 0])]
)
def test_each_keeps_the_usual_workers_as_far_as_they_fit(workers, max_workers, sizes):
    assert Environments(3, max_workers, workers).sizes == sizes


def test_a_busy_environment_borrows_all_but_one_place_of_each_other_and_returns_them():
    host = Environments(3, max_workers=9, workers=3)
    flood(host.all[0], count=20)
    host.wait(2)
    assert host.sizes == [7, 1, 1]
    host.wait(40, finishing=host.all)
    assert host.sizes == [3, 3, 3]


def test_busy_environments_end_up_with_even_shares_and_keep_their_workers():
    host = Environments(2, max_workers=7)
    first, second = host.all
    flood(first)
    host.wait(2, finishing=host.all)
    assert host.sizes == [6, 1]
    flood(second)
    host.wait(1, finishing=host.all)
    assert host.sizes == [4, 3]
    forks = first.forks + second.forks
    host.wait(5, finishing=host.all)
    assert first.forks + second.forks == forks


@pytest.mark.parametrize("block", ["A", "X"])
def test_runs_that_never_end_leave_another_environment_its_worker_even_after_a_crash(block):
    host = Environments(2, max_workers=4)
    greedy, other = host.all
    endless = flood(greedy, count=10)
    host.wait(2)
    other.die(*other.processes.values())
    run = other.submit(block)
    host.wait(0.5, finishing=[other])
    assert other.outcome(run) == ("DONE", True)
    assert not any(run.ended for run in endless)


def test_with_fewer_workers_than_environments_they_take_turns():
    host = Environments(3, max_workers=1)
    for sim in host.all:
        flood(sim)
    host.wait(12, finishing=host.all)
    done = [len(sim.ends) for sim in host.all]
    assert min(done) >= 0.7 * max(done) > 0
    assert sum(sim.forks for sim in host.all) <= 12


def test_a_broken_environment_without_a_place_of_its_own_is_tried_again():
    host = Environments(2, max_workers=1)
    broken, busy = host.all
    broken.submit()
    while not broken.pool.fleet.is_broken:
        for process in list(broken.processes.values()):
            broken.die(process)
        host.clock.now += STEP
        broken.tick(STEP)
    flood(busy)
    host.wait(5, finishing=host.all)
    assert not broken.pool.fleet.is_broken
    assert busy.ends


@pytest.mark.parametrize("seed", range(15))
def test_in_random_histories_the_bound_holds_and_every_run_ends_beside_a_flood(seed):
    chance = random.Random(seed)
    most = chance.randint(1, 6)
    host = Environments(chance.randint(2, 4), most, chance.randint(1, most))
    greedy, *others = host.all
    for _ in range(40):
        sim = chance.choice(host.all)
        flood(sim, chance.choice("AX"), chance.randint(0, 2))
        if sim.processes and chance.random() < 0.1:
            sim.die(chance.choice(list(sim.processes.values())))
        host.wait(STEP, finishing=chance.sample(host.all, 1))
    for _ in range(150):
        flood(greedy, chance.choice("AX"), 3)
        host.wait(STEP, finishing=host.all)
    assert [run for sim in others for run in sim.runs if not run.ended] == []
