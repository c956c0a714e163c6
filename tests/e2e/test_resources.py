"""Resources on a real host."""

import shutil
from pathlib import Path

import pytest

from tests.support.host import Host, Result, cli, frames_of, wait_for
from tests.support.probes import BLOCKS, Running, is_dead, lines, metric, refusal
from tests.vault.kit import Vault

FIRST, SECOND = "first-Zq81-password", "second-Xk52-password"
DB = {"credentials": {"credentials": "db"}}

EAGER = """
import os
from blockhost import resource
from .heavy import note
from .probe import ProbeBase

@resource(eager=True)
def model():
    note(f"load {os.getpid()}")
    BODY
    yield os.getpid()
    note(f"unload {os.getpid()}")

def helper():
    return model()

class Embed(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "pid", await helper()

class Rank(Embed):
    pass

class Light(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "pid", os.getpid()

class Die(ProbeBase):
    async def run(self, input_data, **kwargs):
        yield "pid", os._exit(1)
"""
LIMITED = """
import asyncio, time
from blockhost import limits
from .probe import is_open

def wait(given):
    note(given.value)
    while not is_open(given):
        time.sleep(0.01)

@limits(workers=1)
class Limited(ProbeBase):
    async def run(self, input_data, **kwargs):
        pid = await model()
        if input_data.value == "stall":
            wait(input_data)
        elif input_data.value == "thread":
            await asyncio.to_thread(wait, input_data)
        yield "pid", pid
"""


class Stage:
    """A folder of blocks, their journal, and a vault with the credential `db`."""

    def __init__(self, folder):
        self.blocks = folder / "blocks"
        shutil.copytree(Path(__file__).parent / "resource_blocks", self.blocks)
        shutil.copy(BLOCKS / "probe.py", self.blocks)
        self.journal = folder / "journal"
        self.env = {"JOURNAL": str(self.journal)}
        self.vault = Vault(folder)
        self.set_password(FIRST)

    def set_password(self, password):
        self.vault.set("db", {"username": "app", "password": password}, "user_password")

    def write_eager(self, body="pass"):
        (self.blocks / "eager.py").write_text(EAGER.replace("BODY", body))

    def serve(self, *flags):
        common = ["--pass-env=JOURNAL", "--admin-listen=127.0.0.1:0", "--workers=1"]
        return Host(self.blocks, *common, *self.vault.flags, *flags, env=self.env)

    @property
    def events(self):
        return lines(self.journal)


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("resources"))
    with stage.serve("--kill-grace=0.3") as host:
        yield stage, host


def restarts(host):
    causes = ("crashed", "killed", "retired")
    return sum(metric(host, "blockhost_worker_restarts_total", cause=cause) for cause in causes)


@pytest.mark.parametrize(
    ("block", "factory"),
    [
        ("Slow", "holding_the_gil"),
        pytest.param("Slow", "blocking", marks=pytest.mark.slow),
        pytest.param("Slow", "delegating", marks=pytest.mark.slow),
        pytest.param("SlowSync", "sleeping", marks=pytest.mark.slow),
        pytest.param("SlowInThread", "sleeping", marks=pytest.mark.slow),
    ],
)
def test_waiters_that_time_out_cost_neither_the_worker_nor_a_second_copy(
    shared, tmp_path, block, factory
):
    stage, host = shared
    before, data = len(stage.events), {"value": factory, "gate": tmp_path / "gate"}
    (tmp_path / "open").touch()
    (pid,) = host.run(block, data | {"gate": tmp_path / "open"}).values
    hasty = host.start(block, data, timeout=0.2)
    wait_for(lambda: len(stage.events) == before + 2)
    patient = [host.start(block, data) for _ in range(12)]
    assert Result.of(frames_of(hasty)).code == "TIMEOUT"
    # This one lets more than --kill-grace pass since the first was cancelled.
    assert host.run(block, data, timeout=0.4).code == "TIMEOUT"
    data["gate"].touch()
    assert [Result.of(frames_of(call)).values for call in patient] == [[pid]] * 12
    assert stage.events[before:] == ["begun"] * 2
    assert (restarts(host), metric(host, "blockhost_blocks_alone")) == (0, 0)


def test_its_tasks_threads_and_processes_outlive_the_run_that_asked_first(shared):
    _, host = shared
    first = host.run("Busy", {"seconds": 60}, timeout=1)
    assert first.code == "TIMEOUT" and first.values[0][2:] == [True] * 3
    assert host.run("Busy").values == first.values
    assert restarts(host) == 0


