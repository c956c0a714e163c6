"""Faults that take a worker: crashes, hangs, stalls and memory."""

import os
import signal
import time

import psutil
import pytest

from tests.support.host import Host, Result, cli, frames_of, wait_for
from tests.support.probes import (
    BLOCKS,
    Running,
    is_dead,
    is_serving,
    lines,
    refusal,
    workers,
    zygote,
)


def serve(*args, **options):
    return Host(BLOCKS, "--kill-grace", "0.5", *args, **options)


def made_exclusive(host):
    """The blocks that the host has blamed."""
    messages = [line["message"] for line in host.log_lines()]
    return {text.split('"')[1] for text in messages if "its runs are exclusive" in text}


def load(host, *blocks):
    """An import goes to an idle worker, so blocks that are to share one are loaded first."""
    for block in blocks:
        assert host.run(block, validate_only=True).code == "DONE"


@pytest.fixture(scope="module")
def sturdy():
    with serve() as host:
        yield host


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("exit", "exited with status 3"),
        ("segfault", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("close descriptors", "the worker"),
    ],
)
def test_a_crash_delivers_earlier_outputs_and_says_how_it_died(sturdy, journal, fault, text):
    result = sturdy.run("Misbehave", {"value": fault, "journal": journal, "count": 2})
    assert (result.code, result.error.block_started) == ("WORKER_LOST", True)
    assert text in result.error.message
    assert "last words" in result.error.message
    assert len(result.values) == result.error.usage.output_count == 3
    wait_for(lambda: all(map(is_dead, result.values)))
    assert sturdy.run("Echo").code == "DONE"
    assert lines(journal) == ["began"]


@pytest.mark.parametrize(
    "fault", ["regex", "thread regex", "sleep", "swallow", "stop", "thread sleep"]
)
def test_a_timeout_kills_a_block_that_will_not_stop(sturdy, fault):
    running = Running(sturdy, "Misbehave", {"value": fault, "count": 2}, outputs=3, timeout=1.5)
    assert is_serving(sturdy.channel)
    assert sturdy.run("Echo").code == "DONE"
    assert running.finish().code == "TIMEOUT"
    wait_for(lambda: all(map(is_dead, running.values)))


@pytest.mark.parametrize("how", ["cancel", "deadline"])
def test_a_caller_that_leaves_kills_it_too(sturdy, how):
    fields = {"deadline": 2} if how == "deadline" else {}
    running = Running(sturdy, "Misbehave", {"value": "regex"}, **fields)
    if how == "cancel":
        running.call.cancel()
    wait_for(lambda: is_dead(running.pid))


def test_a_block_that_stops_politely_loses_its_processes_and_spares_its_neighbour(gate):
    with serve("--workers", 1) as host:
        load(host, "Wait", "Misbehave")
        neighbour = Running(host, "Wait", {"gate": gate})
        running = Running(host, "Misbehave", {"value": "polite", "count": 2}, outputs=3)
        running.call.cancel()
        wait_for(lambda: all(map(is_dead, running.values[1:])))
        gate.touch()
        assert neighbour.finish().code == "DONE"


def test_forks_and_background_jobs_die_with_a_cancelled_run(sturdy):
    running = Running(sturdy, "Misbehave", {"value": "processes"}, log_level="LOG_LEVEL_INFO")
    printed = (frame.log.message for frame in running.frames if frame.log.message[:1].isdigit())
    pids = [int(word) for word in next(printed).split()]
    assert not any(map(is_dead, pids))
    running.call.cancel()
    wait_for(lambda: all(map(is_dead, pids)))


@pytest.mark.parametrize("fault", ["segfault", "regex"])
def test_a_synchronous_generator_is_blamed_for_its_thread(fault):
    with serve("--workers", 1) as host:
        load(host, "Misbehave", "Synchronous")
        neighbour = Running(host, "Misbehave", {"value": "polite"})
        host.run("Synchronous", {"value": fault}, timeout=1)
        assert 'with block "Synchronous"' in neighbour.finish().error.message
        assert wait_for(lambda: made_exclusive(host)) == {"Synchronous"}


def test_runs_taken_back_from_a_worker_can_return_to_it(journal):
    with serve("--workers", 1, "--max-workers", 1) as host:
        data = {"count": 2, "seconds": 0.12, "journal": journal}
        calls = [host.start("Stutter", {**data, "value": n}) for n in range(8)]
        assert [Result.of(frames_of(call)).values for call in calls] == [[n] for n in range(8)]
        assert sorted(map(int, lines(journal))) == list(range(8))


