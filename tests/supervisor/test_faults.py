"""What a pool does about stalls, ignored cancels and deaths, and whom it blames."""

import pytest

from blockhost.ipc.messages import EXIT_OUT_OF_MEMORY, Damage
from tests.supervisor.simulator import Simulator


@pytest.fixture
def sim():
    """Has one worker, into which both blocks are imported."""
    simulator = Simulator()
    simulator.load("A", "B")
    return simulator


def test_runs_that_a_stalled_worker_has_not_begun_move_to_another(sim):
    sim.stall(stalling := sim.begin("A"))
    waiting = sim.submit("B")
    assert waiting.worker is stalling.worker
    sim.wait(0.1)
    assert sim.begins[waiting] and waiting.worker is not stalling.worker


def test_a_run_is_recalled_only_so_often_and_then_waits_where_it_is():
    sim = Simulator(max_workers=1)
    neighbour = sim.begin("A")
    process, run = sim.process_of(neighbour), sim.submit("A")
    for _ in range(10):
        sim.stall(neighbour)
        sim.wait(0.1)
        sim.recover(process)
        sim.tick()
    sim.settle()
    assert (sim.sends[run], sim.begins[run]) == (6, 1)


def test_receiving_a_large_input_is_no_reason_to_send_it_again(sim):
    process = sim.process_of(run := sim.submit("A"))
    process.stuck, process.pulse = True, process.pulse._replace(host_work=1)
    sim.wait(5)
    assert (sim.sends[run], run.worker) == (1, process.state)
    assert sim.begin("B").worker is not process.state


def test_a_cancelled_run_that_cannot_be_recalled_ends_at_once_and_never_begins(sim):
    sim.stall(stalling := sim.begin("A"))
    run = sim.submit("B")
    run.recalls_left = 0
    sim.stop(run)
    sim.wait(0.04)
    assert sim.outcome(run) == ("TIMEOUT", False)
    sim.recover(sim.process_of(stalling))
    sim.settle()
    assert not sim.begins[run]


def test_a_cancel_during_the_hosts_own_work_gets_its_answer_and_spares_the_worker(sim):
    neighbour, large = sim.begin("B"), sim.begin("A")
    sim.stall(large, host_work=1)
    sim.stop(large)
    sim.wait(10)
    assert (sim.outcome(large), sim.outcome(neighbour)) == (("TIMEOUT", True), None)
    sim.wait(11)
    assert sim.outcome(neighbour) == ("WORKER_LOST", True)


def test_a_cancel_during_a_lazy_import_spares_the_worker_unless_the_block_then_hangs(sim):
    neighbour, importing = sim.begin("B"), sim.begin("A")
    process = sim.process_of(importing)
    sim.stall(importing)
    sim.stop(importing)
    for _ in range(50):
        process.pulse = process.pulse._replace(housekeeping=process.pulse.housekeeping + 2)
        sim.wait(0.1)
    assert (sim.outcome(importing), sim.outcome(neighbour)) == (("TIMEOUT", True), None)
    sim.wait(2)
    assert sim.outcome(neighbour) == ("WORKER_LOST", True)


def test_forks_that_fail_together_count_as_one_failure():
    sim = Simulator(workers=4)
    for worker in list(sim.processes):
        del sim.processes[worker]
        sim.pool.fork_failed(worker, "too many open files")
    assert not sim.pool.fleet.is_broken
    sim.wait(0.1)
    assert len(sim.processes) == 4


def test_a_run_that_ignores_its_cancel_is_killed_after_the_grace_and_named(sim):
    neighbour, stubborn = sim.begin("B"), sim.begin("A")
    sim.stop(stubborn)
    sim.wait(1.9)
    assert not sim.ends.keys() & {neighbour, stubborn}
    sim.wait(0.2)
    assert sim.outcome(stubborn) == ("TIMEOUT", True)
    assert 'block "A", which did not stop within 2 s' in sim.ends[neighbour].failure.message


def test_a_slow_neighbour_is_not_killed_for_another_runs_cancel(sim):
    slow, cancelled = sim.begin("B"), sim.begin("A")
    sim.stall(slow)
    sim.stop(cancelled)
    sim.wait(10)
    assert (sim.outcome(cancelled), sim.outcome(slow)) == (("TIMEOUT", True), None)


def test_a_crash_ends_begun_runs_and_moves_the_others(sim):
    neighbour, culprit, unbegun = sim.begin("B"), sim.begin("A"), sim.submit("B")
    sim.stall(culprit)
    sim.die(sim.process_of(culprit), -11)
    sim.settle()
    assert [sim.ends[run].failure.retryable for run in (culprit, neighbour)] == [False, True]
    assert sim.begins[unbegun] and not unbegun.ended
    assert (culprit.block.exclusive, neighbour.block.exclusive) == (True, False)


def test_a_kill_from_outside_blames_no_waiting_block(sim):
    run = sim.begin("A")
    sim.die(sim.process_of(run), -9)
    assert sim.ends[run].failure.retryable and not run.block.exclusive


def test_running_out_of_memory_is_a_resource_limit_only_for_the_culprit(sim):
    neighbour, culprit = sim.begin("B"), sim.begin("A")
    sim.stall(culprit)
    sim.die(sim.process_of(culprit), EXIT_OUT_OF_MEMORY)
    assert [sim.outcome(run)[0] for run in (culprit, neighbour)] == [
        "RESOURCE_LIMIT",
        "WORKER_LOST",
    ]


def test_a_run_is_given_up_when_five_workers_die_before_beginning_it(sim):
    run, deaths = sim.submit("A"), 0
    while not run.ended:
        if run.worker:
            sim.die(sim.process_of(run), -11)
            deaths += 1
        for process in list(sim.processes.values()):
            if not process.ready:
                sim.become_ready(process)
            elif process.importing:
                sim.finish_import(process)
    assert (deaths, sim.outcome(run)) == (5, ("WORKER_LOST", False))


def test_an_import_that_kills_its_worker_gets_one_more_try():
    sim = Simulator(max_workers=1)
    run = sim.submit("A")
    for _ in range(2):
        assert not run.ended
        (process,) = sim.processes.values()
        sim.become_ready(process)
        sim.die(process, -11)
    assert sim.outcome(run) == ("WORKER_LOST", False)
    assert sim.begin("B").worker


def test_workers_that_cannot_start_are_retried_ever_more_slowly_until_one_can():
    sim = Simulator()
    run = sim.submit()
    for _ in range(500):
        for process in list(sim.processes.values()):
            sim.die(process, 7)
        sim.clock.now += 0.02
        sim.tick()
    assert sim.forks < 12 and sim.pool.fleet.is_broken
    assert "exited with status 7" in sim.ends[run].failure.message
    sim.wait(7)
    assert not sim.pool.fleet.is_broken


def test_a_damaged_worker_takes_no_more_runs_and_ends_after_its_last(sim):
    neighbour = sim.begin("B")
    worker = neighbour.worker
    sim.damage(sim.begin("A"), Damage.WORK_LEFT_RUNNING)
    assert sim.begin("B").worker is not worker
    sim.finish(neighbour)
    assert sim.processes[worker].killed


@pytest.mark.parametrize("damage", Damage)
def test_the_only_worker_serves_on_until_it_can_be_replaced(damage):
    sim = Simulator(max_workers=1)
    long = sim.begin("A")
    worker = long.worker
    sim.damage(sim.begin("B"), damage)
    later = sim.begin("A")
    assert later.worker is worker
    sim.finish(later)
    sim.finish(long)
    assert sim.processes[worker].killed
