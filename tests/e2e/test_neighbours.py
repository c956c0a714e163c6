"""What a run leaves behind in its worker does not reach the other runs."""

import json

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.batches import results, start
from tests.support.host import Host, Result, after, frames_of, request, wait_for
from tests.support.probes import BLOCKS, Running, is_dead, lines, settles

FEW_FILES = after("resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))")
INFO = {"log_level": "LOG_LEVEL_INFO"}


def serve(*args):
    """A host with a single worker, so that all runs are neighbours."""
    options = ["--workers", 1, "--max-workers", 1, "--kill-grace", "0.8", "--max-runs", 400]
    return Host(BLOCKS, *options, *args, command=FEW_FILES)


@pytest.fixture(scope="module")
def host():
    with serve() as started:
        yield started


def pid_of(host):
    return host.run("Pid").values[0]


def logged(host, block, text):
    messages = (line["message"] for line in host.log_lines())
    return sum(f'block "{block}"' in message and text in message for message in messages)


def repeat(host, block, data, count):
    """Runs a batch, and returns how many of its items failed."""
    batch = pb.RunBatchRequest(
        run=request(block), inputs_json=[json.dumps(data)] * count, concurrency=8
    )
    items = (item for response in host.stub.RunBatch(batch, timeout=120) for item in response.items)
    return sum(frame.HasField("error") for item in items for frame in item.frames)


# Cancels.


@pytest.mark.parametrize("work", ["task", "shielded", "nested", "stubborn", "timer", "callback"])
def test_a_timeout_stops_the_runs_work_and_then_costs_the_worker(host, journal, gate, work):
    last_gate = gate.with_name("last")
    neighbour = Running(host, "Wait", {"gate": last_gate})
    host.run("SetGoing", validate_only=True)
    result = host.run("SetGoing", {"value": work, "journal": journal, "gate": gate}, timeout=0.15)
    cleaned = ["cleaned"] if work in ("task", "shielded", "nested") else []
    assert (result.code, result.values, lines(journal)) == ("TIMEOUT", [neighbour.pid], cleaned)
    gate.touch()
    host.run("Count", {"count": 3, "seconds": 0.02})
    last_gate.touch()
    assert neighbour.finish().code == "DONE"
    wait_for(lambda: is_dead(neighbour.pid))
    assert lines(journal) == cleaned
    assert logged(host, "SetGoing", f"worker {neighbour.pid} will be replaced")


@pytest.mark.parametrize("work", ["group", "gather", "wait_for", "generator", "aiohttp"])
def test_tasks_that_end_in_the_runs_clean_up_cost_no_worker(host, journal, gate, work):
    host.run("SetGoing", validate_only=True)
    data = {"value": work, "journal": journal, "gate": gate}
    result = host.run("SetGoing", data, timeout=0.6 if work == "aiohttp" else 0.15)
    assert (result.code, lines(journal)) == ("TIMEOUT", [] if work == "aiohttp" else ["cleaned"])
    assert result.values == [pid_of(host)]


def test_a_cancelled_step_outlasts_the_grace_and_then_cleans_up(host, journal, gate):
    host.run("SlowStep", validate_only=True)
    result = host.run("SlowStep", {"journal": journal, "gate": gate}, timeout=0.15)
    assert (result.code, lines(journal)) == ("TIMEOUT", ["began"])
    assert host.run("Count", {"count": 2, "seconds": 0.5}).code == "DONE"
    gate.touch()
    wait_for(lambda: lines(journal) == ["began", "cleaned"])
    assert result.values == [pid_of(host)]


@pytest.mark.slow
def test_a_step_that_never_returns_costs_the_worker_but_no_neighbour(gate):
    with serve("--kill-grace", "0.3") as host:
        neighbour = Running(host, "Wait", {"gate": gate})
        Running(host, "SlowStep", {"gate": gate.with_name("never")}).call.cancel()
        wait_for(lambda: logged(host, "SlowStep", "will be replaced"))
        gate.touch()
        assert neighbour.finish().code == "DONE"
        wait_for(lambda: is_dead(neighbour.pid))


