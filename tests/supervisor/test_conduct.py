"""When a block is kept from its neighbours, and when it returns."""

import pytest

from tests.supervisor.simulator import Simulator


@pytest.fixture
def sim():
    return Simulator()


def stall(sim, seconds=0.4, times=1, **how):
    for _ in range(times):
        process = sim.process_of(run := sim.begin("A"))
        sim.stall(run, **how)
        sim.wait(seconds)
        sim.recover(process)
        sim.finish(run)
        sim.tick()


def crash(sim, status=-11, **findings):
    sim.stall(run := sim.begin("A"))
    sim.die(sim.process_of(run), status, **findings)


def behave(sim, runs=5):
    sim.load(*"A" * runs)


def is_exclusive(sim):
    return sim.blocks["A"].exclusive


@pytest.mark.parametrize("seconds", [0.4, 30])
def test_a_single_stall_changes_nothing_and_the_log_says_what_to_change(sim, seconds):
    stall(sim, seconds)
    assert not is_exclusive(sim)
    (line,) = sim.log
    assert 'block "A" blocked its worker' in line and "asyncio.to_thread" in line


def test_a_block_whose_thread_stalls_the_loop_is_not_told_to_use_a_thread(sim):
    process = sim.process_of(run := sim.begin("A"))
    process.stuck, process.pulse = True, process.pulse._replace(thread_holder=run.ticket)
    sim.submit("A").recalls_left = 0
    sim.wait(0.4)
    (line,) = sim.log
    assert "exclusive = True" in line and "to_thread" not in line


def test_while_one_run_stalls_the_others_of_its_block_still_share_a_worker(sim):
    sim.stall(sim.begin("A"))
    sim.wait(1)
    assert len({sim.begin("A").worker for _ in range(50)}) == 1


def test_a_block_that_keeps_stalling_is_exclusive_until_it_stops(sim):
    stall(sim, times=3)
    assert is_exclusive(sim)
    for _ in range(3):
        behave(sim, 4)
        stall(sim)
    behave(sim, 4)
    assert is_exclusive(sim)
    behave(sim, 1)
    assert not is_exclusive(sim)


def test_short_stalls_and_the_hosts_own_work_never_count(sim):
    stall(sim, 0.2, times=10)
    stall(sim, 3, times=10, host_work=1)
    assert (is_exclusive(sim), sim.log) == (False, [])


def test_setting_up_once_in_each_worker_does_not_count(sim):
    runs = []
    for _ in range(3):
        runs.append(sim.begin("A"))
        sim.stall(runs[-1])
        sim.wait(0.4)
    assert len({run.worker for run in runs}) == 3
    assert not is_exclusive(sim)


def test_rare_stalls_are_forgotten(sim):
    for _ in range(5):
        stall(sim)
        behave(sim, 20)
        sim.wait(61, step=1)
    assert not is_exclusive(sim)


def wait_after_death(sim, status, **findings):
    """Returns how long the block stays exclusive after its run was on a dying worker's loop."""
    crash(sim, status, **findings)
    behave(sim)
    began = sim.clock.now
    while is_exclusive(sim):
        sim.wait(1, step=1)
    return round(sim.clock.now - began)


@pytest.mark.parametrize("status", [-11, -9])
def test_after_a_crash_the_wait_grows_with_each_relapse_and_has_a_limit(sim, status):
    waits = [wait_after_death(sim, status, memory_was_short=True) for _ in range(5)]
    assert waits == [10, 40, 160, 600, 600]


@pytest.mark.parametrize("status", [-9, -15])
def test_kills_from_outside_are_no_relapses(sim, status):
    assert [wait_after_death(sim, status) for _ in range(4)] == [10] * 4
    assert wait_after_death(sim, -11) == 10


def test_earlier_stalls_do_not_lengthen_the_wait_after_a_first_crash(sim):
    for _ in range(4):
        stall(sim, times=3)
        assert is_exclusive(sim)
        behave(sim)
        sim.wait(31, step=1)
    assert wait_after_death(sim, -11) == 10


def test_a_block_that_is_exclusive_by_choice_stays_so_and_gets_no_advice():
    sim = Simulator(exclusive=["A"])
    stall(sim, times=3)
    behave(sim, 10)
    assert (is_exclusive(sim), sim.log) == (True, [])