def test_a_crowd_of_short_holds_does_not_get_a_cancelled_run_killed(journal):
    with serve("--workers", 1, "--max-workers", 1) as host:
        load(host, "Wait", "Stutter")
        innocent = Running(host, "Wait")
        data = {"count": 4, "seconds": 0.008, "journal": journal}
        calls = [host.start("Stutter", data) for _ in range(80)]
        wait_for(lambda: len(lines(journal)) > 40)
        innocent.call.cancel()
        assert {Result.of(frames_of(call)).code for call in calls} == {"DONE"}


@pytest.mark.parametrize(
    "fault", ["exit", "thread segfault", "callback segfault", "regex", "swallow"]
)
def test_only_a_first_fault_costs_a_neighbour(fault, gate):
    with serve("--workers", 1) as host:
        load(host, "Wait", "Misbehave")
        neighbour = Running(host, "Wait")
        guilty = host.run("Misbehave", {"value": fault}, timeout=1)
        lost = neighbour.finish()
        assert guilty.values == [neighbour.pid]
        assert (lost.code, lost.error.retryable) == ("WORKER_LOST", True)
        assert 'shared a worker with block "Misbehave"' in lost.error.message
        assert "last words" not in lost.error.message

        neighbour = Running(host, "Wait", {"gate": gate})
        assert host.run("Misbehave", {"value": fault}, timeout=1).code == guilty.code
        gate.touch()
        assert neighbour.finish().code == "DONE"
        assert made_exclusive(host) == {"Misbehave"}


@pytest.mark.parametrize("flags", [("--isolation", "exclusive"), ("--exclusive", "Misbehave")])
def test_exclusive_runs_spare_neighbours_the_first_fault(flags, gate):
    with serve("--workers", 1, *flags) as host:
        load(host, "Wait", "Misbehave")
        neighbour = Running(host, "Wait", {"gate": gate})
        assert host.run("Misbehave", {"value": "segfault"}).code == "WORKER_LOST"
        gate.touch()
        assert neighbour.finish().code == "DONE"
        assert len({host.run("Pid").values[0] for _ in range(5)}) == 1


def test_a_block_can_mark_itself_exclusive(sturdy):
    runs = [Running(sturdy, "Aloof") for _ in range(4)]
    assert len({running.pid for running in runs} | {sturdy.run("Pid").values[0]}) == 5
    for running in runs:
        running.call.cancel()


def test_workers_do_not_share_random_state():
    with serve("--preload", "random") as host:
        runs = [Running(host, "Dice") for _ in range(3)]
        assert len({running.values[0] for running in runs}) == 3


def test_runs_that_a_killed_worker_had_not_begun_go_elsewhere_and_run_once(journal):
    with serve("--workers", 1, "--max-workers", 1) as host:
        load(host, "Echo", "Wait")
        victim = Running(host, "Wait")
        os.kill(victim.pid, signal.SIGSTOP)
        calls = [frames_of(host.start("Echo", {"journal": journal})) for _ in range(10)]
        started = [next(frames) for frames in calls]
        os.kill(victim.pid, signal.SIGKILL)
        error = victim.finish().error
        assert "SIGKILL" in error.message
        assert error.retryable
        for first, frames in zip(started, calls, strict=True):
            assert Result.of([first, *frames]).code == "DONE"
        assert lines(journal) == ["ran"] * 10


def test_a_worker_stopped_from_outside_is_routed_around_and_replaced():
    with serve("--workers", 1) as host:
        (stopped,) = host.run("Pid").values
        os.kill(stopped, signal.SIGSTOP)
        assert host.run("Pid").values != [stopped]
        wait_for(lambda: is_dead(stopped))
        assert made_exclusive(host) == set()


def test_synchronous_runs_overlap_while_quick_runs_go_on_and_extras_retire(gate, journal):
    with serve("--workers", 2, "--worker-idle", "1") as host:
        load(host, "Hog", "Echo")
        calls = [host.start("Hog", {"gate": gate, "journal": journal}) for _ in range(8)]
        # None can finish before the gate opens, so these eight have begun side by side.
        wait_for(lambda: len(lines(journal)) == 8)
        assert host.run("Echo").code == "DONE"
        wait_for(lambda: made_exclusive(host) == {"Hog"})
        gate.touch()
        assert len({Result.of(frames_of(call)).values[0] for call in calls}) == 8
        assert len(lines(journal)) == 8
        wait_for(lambda: len(workers(host)) == 2)


def test_a_full_pool_queues_stalling_runs_and_keeps_a_worker_for_the_rest(gate, journal):
    with serve("--workers", 1, "--max-workers", 3, "--exclusive", "Hog") as host:
        calls = [host.start("Hog", {"gate": gate, "journal": journal}) for _ in range(5)]
        wait_for(lambda: len(lines(journal)) == 2)
        assert host.run("Echo").code == "DONE"
        queued = host.run("Hog", timeout=0.2)
        assert (queued.code, queued.error.block_started) == ("TIMEOUT", False)
        assert len(workers(host)) == 3
        gate.touch()
        assert [Result.of(frames_of(call)).code for call in calls] == ["DONE"] * 5