@pytest.mark.slow
def test_synchronous_runs_wait_for_threads_and_leave_room(journal, gate):
    with serve("--worker-memory", "200MiB") as host:
        calls = [host.start("SlowStep", {"journal": journal, "gate": gate}) for _ in range(300)]
        wait_for(lambda: lines(journal))
        settles(lambda: lines(journal))
        assert 20 < len(lines(journal)) < 100
        batch = start(host, "SlowStep", [{"gate": gate}] * 3, timeout=2)
        opening = next(batch)
        waiting = host.run("SlowStep", timeout=2.5)
        assert (waiting.code, waiting.error.block_started) == ("TIMEOUT", False)
        assert host.run("UseRoom", {"count": 30}).values == [30 * 2**20]
        gate.touch()
        assert {Result.of(frames_of(call)).code for call in calls} == {"DONE"}
        assert [result.code for result in results([opening, *batch])] == ["DONE"] * 3


# Settings and leaks.


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("chdir", "working directory"),
        ("umask", "umask"),
        ("rlimit", "resource limit"),
        ("alarm", "alarm"),
        ("recursion", "recursion limit"),
        ("socket timeout", "socket timeout"),
        ("gc", "garbage collection"),
        ("descriptor 1", "descriptor 1"),
        ("reopen stdout", "descriptor 1"),
        ("own executor", "default executor setting"),
        ("executor shutdown", "shut down the default executor"),
    ],
)
def test_a_changed_setting_is_put_back_and_the_log_names_the_block(host, change, text):
    before = host.run("Inspect").values
    assert host.run("Change", {"value": change}).code == "DONE"
    assert host.run("Inspect").values == before
    wait_for(lambda: logged(host, "Change", text))
    assert not logged(host, "Inspect", "changed")


def test_a_signal_handler_fails_its_own_run_and_no_other(host, gate):
    neighbour = Running(host, "Wait", {"gate": gate})
    result = host.run("Change", {"value": "early alarm"})
    assert "the alarm rang" in result.error.message
    gate.touch()
    assert (neighbour.finish().code, pid_of(host)) == ("DONE", neighbour.pid)


def test_wrapped_functions_still_behave_like_built_in_ones(host):
    assert host.run("UseWrapped").values == [True]


@pytest.mark.parametrize(
    ("leak", "count"),
    [("descriptor", 1200), ("file", 600), ("socket", 600), ("in C", 300), ("thread", 300)],
)
def test_a_leak_costs_the_worker_before_any_run_fails(host, leak, count):
    pid = pid_of(host)
    assert repeat(host, "Change", {"value": f"leak {leak}"}, count) == 0
    wait_for(lambda: is_dead(pid))
    wait_for(lambda: logged(host, "Change", f"worker {pid} will be replaced"))
    host.run("SetGoing", validate_only=True)
    host.run("SetGoing", {"value": "timer"}, timeout=0.1)  # The next test needs a clean worker.


def test_a_run_that_holds_many_sockets_is_no_leak(host, gate):
    holder = Running(host, "HoldSockets", {"count": 400, "gate": gate})
    host.run("Pid")
    host.run("Count", {"count": 2, "seconds": 0.35})
    gate.touch()
    assert (holder.finish().code, pid_of(host)) == ("DONE", holder.pid)


def test_memory_stays_level_when_every_run_defines_its_input(host):
    def allocations_after(runs):
        assert repeat(host, "NewInput", {}, runs) == 0
        return host.run("NewInput", {"measure": True}).values[0]

    # A class that is kept holds hundreds of allocations.
    before = allocations_after(100)
    assert allocations_after(200) - before < 200 * 10


# Prints and logs.


def assert_heard(host):
    logs = host.run("Say", **INFO).logs
    assert [log.message for log in logs] == ["printed", "logged", "warned"]


@pytest.mark.parametrize(
    "how", ["redirect", "assign", "patch", "root handler", "named handler", "basicConfig"]
)
def test_overlapping_captures_each_get_only_their_own_text(host, tmp_path, how):
    gates = [tmp_path / str(n) for n in range(2)]
    runs = [Running(host, "Record", {"value": how, "count": n, "gate": gates[n]}) for n in range(2)]
    for n, running in enumerate(runs):
        assert_heard(host)
        gates[n].touch()
        assert running.finish().values[1] == [f"own {n}", f"thread {n}"]
    assert_heard(host)


@pytest.mark.parametrize(
    "change",
    [
        "close stdout",
        "detach stdout",
        "no stdout",
        "dictConfig",
        "basicConfig",
        "disable",
        "clear handlers",
    ],
)
def test_later_runs_are_still_heard(host, change):
    assert host.run("Change", {"value": change}).values == [pid_of(host)]
    assert_heard(host)
