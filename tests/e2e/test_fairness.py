"""Ordinary blocks, which block, import lazily and handle large values, on a real host."""

import json
import shutil

import psutil
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.batches import results, start
from tests.support.host import Host, Result, frames_of, wait_for
from tests.support.probes import BLOCKS, Running, lines, metric, workers

ONE_WORKER = ("--workers", 1, "--max-workers", 1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "blocks").mkdir()
    shutil.copy(BLOCKS / "probe.py", tmp_path / "blocks")
    return tmp_path / "blocks"


def write(folder, name, value, prelude=""):
    (folder / "new").write_text(
        f"import asyncio, os\nfrom .probe import *\n{prelude}\nclass {name}(ProbeBase):\n"
        "    async def run(self, given, **kwargs):\n"
        "        yield 'pid', os.getpid()\n"
        "        while given.gate and not is_open(given):\n"
        "            await asyncio.sleep(0.02)\n"
        f"        yield 'value', {value}\n"
    )
    (folder / "new").rename(folder / f"{name.lower()}.py")


def finish(calls):
    return [Result.of(frames_of(call)) for call in calls]


def test_a_block_that_keeps_stalling_is_exclusive_and_returns_when_it_stops():
    with Host(BLOCKS, "--workers", 1, "--admin-listen", "127.0.0.1:0") as host:
        by_choice = metric(host, "blockhost_blocks_alone")

        def is_exclusive_after(data):
            assert host.run("Stutter", data).code == "DONE"
            return metric(host, "blockhost_blocks_alone") > by_choice

        assert not is_exclusive_after({"seconds": 0.5})
        wait_for(lambda: is_exclusive_after({"seconds": 0.5}))
        assert [is_exclusive_after({}) for _ in range(5)] == [True] * 4 + [False]
        wait_for(lambda: "Move blocking calls to asyncio.to_thread" in host.log())


def test_short_blocking_calls_grow_the_pool_and_a_quick_run_overtakes_them(journal):
    with Host(BLOCKS, "--workers", 1, "--max-workers", 4) as host:
        batch = start(host, "Stutter", [{"seconds": 0.03, "journal": journal}] * 2000, 500)
        wait_for(lambda: len(workers(host)) == 4)
        before = len(lines(journal))
        assert host.run("Echo").code == "DONE"
        assert len(lines(journal)) - before < 250, "it waited for the backlog"
        batch.cancel()


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_a_run_that_waits_in_a_held_worker_never_begins_after_its_end(how, gate, journal):
    with Host(BLOCKS, *ONE_WORKER, "--admin-listen", "127.0.0.1:0") as host:
        host.run("Echo")
        hog = Running(host, "Hog", {"gate": gate})
        options = {"timeout": 0.01} if how == "timeout" else {}
        calls = [host.start("Echo", {"journal": journal}, **options) for _ in range(20)]
        if how == "timeout":
            assert {(r.code, r.error.block_started) for r in finish(calls)} == {("TIMEOUT", False)}
        for call in calls if how == "cancel" else ():
            next(call)
            call.cancel()
        wait_for(lambda: metric(host, "blockhost_runs_in_flight") == 1)
        gate.touch()
        assert hog.finish().code == host.run("Echo").code == "DONE"
        assert lines(journal) == []


def test_a_run_that_times_out_while_its_input_is_checked_is_never_called(folder, gate, journal):
    (folder / "checked.py").write_text(
        "import time\nfrom pydantic import model_validator\nfrom .probe import *\n"
        "class Checked(ProbeBase):\n"
        "    class Input(ProbeBase.Input):\n"
        "        @model_validator(mode='after')\n"
        "        def slowly(self):\n"
        "            note(self, 'checking')\n"
        "            while self.gate and not is_open(self):\n"
        "                time.sleep(0.01)\n"
        "            return self\n"
        "    async def run(self, given, **kwargs):\n"
        "        note(given, 'ran')\n"
        "        yield 'value', 1\n"
    )
    with Host(folder, *ONE_WORKER, "--kill-grace", 60) as host:
        host.run("Checked")
        result = host.run("Checked", {"gate": gate, "journal": journal}, timeout=1)
        assert (result.code, result.error.block_started) == ("TIMEOUT", False)
        gate.touch()
        assert host.run("Checked").code == "DONE"
        assert lines(journal) == ["checking"]


def test_an_items_timeout_does_not_run_while_it_waits_for_a_worker(gate):
    with Host(BLOCKS, *ONE_WORKER, "--isolation", "exclusive") as host:
        host.run("Echo")
        first = Running(host, "Wait", {"gate": gate})
        batch = start(host, "Echo", [{}] * 5, timeout=1)
        opening = next(batch)
        assert host.run("Echo", timeout=1.2).code == "TIMEOUT"
        gate.touch()
        assert first.finish().code == "DONE"
        assert [result.code for result in results([opening, *batch])] == ["DONE"] * 5


def test_a_busy_worker_of_a_full_pool_imports_in_its_main_thread(folder, gate):
    write(folder, "Busy", 1)
    database = "import sqlite3; db = sqlite3.connect('')"
    write(folder, "Ask", "db.execute('select 7').fetchone()", database)
    with Host(folder, *ONE_WORKER) as host:
        busy = Running(host, "Busy", {"gate": gate})
        assert host.run("Ask").values == [busy.pid, [7]]
        gate.touch()
        assert busy.finish().code == "DONE"


def test_calls_keep_their_code_across_reloads_and_new_calls_are_served(folder, gate):
    write(folder, "Versioned", 0)
    with Host(folder, *ONE_WORKER, "--reload") as host:
        block = host.stub.GetBlock(pb.GetBlockRequest(block="Versioned")).block
        inputs = [{"gate": gate}] * 6
        batch = start(host, "Versioned", inputs, 2, schema_digest=block.schema_digest)
        opening, held = next(batch), []
        for version in (1, 2):
            write(folder, "Versioned", version)
            wait_for(lambda v=version: host.run("Versioned").values[-1] == v)
            held.append(Running(host, "Versioned", {"gate": gate}))
        gate.touch()
        assert [running.finish().values[-1] for running in held] == [1, 2]
        assert [result.values[-1] for result in results([opening, *batch])] == [0] * 6
        wait_for(lambda: len(workers(host)) == 1)


@pytest.mark.slow
def test_large_inputs_and_outputs_count_against_no_block(folder):
    write(folder, "Large", "[{'n': 1}] * given.count")
    refused = json.dumps({f"key{number}": 1 for number in range(1_000_000)})
    with Host(folder, *ONE_WORKER) as host:
        for _ in range(3):
            assert host.run("Large", refused).code == "INVALID_INPUT"
            assert len(host.run("Large", {"count": 1_500_000}).values[-1]) == 1_500_000
        assert "blocked its worker" not in host.log()


@pytest.mark.slow
def test_a_very_large_input_is_sent_once(folder):
    write(folder, "Size", "len(given.value)")
    size = 280_000_000
    with Host(folder, "--max-request-size", "400MiB") as host:
        assert host.run("Size", '{"value":"' + "x" * size + '"}').values[-1] == size
        assert psutil.Process(host.pid).io_counters().write_chars // size == 1