def test_a_cancel_spares_what_a_value_starts_later_but_not_the_runs_own_tasks(stage):
    with stage.serve() as host:
        host.run("Slow", {"value": "sleeping", "gate": stage.blocks})  # The file is now imported.
        first = host.run("Lazy", {"seconds": 60}, timeout=0.5)
        assert first.code == "TIMEOUT" and first.values[0][1:] == [False, False]
        assert host.run("Lazy").values == first.values
        assert "will be replaced" not in host.log()
        host.run("Lazy", {"value": "stray", "seconds": 60}, timeout=0.2)
        wait_for(lambda: "stray cancelled" in stage.events)


@pytest.mark.parametrize("how", ["credentials", pytest.param("by address", marks=pytest.mark.slow)])
def test_its_secrets_stay_hidden_in_other_runs(stage, how):
    with stage.serve() as host:
        assert host.run("Query", {"value": how}, **DB).code == "DONE"
        told = host.run("Tell", log_level="LOG_LEVEL_INFO")
    shown = [told.values[0], told.logs[0].message, told.error.message]
    assert all("[REDACTED]" in text for text in shown)
    assert "Zq81" not in str(told.frames) + host.log()


def test_a_rotated_password_a_reload_and_a_drain_each_close_a_pool_once(stage):
    gate = stage.blocks.parent / "gate"
    with stage.serve("--reload", "--worker-idle=0.5") as host:
        old = Running(host, "Query", {"gate": gate}, **DB)
        stage.set_password(SECOND)
        wait_for(lambda: host.run("Query", **DB) and f"open {SECOND}" in stage.events)
        assert metric(host, "blockhost_resources", resource="database") in (1, 2)
        # The newer pool falls idle and is closed, while the run that has the older one goes on.
        wait_for(lambda: f"close {SECOND}" in stage.events)
        assert stage.events == [f"open {FIRST}", f"open {SECOND}", f"close {SECOND}"]
        wait_for(lambda: metric(host, "blockhost_resources", resource="database") == 1)
        gate.touch()
        assert old.finish().code == "DONE"
        wait_for(lambda: f"close {FIRST}" in stage.events)
    assert len(stage.events) == 4

    stage.journal.unlink()
    with stage.serve("--reload") as host:
        (pid,) = host.run("Query", **DB).values
        with (stage.blocks / "heavy.py").open("a") as file:
            file.write("# edited\n")
        wait_for(lambda: is_dead(pid))
        assert stage.events == [f"open {SECOND}", f"close {SECOND}"]
        assert [host.run("Query", **DB).code for _ in range(3)] == ["DONE"] * 3
        assert host.stop() == 0
    assert stage.events == [f"open {SECOND}", f"close {SECOND}"] * 2
    assert "closing [REDACTED]" in host.log()


@pytest.mark.slow
def test_a_clean_up_that_hangs_holds_up_neither_the_others_nor_the_exit(stage):
    with stage.serve("--kill-grace=0.3") as host:
        host.run("Query", **DB)
        host.run("Stubborn")
        assert host.stop() == 0
    assert stage.events == [f"open {FIRST}", f"close {FIRST}"]
    assert "did not clean up within --kill-grace (0.3 s): stubborn" in host.log()


@pytest.mark.slow
def test_a_factory_that_outlasts_the_import_timeout_fails_its_waiters_and_is_tried_again(stage):
    data = {"value": "sleeping", "gate": stage.blocks.parent / "gate"}
    with stage.serve("--import-timeout=2") as host:
        assert '"sleeping" was not made within 2 s' in host.run("Slow", data).error.message
        data["gate"].touch()
        assert host.run("Slow", data).code == "DONE"
        assert restarts(host) == 0


@pytest.mark.slow
def test_an_eager_one_is_made_once_before_ready_and_again_after_a_crash(stage):
    stage.write_eager()
    listed = cli("list", stage.blocks, "--pass-env=JOURNAL", env=stage.env)
    assert "Embed" in listed.stdout and stage.events == []
    with stage.serve() as host:
        (loaded,) = stage.events
        assert (
            loaded == f"load {host.run('Embed').values[0]}" == f"load {host.run('Rank').values[0]}"
        )
        assert host.run("Die").code == "WORKER_LOST"
        wait_for(lambda: len(stage.events) == 2)
        (pid,) = host.run("Embed").values
    assert stage.events == [loaded, f"load {pid}", f"unload {pid}"]


