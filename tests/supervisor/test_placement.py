"""Which worker gets which run, and how the pool grows and shrinks."""

from collections import Counter

import pytest

from blockhost.ipc.tickets import BATCH_LANE, MAX_RUNS_IN_A_WORKER
from tests.supervisor.simulator import Simulator


def test_shared_runs_spread_evenly_over_the_kept_workers_and_start_no_more():
    sim = Simulator(workers=2)
    runs = [sim.begin() for _ in range(11)]
    assert sorted(len(process.running) for process in sim.processes.values()) == [5, 6]
    for run in runs:
        sim.finish(run)
    assert {sim.outcome(run) for run in runs} == {("DONE", True)}


def with_two_workers_and_a_history(*durations):
    sim = Simulator(workers=2)
    for name in "AB":
        for run in [sim.begin(name) for _ in range(4)]:
            sim.finish(run)
    for seconds in durations:
        sim.finish(sim.begin(), seconds)
    return sim


@pytest.mark.parametrize(
    ("history", "loads"),
    [
        ([0.00011] * 300, [6, 18]),
        ([0.00011] * 10, [12, 12]),
        ([0.0015] * 300, [12, 12]),
        ([0.00011] * 300 + [1] * 30, [12, 12]),
    ],
)
def test_only_runs_that_have_long_been_quick_follow_each_other_into_a_worker(history, loads):
    sim = with_two_workers_and_a_history(*history)
    assert sorted(Counter(sim.submit().worker for _ in range(24)).values()) == loads


def test_a_quick_run_does_not_queue_behind_another_block_while_a_worker_is_idle():
    sim = with_two_workers_and_a_history(*[0.0001] * 300)
    assert sim.begin("B").worker is not sim.begin("A").worker


def test_a_first_import_goes_to_a_new_worker_when_the_others_are_busy():
    sim = Simulator()
    assert sim.begin("A").worker is not sim.begin("B").worker


def test_a_worker_gets_no_more_runs_than_its_ticket_pipe_holds():
    sim = Simulator(max_workers=1)
    sim.load("A")
    first, *_, last = [sim.submit() for _ in range(MAX_RUNS_IN_A_WORKER + 1)]
    sim.settle()
    assert last.worker is None
    sim.finish(first)
    assert last.worker


def test_exclusive_runs_fill_the_pool_but_for_one_worker():
    sim = Simulator(exclusive=["B"])
    runs = [sim.submit("B") for _ in range(5)]
    sim.settle()
    assert [sim.begins[run] for run in runs] == [1, 1, 1, 0, 0]
    assert sim.begin("A").worker not in {run.worker for run in runs}


def test_an_exclusive_run_gets_its_turn_on_the_only_worker_and_shared_runs_get_theirs():
    sim = Simulator(exclusive=["B"], max_workers=1)
    endless, exclusive, shared = sim.begin("A"), sim.submit("B"), sim.submit("A")
    assert (exclusive.worker, shared.worker) == (None, None)
    sim.wait(1.1)
    sim.finish(shared)
    sim.finish(endless)
    sim.settle()
    assert sim.begins[exclusive]


def test_queues_take_turns():
    sim = Simulator(all_exclusive=True, max_workers=1)
    sim.load("A", "B")
    current = sim.begin("A")
    for _ in range(3):
        sim.submit("A", BATCH_LANE)
    sim.submit("A"), sim.submit("B")
    order = []
    for _ in range(5):
        process = sim.process_of(current)
        sim.finish(current)
        current = sim.begin_next(process)
        order.append("batch" if current.lane == BATCH_LANE else current.block.name)
    assert order == ["batch", "A", "B", "batch", "batch"]


def test_a_waiting_run_that_is_stopped_never_reaches_a_worker():
    sim = Simulator()
    sim.stop(run := sim.submit())
    sim.settle()
    assert (sim.outcome(run), sim.begins[run]) == (("TIMEOUT", False), 0)


def test_extra_workers_retire_once_they_have_been_idle():
    sim = Simulator(exclusive=["B"])
    for run in [sim.begin("B") for _ in range(3)]:
        sim.finish(run)
    sim.wait(29, step=1)
    assert len(sim.processes) == 4
    sim.wait(2, step=1)
    assert len(sim.processes) == 1


