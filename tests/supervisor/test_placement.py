"""Which worker gets which run, and how the pool grows and shrinks."""

from blockhost.ipc.tickets import BATCH_LANE, MAX_RUNS_IN_A_WORKER
from tests.supervisor.simulator import Simulator


def test_shared_runs_spread_evenly_over_the_kept_workers_and_start_no_more():
    sim = Simulator(workers=2)
    runs = [sim.begin() for _ in range(11)]
    assert sorted(len(process.running) for process in sim.processes.values()) == [5, 6]
    for run in runs:
        sim.finish(run)
    assert {sim.outcome(run) for run in runs} == {("DONE", True)}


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
