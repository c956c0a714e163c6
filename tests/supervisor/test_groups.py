"""Blocks with a limit on their workers."""

import pytest

from blockhost.ipc.messages import Damage
from tests.supervisor.simulator import Simulator


def test_the_limit_holds_while_the_block_stalls_and_other_blocks_are_served():
    sim = Simulator(groups={("A",): 1})
    for _ in range(5):
        sim.stall(stalling := sim.begin("A"))
        process, waiting = sim.process_of(stalling), [sim.submit("A") for _ in range(40)]
        sim.wait(3)
        assert sim.begin("B").worker is not process.state
        sim.recover(process)
        sim.wait(0.02)
        assert {run.worker for run in waiting} == {process.state}
    assert len(sim.processes) == 2


def test_the_blocks_of_a_group_share_its_worker_even_while_that_is_busy():
    sim = Simulator(groups={("A", "B"): 1})
    assert sim.begin("A").worker is sim.begin("B").worker


def test_an_exclusive_block_uses_no_more_workers_than_its_limit():
    sim = Simulator(exclusive=["A"], groups={("A",): 2}, max_workers=16)
    runs = [sim.submit("A") for _ in range(10)]
    sim.wait(1)
    assert (sum(map(sim.begins.__getitem__, runs)), len(sim.processes)) == (2, 3)


def test_one_worker_of_a_group_outlasts_idleness_and_a_cancelled_thread():
    sim = Simulator(exclusive=["A"], groups={("A",): 2})
    first, second = sim.begin("A"), sim.begin("A")
    kept = sim.process_of(first)
    sim.damage(first, Damage.WORK_LEFT_RUNNING)
    sim.finish(second)
    sim.wait(100, step=1)
    assert sim.holders(first.block) == [kept]


def test_its_only_worker_serves_on_after_damage_until_it_is_empty():
    sim = Simulator(groups={("A", "B"): 1})
    long = sim.begin("B")
    worker = long.worker
    sim.damage(sim.begin("A"), Damage.OUT_OF_MEMORY)
    later = sim.begin("B")
    assert later.worker is worker
    sim.finish(later)
    sim.finish(long)
    assert sim.begin("B").worker is not worker


def test_in_a_pool_of_one_a_group_has_to_share():
    sim = Simulator(groups={("A",): 1}, max_workers=1)
    assert sim.begin("A").worker is sim.begin("B").worker is sim.begin("A").worker


def test_runs_that_wait_for_a_groups_worker_do_not_keep_an_exclusive_run_from_its_turn():
    sim = Simulator(("A", "B", "C"), exclusive=["C"], groups={("A",): 1}, max_workers=2)
    sim.stall(sim.begin("A"))
    shared, _ = sim.begin("B"), sim.submit("A")
    sim.wait(0.1)
    exclusive = sim.submit("C")
    for _ in range(3):  # The runs of B overlap, so their worker never falls idle by itself.
        shared, earlier = sim.submit("B"), shared
        sim.settle()
        if earlier.worker:
            sim.finish(earlier)
        sim.settle()
    assert sim.begins[exclusive]


@pytest.mark.parametrize("damage", [Damage.THREADS_STUCK, Damage.DESCRIPTORS_LEAKED])
def test_its_only_worker_is_replaced_for_a_leak_even_if_it_is_never_idle(damage):
    sim = Simulator(groups={("A",): 1})
    run = sim.begin("A")
    leaking = run.worker
    sim.damage(sim.begin("A"), damage)
    for _ in range(2):
        run, earlier = sim.submit("A"), run
        sim.settle()
        sim.finish(earlier)
    sim.settle()
    assert sim.begins[run] and run.worker is not leaking