def test_a_superseded_pool_finishes_its_runs_and_wakes_for_a_late_item():
    sim = Simulator(workers=2)
    run = sim.begin()
    sim.pool.supersede()
    sim.wait(1)
    assert list(sim.processes) == [run.worker]
    sim.finish(run)
    sim.wait(1)
    assert not sim.processes
    assert sim.begin().worker


def test_a_superseded_pool_waits_for_the_slow_import_of_an_exclusive_block():
    sim = Simulator(exclusive=["A"])
    sim.pool.supersede()
    sim.wait(1)
    run = sim.submit("A")
    for process in list(sim.processes.values()):
        sim.become_ready(process)
    while not any(process.importing for process in sim.processes.values()):
        sim.become_ready([*sim.processes.values()][-1])
    for _ in range(100):
        sim.clock.now += 0.02
        sim.tick()
    assert not any(process.killed for process in sim.processes.values())
    sim.settle()
    assert sim.begins[run]


def teach(sim, name, seconds):
    """Lets the pool learn how long the block's runs hold the loop."""
    for _ in range(3):
        sim.hold(run := sim.begin(name), seconds)
        sim.finish(run)


def test_runs_that_hold_the_loop_wait_in_the_front_while_the_pool_grows():
    sim = Simulator(workers=2, max_workers=16)
    sim.load("B")
    teach(sim, "A", 0.03)
    for _ in range(400):
        sim.submit("A")
    sim.settle()
    assert [len(process.running) for process in sim.processes.values()] == [1] * 16
    assert sim.submit("B").worker


def test_they_are_not_limited_in_number_once_their_holds_are_over():
    sim = Simulator(max_workers=1)
    teach(sim, "A", 0.01)
    runs = [sim.submit("A") for _ in range(100)]
    sim.wait(1.1)
    assert [sim.begins[run] for run in runs] == [1] * 100


def test_the_first_burst_is_shared_anew_once_its_holds_are_known():
    sim = Simulator(max_workers=8)
    sim.load("A")
    *_, last = [sim.submit("A") for _ in range(100)]
    process = sim.process_of(last)
    for _ in range(3):
        sim.hold(run := sim.begin_next(process), 0.03)
        sim.finish(run)
    assert (len(process.unclaimed), len(sim.processes)) == (1, 2)


def test_one_long_hold_is_ignored_and_holds_that_stop_are_forgotten():
    sim = Simulator()
    sim.hold(run := sim.begin("A"), 5)
    assert run.block.hold == 0
    teach(sim, "A", 0.03)
    assert run.block.hold == 0.03
    sim.load(*"AAAA")
    assert run.block.hold == 0.03, "a few late reports must not let a whole backlog through"
    sim.load("A")
    assert run.block.hold == 0


def test_a_slow_import_in_a_full_pool_is_covered_by_one_more_worker():
    sim = Simulator(max_workers=1)
    long = sim.begin("A")
    importing = sim.process_of(long)
    importing.stuck = True
    slow, served = sim.submit("B"), sim.submit("A")
    sim.stop(long)
    sim.wait(5)
    assert (sim.begins[served], len(sim.processes), importing.killed) == (1, 2, False)
    sim.finish(served)
    sim.recover(importing)
    sim.finish(long)
    sim.wait(0.1)
    assert (sim.begins[slow], list(sim.processes.values())) == (1, [importing])


@pytest.mark.parametrize("max_workers", [1, 3])
def test_an_exclusive_run_gets_its_turn_beside_a_backlog_that_never_ends(max_workers):
    sim = Simulator(exclusive=["B"], max_workers=max_workers)
    teach(sim, "A", 0.03)
    backlog, ages = [sim.submit("A") for _ in range(1000)], Counter()
    sim.wait(0.1)
    exclusive = sim.submit("B")
    for _ in range(150):
        sim.wait(0.02)
        for run in [run for run in backlog if sim.begins[run] and not run.ended]:
            ages[run] += 1
            if ages[run] == 10:
                sim.hold(run, 0.03)
                sim.finish(run)
    assert sim.begins[exclusive] and not sim.begins[backlog[-1]]