def test_an_exclusive_run_gets_its_turn_on_a_single_worker(gate):
    with serve("--workers", 1, "--max-workers", 1) as host:
        shared = Running(host, "Wait", {"gate": gate})
        waiting = Running(host, "Aloof", {"gate": gate}, outputs=0)
        waiting.seen.append(next(waiting.frames))
        assert host.run("Echo").code == "DONE"
        gate.touch()
        assert (shared.finish().code, waiting.finish().code) == ("DONE", "DONE")
        assert host.run("Echo").code == "DONE"


def test_the_only_worker_goes_on_serving_until_it_can_be_replaced(gate):
    with serve("--workers", 1, "--max-workers", 1) as host:
        long = Running(host, "Wait", {"gate": gate})
        assert host.run("Misbehave", {"value": "thread sleep"}, timeout=1).code == "TIMEOUT"
        assert host.run("Pid", timeout=20).values == [long.pid]
        gate.touch()
        assert long.finish().code == "DONE"
        wait_for(lambda: is_dead(long.pid))


def test_a_slow_neighbour_is_not_killed_for_another_runs_timeout(gate, journal):
    with serve("--workers", 1) as host:
        load(host, "Wait", "Hog")
        innocent = Running(host, "Wait", {"journal": journal}, timeout=1.5)
        slow = Running(host, "Hog", {"gate": gate}, heartbeat_interval=0.05)
        assert slow.pid == innocent.pid
        assert innocent.finish().code == "TIMEOUT"
        gate.touch()
        result = slow.finish()
        assert result.code == "DONE"
        assert sum(frame.HasField("heartbeat") for frame in result.frames) >= 3
        wait_for(lambda: lines(journal) == ["began", "cleaned"])
        assert 'block \\"Hog\\" blocked its worker' in host.log()
        assert made_exclusive(host) == set()


@pytest.mark.parametrize("fault", ["hoard", "hoard shared", "native allocation"])
def test_going_over_the_memory_limit_is_a_resource_limit(fault):
    with serve("--worker-memory", "200MiB") as host:
        result = host.run("Misbehave", {"value": fault})
        assert result.code == "RESOURCE_LIMIT"
        assert "--worker-memory" in result.error.message
        wait_for(lambda: is_dead(result.values[0]))
        assert host.run("Talk").code == "DONE"


def test_an_input_that_cannot_fit_costs_no_worker(gate):
    with serve("--worker-memory", "100MiB", "--workers", 1) as host:
        neighbour = Running(host, "Wait", {"gate": gate})
        result = host.run("Wait", {"value": "x" * 40 * 2**20})
        assert (result.code, result.error.block_started) == ("RESOURCE_LIMIT", False)
        gate.touch()
        assert neighbour.finish().code == "DONE"


def test_a_memory_limit_too_low_to_start_is_a_configuration_error():
    result = cli("serve", "--listen", "127.0.0.1:0", "--worker-memory", "1MiB")
    assert (result.returncode, result.stdout) == (2, "")
    assert "--worker-memory is too low" in result.stderr


def test_workers_that_die_on_every_start_back_off_and_turn_readiness_off(tmp_path):
    flag, deaths = tmp_path / "flag", tmp_path / "deaths"
    (tmp_path / "doom.py").write_text(
        "import os\n"
        "def die():\n"
        f"    if os.path.exists({str(flag)!r}):\n"
        f"        print('x', file=open({str(deaths)!r}, 'a'), flush=True)\n"
        "        os._exit(7)\n"
        "os.register_at_fork(after_in_child=die)\n"
    )
    with serve("--workers", 1, "--preload", "doom", env={"PYTHONPATH": tmp_path}) as host:
        flag.touch()
        workers(host)[0].kill()
        wait_for(lambda: not is_serving(host.channel))
        status, text = refusal(host.start("Echo"))
        assert status == "UNAVAILABLE"
        assert "status 7" in text
        time.sleep(1)
        flag.unlink()
        wait_for(lambda: is_serving(host.channel))
        assert host.run("Echo").code == "DONE"
        assert len(lines(deaths)) < 12


def test_the_host_outlives_the_process_that_forks_its_workers():
    with serve("--workers", 2, "--max-workers", 2) as host:
        running = Running(host, "Wait")
        zygote(host).kill()
        assert running.finish().code == "WORKER_LOST"
        assert host.run("Echo").code == "DONE"
        assert is_dead(running.pid)


def test_nothing_survives_a_killed_front():
    with serve() as host:
        running = Running(host, "Misbehave", {"value": "regex", "count": 2}, outputs=3)
        family = [process.pid for process in psutil.Process(host.pid).children(recursive=True)]
        assert set(running.values) < set(family)
        host.process.kill()
        wait_for(lambda: all(map(is_dead, family)))