@pytest.mark.slow
def test_a_block_that_does_not_use_an_eager_one_does_not_pay_for_it(stage):
    stage.write_eager()
    done = cli("run", "Light", "--blocks", stage.blocks, "--pass-env=JOURNAL", env=stage.env)
    assert (done.returncode, stage.events) == (0, [])


@pytest.mark.slow
def test_an_eager_failure_makes_load_failures_at_the_start_and_on_a_reload(stage):
    failing = "raise FileNotFoundError('model.onnx')"
    problem = 'eager resource "model" could not be made: FileNotFoundError: model.onnx'
    stage.write_eager(failing)
    flags = ["--strict", "--listen=127.0.0.1:0", "--pass-env=JOURNAL"]
    strict = cli("serve", stage.blocks, *flags, env=stage.env)
    assert strict.returncode == 2 and "4 failed to load" in strict.stderr
    with stage.serve("--reload") as host:
        for block in ("Embed", "Light"):
            status, message = refusal(host.start(block))
            assert status == "NOT_FOUND" and problem in message
        assert host.run("Query", **DB).code == "DONE"
        stage.write_eager()
        wait_for(lambda: metric(host, "blockhost_resources", resource="model"))
        assert host.run("Embed").code == "DONE"
        stage.write_eager(failing)
        wait_for(lambda: metric(host, "blockhost_load_failures") == 4)
        assert problem in refusal(host.start("Embed"))[1]


@pytest.mark.slow
def test_an_eager_one_that_kills_its_worker_costs_only_its_own_file(stage):
    stage.write_eager()
    fatal = EAGER.replace("BODY", "os._exit(3)").partition("def helper")[0].replace("note(", "str(")
    (stage.blocks / "fatal.py").write_text(
        f"{fatal}from .heavy import Tell\nclass Fatal(Tell): ..."
    )
    with stage.serve() as host:
        at_ready = stage.events
        assert at_ready[-1] == f"load {host.run('Embed').values[0]}"
        assert 'and made resource "model", the worker' in refusal(host.start("Fatal"))[1]


@pytest.mark.parametrize("eager", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_200_runs_with_one_worker_load_the_model_once_while_others_are_served(stage, eager):
    text = EAGER.replace("BODY", "pass").replace("eager=True", f"eager={eager}")
    light = "class Light" + text.partition("class Light")[2]
    (stage.blocks / "eager.py").write_text(text.partition("def helper")[0] + light + LIMITED)
    gate = stage.blocks.parent / "gate"
    with stage.serve("--workers=2", "--kill-grace=0.3", "--worker-idle=0.3") as host:

        def start(kind, count, **fields):
            data = {"value": kind, "gate": gate}
            return [host.start("Limited", data, **fields) for _ in range(count)]

        def ends(calls):
            return [Result.of(frames_of(call)) for call in calls]

        assert len(stage.events) == eager
        hasty = start("thread", 20, timeout=1.5)
        wait_for(lambda: "thread" in stage.events)
        patient = start("stall", 5)
        wait_for(lambda: "stall" in stage.events)
        hasty += start("plain", 25, timeout=0.2)
        patient += start("plain", 150)
        assert {result.code for result in ends(hasty)} == {"TIMEOUT"}
        # The gate still holds the model's worker, so these are served by another.
        others = {host.run("Light").values[0] for _ in range(20)}
        gate.touch()
        (pid,) = {result.values[0] for result in ends(patient)}
        assert pid not in others
    assert [event for event in stage.events if "load" in event] == [f"load {pid}", f"unload {pid}"]


def test_asking_while_the_file_loads_is_a_load_failure(stage):
    stage.write_eager()
    with (stage.blocks / "eager.py").open("a") as file:
        file.write("MODEL = model.get()\n")
    listed = cli("list", stage.blocks, "--pass-env=JOURNAL", env=stage.env)
    assert "was asked for while its block was loading" in listed.stdout + listed.stderr
    assert stage.events == []


def test_fixtures_share_a_resource_and_clean_it_up(stage):
    stage.write_eager()
    with (stage.blocks / "eager.py").open("a") as file:
        file.write(
            'Embed.options = {"test_input": {}, "test_output": ("pid", int)}\n'
            "class Mocked(Embed):\n"
            '    options = {"test_input": {}, "test_output": ("pid", 5)}\n'
            '    options["test_mock"] = {"model": 5}\n'
        )
    done = cli("test", stage.blocks, env=stage.env)
    assert "3 passed" in done.stdout, done.stdout + done.stderr
    assert [event.split()[0] for event in stage.events] == ["load", "unload"]
