"""How a pool treats workers that make, keep and clean up resources."""

import pytest

from blockhost.ipc.messages import Damage, ResourceChanged, ResourceStage
from blockhost.ipc.pulse import Making
from blockhost.supervisor.scheduling.table import ExitCause, Phase
from blockhost.supervisor.worker_log import WorkerLog
from tests.supervisor.simulator import TICK, Simulator


def with_resource(sim, name="A"):
    """Returns a run that has made a resource, and its process."""
    sim.make_resource(run := sim.begin(name))
    return run, sim.process_of(run)


def pass_time(sim, seconds):
    """Lets time pass in which the workers do nothing."""
    for _ in range(round(seconds / TICK)):
        sim.clock.now += TICK
        sim.tick()


def reload(sim, run):
    sim.pool.supersede()
    sim.finish(run)
    pass_time(sim, 0.6)


def replace(sim, run):
    sim.damage(run, Damage.OUT_OF_MEMORY)


def shut_down(sim, run):
    sim.pool.shut_down()
    sim.obey()


@pytest.mark.parametrize("end", [reload, replace, shut_down])
def test_a_worker_is_ended_only_after_its_last_clean_up(end):
    sim = Simulator()
    run, process = with_resource(sim)
    sim.make_resource(run)
    end(sim, run)
    assert (process.state.phase, process.closing) == (Phase.CLOSING, True)
    sim.close_resource(process)
    assert not process.killed
    sim.close_resource(process)
    assert process.killed and process.state.exit_cause is ExitCause.RETIRED


def test_a_worker_without_resources_is_ended_at_once():
    sim = Simulator()
    process = sim.process_of(run := sim.begin())
    replace(sim, run)
    assert process.killed and not process.closing


def test_a_clean_up_that_hangs_gets_the_grace_and_is_named():
    sim = Simulator()
    run, process = with_resource(sim)
    replace(sim, run)
    process.stuck = True
    sim.wait(1.9)
    assert not process.killed
    sim.wait(0.2)
    assert process.killed and process.state.exit_cause is ExitCause.RETIRED
    assert "did not clean up within --kill-grace (2 s): model" in sim.log[-1]


def test_a_host_that_shuts_down_starts_no_worker():
    sim = Simulator()
    run, _ = with_resource(sim)
    sim.finish(run)
    shut_down(sim, run)
    sim.wait(1)
    assert (sim.forks, sim.processes) == (1, {})


@pytest.mark.parametrize("holding", Making)
def test_making_is_no_stall_and_outlasts_the_cancel_of_a_waiter(holding):
    sim = Simulator()
    process = sim.process_of(run := sim.begin())
    if holding is Making.IN_A_THREAD:  # The thread took the GIL in the middle of the run's code.
        sim.stall(run)
    sim.make_resource(run, holding)
    sim.stop(run)
    sim.wait(20)
    assert sim.outcome(run) == ("TIMEOUT", True)
    sim.recover(process)
    sim.finish(run)
    sim.wait(1)
    assert not process.killed and not sim.blocks["A"].exclusive and sim.log == []


def test_while_a_factory_holds_the_loop_its_block_waits_and_others_move_on():
    sim = Simulator()
    sim.load("A", "B")
    process = sim.process_of(first := sim.begin())
    sim.make_resource(first, Making.ON_THE_LOOP)
    waiting = [sim.submit("A") for _ in range(12)]
    sim.wait(5)
    assert sim.forks == 1
    other = sim.submit("B")
    sim.wait(0.1)
    assert sim.begins[other] and sim.process_of(other) is not process
    sim.recover(process)
    sim.wait(0.1)
    assert {sim.process_of(run) for run in waiting} == {process}


@pytest.mark.parametrize("then_stalls", [False, True])
def test_the_end_of_a_making_starts_no_worker_unless_a_stall_follows(then_stalls):
    sim = Simulator()
    process = sim.process_of(first := sim.begin())
    sim.stall(first)
    sim.make_resource(first, Making.IN_A_THREAD)
    waiting = [sim.submit("A") for _ in range(12)]
    sim.wait(1)
    sim.recover(process)
    sim.finish_resource(process)
    if then_stalls:
        sim.stall(first)
    else:
        sim.finish(first)  # This comes before the tick that sees the worker respond again.
    sim.wait(0.3)
    assert sim.forks == 1 + then_stalls
    assert all(sim.begins[run] for run in waiting)


def test_a_run_that_hangs_while_a_factory_awaits_is_still_to_blame():
    sim = Simulator()
    process = sim.process_of(run := sim.begin())
    sim.make_resource(run, Making.ON_THE_LOOP)
    sim.stall(run)
    sim.stop(run)
    sim.wait(2.2)
    assert process.killed


def test_a_factory_may_hold_the_loop_only_for_the_import_timeout():
    sim = Simulator(import_timeout=5)
    process = sim.process_of(run := sim.begin())
    sim.make_resource(run, Making.ON_THE_LOOP)
    sim.wait(4.9)
    assert not process.killed
    sim.wait(0.3)
    assert "held for over 5 s while it made a resource" in sim.ends[run].failure.message
    assert not sim.blocks["A"].exclusive


@pytest.mark.parametrize("eager", [True, False])
def test_idleness_spares_the_last_worker_that_has_an_eager_block(eager):
    sim = Simulator(exclusive=["B"])
    sim.blocks["B"].eager = eager
    for run in [with_resource(sim, "B")[0] for _ in range(3)]:
        sim.finish(run)
    sim.wait(40, step=1)
    assert sum(sim.blocks["B"] in process.blocks for process in sim.processes.values()) == eager
    sim.pool.supersede()
    sim.wait(2)
    assert sim.processes == {}


def test_the_front_remembers_a_secret_for_as_long_as_its_resource_lives():
    lines = []
    log = WorkerLog({}, lambda line: lines.append(line.text))
    for stage, secrets in [(ResourceStage.BEGUN, ("pool-password",)), (ResourceStage.ENDED, ())]:
        log.note_resource(ResourceChanged(1, "pool", stage, secrets))
        for number in range(2100):
            log.credential_secrets.add((f"{stage.name}-secret-{number}",))
        list(log.feed(b"pool-password\n"))
    assert lines == ["[REDACTED]", "pool-password"]
