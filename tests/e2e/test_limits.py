"""`@limits` and the operator's tables on a real host."""

import http.server
import json
import os
import shutil
import signal
import threading
import time

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.batches import results, start
from tests.support.host import Host, Result, cli, frames_of, wait_for
from tests.support.pages import fenced
from tests.support.probes import BLOCKS, Running, is_dead, lines, metric, refusal
from tests.vault.kit import Vault

SOURCE = """
import asyncio, os, time
from blockhost import CredentialsField, CredentialsMetaInput, limits
from .probe import *

class GatedBase(ProbeBase):
    async def run(self, given, **kwargs):
        note(given, given.value)
        yield "pid", os.getpid()
        time.sleep(given.seconds)
        while given.gate and not is_open(given):
            await asyncio.sleep(0.02)

class Free(GatedBase): pass

@limits(concurrency=2, group="pair")
class Left(GatedBase): pass

@limits(group="pair")
class Right(GatedBase): pass

@limits(concurrency=1, timeout=1)
class Brief(GatedBase): pass

class Impatient(GatedBase):
    execution_timeout_seconds = 0.1

@limits(workers=1)
class Model(GatedBase): pass

@limits(concurrency=1, per="credential")
class Keyed(GatedBase):
    class Input(GatedBase.Input):
        credentials: CredentialsMetaInput = CredentialsField()

def infer(given):
    note(given, "began")
    while given.gate and not is_open(given):
        time.sleep(0.02)

@limits(concurrency=1, workers=1)
class InStep(ProbeBase):
    def run(self, given, **kwargs):
        yield "pid", os.getpid()
        infer(given)

@limits(concurrency=1, workers=1)
class InThread(ProbeBase):
    async def run(self, given, **kwargs):
        yield "pid", os.getpid()
        await asyncio.to_thread(infer, given)

@limits(workers=1)
class Hanging(ProbeBase):
    run = InThread.run

@limits(rate="1/h")
class Rare(GatedBase): pass

@limits(rate="5/s")
class Vendor(ProbeBase):
    exclusive = True

    async def run(self, given, **kwargs):
        import http.client
        connection = http.client.HTTPConnection("127.0.0.1", given.value)
        connection.request("GET", "/")
        yield "value", connection.getresponse().status
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("limited")
    shutil.copy(BLOCKS / "probe.py", path)
    (path / "limited.py").write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def host(folder, tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("vault"))
    for name in ("one", "two"):
        vault.set(name, f"secret-of-{name}")
    flags = ("--admin-listen", "127.0.0.1:0", "--max-runs", 64, "--workers", 2, "--strict")
    with Host(folder, *flags, *vault.flags) as started:
        yield started


def queue(host, block, data, **fields):
    """Returns a run that the host has accepted."""
    running = Running(host, block, data, outputs=0, **fields)
    running.seen.append(next(running.frames))
    return running


def waiting(host, block):
    return metric(host, "blockhost_runs_waiting", block=block)


def test_a_group_shares_its_concurrency_and_runs_wait_in_order(host, gate, journal, tmp_path):
    long = Running(host, "Right", {"gate": tmp_path / "later"})
    first = Running(host, "Left", {"gate": gate})
    blocks = ["Left", "Right", "Right", "Left"]
    queued = [queue(host, b, {"value": n, "journal": journal}) for n, b in enumerate(blocks)]
    late = host.run("Right", timeout=0.05)
    assert (late.code, late.error.block_started) == ("TIMEOUT", False)
    assert (waiting(host, "Left"), waiting(host, "Right"), lines(journal)) == (2, 2, [])
    assert host.run("Left", validate_only=True).code == "DONE"
    gate.touch()
    assert {run.finish().code for run in [first, *queued]} == {"DONE"}
    assert lines(journal) == ["0", "1", "2", "3"]
    long.call.cancel()


def test_each_credential_has_its_own_queue(host, gate):
    def using(name):
        return {"credentials": {"credentials": name}}

    held = Running(host, "Keyed", {"gate": gate}, **using("one"))
    queued = queue(host, "Keyed", {"credentials": {"id": "one"}})
    assert host.run("Keyed", **using("two")).code == "DONE"
    assert host.run("Keyed", **using("none")).code == "CREDENTIAL_NOT_FOUND"
    assert waiting(host, "Keyed") == 1
    gate.touch()
    assert (held.finish().code, queued.finish().code) == ("DONE", "DONE")


def test_a_blocks_timeout_counts_from_its_start(host, gate):
    runs = [queue(host, "Brief", data) for data in ({"gate": gate}, {})]
    timed_out, waited = (run.finish() for run in runs)
    assert (timed_out.code, timed_out.error.block_started, waited.code) == ("TIMEOUT", True, "DONE")
    assert "its block's timeout of 1 s" in timed_out.error.message
    assert host.run("Impatient", {"gate": gate}).code == "TIMEOUT"


@pytest.mark.parametrize("block", ["InStep", "InThread"])
@pytest.mark.parametrize("ending", ["returns", "dies"])
def test_a_cancelled_run_keeps_its_turn_until_its_thread_ends(host, gate, journal, block, ending):
    first = Running(host, block, {"gate": gate, "journal": journal})
    wait_for(lambda: lines(journal))
    first.call.cancel()
    wait_for(lambda: metric(host, "blockhost_runs_in_flight") == 0)
    second = queue(host, block, {"journal": journal})
    assert (waiting(host, block), lines(journal)) == (1, ["began"])
    gate.touch() if ending == "returns" else os.kill(first.pid, signal.SIGKILL)
    assert second.finish().code == "DONE"


@pytest.mark.slow
def test_threads_that_never_return_keep_neither_a_turn_nor_a_groups_worker(folder, gate, journal):
    with Host(folder, "--workers", 1, "--kill-grace", 0.3) as host:
        first = Running(host, "InThread", {"gate": gate, "journal": journal})
        runs = [Running(host, "Hanging", {"gate": gate, "journal": journal}) for _ in range(64)]
        wait_for(lambda: len(lines(journal)) == 65)
        for run in [first, *runs]:
            run.call.cancel()
        assert host.run("InThread").values == [first.pid]
        wait_for(lambda: is_dead(runs[0].pid))
        assert host.run("Hanging").code == "DONE"


def test_waiting_runs_never_take_all_slots_and_only_a_start_uses_up_the_rate(host):
    assert host.run("Rare", {"count": "many"}).code == "INVALID_INPUT"
    assert host.run("Rare").code == "DONE"
    queued = [queue(host, "Rare", {}) for _ in range(32)]
    status, text = refusal(host.start("Rare"))
    assert status == "UNAVAILABLE" and '"Rare" are waiting' in text
    assert host.run("Free").code == "DONE"
    for run in queued:
        run.call.cancel()
    wait_for(lambda: waiting(host, "Rare") == 0)


def test_a_reload_changes_the_rate_of_the_runs_that_wait(tmp_path):
    def write(rate):
        (tmp_path / "new").write_text(SOURCE.replace('"1/h"', repr(rate)))
        (tmp_path / "new").rename(tmp_path / "limited.py")

    shutil.copy(BLOCKS / "probe.py", tmp_path)
    write("1/h")
    with Host(tmp_path, "--workers", 1, "--reload") as host:
        assert host.run("Rare").code == "DONE"
        batch = start(host, "Rare", [{}] * 5, concurrency=2)
        opening = next(batch)
        write("100/s")
        assert [result.code for result in results([opening, *batch])] == ["DONE"] * 5


def test_waiting_batch_items_leave_slots_for_other_blocks_batches(host):
    host.run("Rare", timeout=1)
    batch = start(host, "Rare", [{}] * 100)
    wait_for(lambda: waiting(host, "Rare"))
    assert waiting(host, "Rare") == 32
    assert refusal(start(host, "Rare", [{}]))[0] == "UNAVAILABLE"
    assert host.run("Rare", validate_only=True).code == "DONE"
    assert [result.code for result in results(start(host, "Free", [{}]))] == ["DONE"]
    batch.cancel()
    wait_for(lambda: waiting(host, "Rare") == 0)


def test_a_cancelled_batch_starts_none_of_its_waiting_items(host, gate, journal):
    batch = start(host, "Left", [{"gate": gate, "journal": journal}] * 20)
    wait_for(lambda: len(lines(journal)) == 2)
    batch.cancel()
    wait_for(lambda: metric(host, "blockhost_runs_in_flight") == 0)
    assert len(lines(journal)) == 2
    assert {result.code for result in results(start(host, "Left", [{}] * 20))} == {"DONE"}


def test_one_worker_has_the_block_even_while_it_stalls_and_runs_nothing_else(host):
    calls = [host.start("Model", {"seconds": 0.3 * (n % 8 == 0)}) for n in range(24)]
    (pid,) = {Result.of(frames_of(call)).values[0] for call in calls}
    assert pid not in {host.run("Free").values[0] for _ in range(5)}


@pytest.mark.slow
def test_a_service_that_allows_five_calls_a_second_never_answers_429(host):
    allowed = []

    class Service(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            now = time.monotonic()
            has_room = sum(now - earlier < 1 for earlier in allowed) < 5
            allowed.extend([now] * has_room)
            self.send_response_only(200 if has_room else 429)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        calls = [host.start("Vendor", {"value": service.server_port}) for _ in range(28)]
        statuses = [Result.of(frames_of(call)).values for call in calls]
        service.shutdown()
    assert statuses == [[200]] * 28


@pytest.fixture
def documented(tmp_path):
    (tmp_path / "geocode.py").write_text(fenced("docs/limits.md", "python")[0])
    (tmp_path / "host.toml").write_text(fenced("docs/limits.md", "toml")[0])
    return tmp_path / "geocode.py", tmp_path / "host.toml"


def test_the_catalogue_reports_the_operators_limits_over_the_authors(documented):
    block, config = documented
    with Host(block, "--config", config) as host:
        found = host.stub.GetBlock(pb.GetBlockRequest(block="GeocodeBlock")).block.limits
        assert host.run("GeocodeBlock", {"address": "oslo"}).values == ["Oslo"]
    assert found == pb.Limits(concurrency=4, rate="50/s", timeout={"seconds": 10}, group="geocoder")
    shown = cli("show", "GeocodeBlock", "--json", "--blocks", block, "--config", config)
    assert json.loads(shown.stdout)["limits"]["rate"] == "50/s"


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('[limits.geocodr]\nrate = "1/s"', 'did you mean "geocoder"'),
        ('[limits.geocoder]\nrate = "often"', 'limits.geocoder.rate must be written as "5/s"'),
        ("[limits.geocoder]\nworker = 1", 'the nearest known key is "workers"'),
    ],
)
def test_a_bad_table_stops_the_host_and_is_named(documented, table, said):
    block, config = documented
    config.write_text(table)
    result = cli("serve", block, "--config", config, "--listen", "127.0.0.1:0")
    assert result.returncode == 2 and said in result.stderr
