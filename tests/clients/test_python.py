"""What is particular to the Python client. The conformance table covers the rest."""

import asyncio
import json
import logging
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import grpc
import psutil
import pytest

from blockhost.client import (
    TLS,
    AsyncClient,
    CallError,
    Client,
    ErrorCode,
    RunError,
    StartError,
    start_host,
)
from blockhost.v1 import blockhost_pb2 as pb
from tests.clients.drivers import CLIENTS, PATIENCE
from tests.sdk.schemas import inputs, read
from tests.support.host import until, wait_for
from tests.support.pages import DOCUMENTED_ADDRESS, TABLE_EXAMPLE_OUTPUT, fenced

DONE = {"frames": [{"done": {}}]}


@pytest.fixture
def client(stage):
    with Client(stage.host("main").address, token=stage.token) as client:
        yield client


def python(folder, *args):
    done = subprocess.run([sys.executable, *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_is_true_and_the_client_loads_no_pydantic(tmp_path):
    readme = CLIENTS / "python/README.md"
    program = "\n".join(
        [*fenced(readme, "python"), "import sys; assert 'pydantic' not in sys.modules"]
    )
    with start_host("--workers=1") as host:
        printed = python(tmp_path, "-c", program.replace(DOCUMENTED_ADDRESS, host.address))
    assert printed == "".join(fenced(readme, "text"))


def test_the_example_runs_beside_a_file_named_like_a_dependency(tmp_path):
    (tmp_path / "click.py").write_text("raise SystemExit('the wrong click')")
    assert python(tmp_path, CLIENTS / "python/example.py") == TABLE_EXAMPLE_OUTPUT


def test_every_code_of_the_proto_has_a_member():
    names = {value.name for value in pb.ErrorCode.DESCRIPTOR.values if value.number}
    assert {f"ERROR_CODE_{code.name}" for code in ErrorCode} == names


def test_python_values_take_their_json_form(client):
    values = [b"\xfb\xff", date(2024, 2, 29), Decimal("0.10"), ErrorCode.TIMEOUT, {7}, 1.0]
    (output,) = client.run("EchoBlock", {"value": values}).outputs
    assert output.json == '["+/8=","2024-02-29","0.10","TIMEOUT",[7],1.0]'


@pytest.mark.parametrize(
    "span", [timedelta(0), timedelta(microseconds=-1), timedelta(99_999, 90, 50), timedelta(-3)]
)
def test_a_timedelta_arrives_as_a_block_reads_it(client, span):
    (output,) = client.run("EchoBlock", {"value": span}).outputs
    assert read(inputs(x=timedelta), {"x": output.value}).x == span


def test_a_value_that_json_cannot_carry_costs_only_its_item(client):
    items = [{"value": math.nan}, {"value": "\ud800"}, b'{"value": 1}']
    codes = {
        item.index: item.error and item.error.code for item in client.batch("EchoBlock", items)
    }
    assert codes == {0: ErrorCode.INVALID_INPUT, 1: ErrorCode.INVALID_INPUT, 2: None}


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda c: c.run("EchoBlock", timout=1), "did you mean 'timeout'"),
        (lambda c: c.run("EchoBlock", value=1), "inputs go in one dict"),
        (lambda c: c.run("EchoBlock", {"value": object()}), "type object has no JSON form"),
        (lambda c: c.batch("EchoBlock", {"value": 1}), "a list of inputs"),
        (lambda c: c.run("EchoBlock", context={"node": "1"}), '"node"'),
        (lambda c: Client(token="one\ntwo"), "one line"),
        (lambda c: Client(f"http://{DOCUMENTED_ADDRESS}"), "is a URL"),
        (lambda c: TLS(cert="client.pem"), "certificate and its key"),
        (lambda c: Client(tls=TLS(ca=b"ca.pem")), "not in PEM format"),
    ],
)
def test_a_mistake_is_named_before_any_call(scripted, mistake, complaint):
    scripted.play([])
    with (
        Client(scripted.address) as client,
        pytest.raises((TypeError, ValueError), match=complaint),
    ):
        mistake(client)
    assert scripted.requests == []


def test_a_token_may_come_straight_from_a_file(stage):
    with Client(stage.host("main").address, token=f"\ufeff{stage.token}\r\n") as client:
        assert client.get_block("EchoBlock").name == "EchoBlock"


def test_loopback_calls_bypass_the_proxy(scripted, monkeypatch):
    # The scripted server is no proxy, so a call that went through it as one would fail.
    monkeypatch.setenv("grpc_proxy", f"http://{scripted.address}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    scripted.play([DONE])
    with Client(scripted.address) as client:
        assert client.run("Any").outputs == ()


async def test_both_clients_check_health_and_keep_outputs_before_a_failure(stage, client):
    async with AsyncClient(stage.host("main").address, token=stage.token) as async_client:
        assert await async_client.healthy(deadline=60)
        with pytest.raises(RunError) as async_failure:
            await async_client.run("FailBlock", {"how": "raise"})
    assert client.healthy(deadline=60)
    with pytest.raises(RunError) as failure:
        client.run("FailBlock", {"how": "raise"})
    for error in (failure.value, async_failure.value):
        assert [output.value for output in error.outputs] == ["before"]
        assert str(error).startswith("BLOCK_EXCEPTION: ")


async def test_closing_the_async_client_fails_its_run_without_cancelling_the_task(stage, tmp_path):
    client = AsyncClient(stage.host("main").address, token=stage.token)
    run = asyncio.create_task(client.run("WaitBlock", {"folder": str(tmp_path)}))
    await until((tmp_path / "started").exists, PATIENCE)
    await client.close()
    await asyncio.wait([run])
    assert not run.cancelled()
    assert run.exception().status is grpc.StatusCode.CANCELLED


def test_leaving_a_batch_cancels_it_though_a_name_still_holds_it(client, tmp_path):
    slow = {"folder": str(tmp_path)}
    batch = client.batch("WaitBlock", [slow, slow | {"after": "started"}], concurrency=2)
    for _ in batch:
        break
    wait_for((tmp_path / "cancelled").exists, PATIENCE, "the block's clean-up")


def test_a_failing_callback_cancels_the_run(client, tmp_path):
    def on_heartbeat(_):
        if (tmp_path / "started").exists():
            raise LookupError

    with pytest.raises(LookupError):
        input = {"folder": str(tmp_path)}
        client.run("WaitBlock", input, on_heartbeat=on_heartbeat, heartbeat_interval=0.02)
    wait_for((tmp_path / "cancelled").exists, PATIENCE, "the block's clean-up")


def test_a_log_names_its_run_and_starts_at_info(client):
    logs = []
    result = client.run("LogBlock", on_log=logs.append)
    assert [log.level for log in logs] == [logging.INFO, logging.WARNING, logging.ERROR]
    assert {log.run_id for log in logs} == {result.run_id}
    assert abs((datetime.now(UTC) - logs[0].time).total_seconds()) < 600


def test_a_stream_runs_once_and_not_after_it_was_cancelled(scripted):
    scripted.play([DONE])
    with Client(scripted.address) as client:
        stream = client.stream("Any")
        assert list(stream) == []
        with pytest.raises(RuntimeError, match="once"):
            list(stream)
        with client.stream("Any") as cancelled:
            pass
        with pytest.raises(CallError, match="CANCELLED"):
            list(cancelled)
    assert len(scripted.requests) == 1


def test_the_deadline_ends_the_retries(scripted):
    scripted.play([{"status": "UNAVAILABLE", "refused": True}] * 1000)
    with Client(scripted.address, retries=1000) as client, pytest.raises(CallError):
        client.run("Any", deadline=0.3)
    # The pauses last at least 0.05, 0.1 and 0.2 seconds, so a fourth call would be too late.
    assert len(scripted.requests) <= 3


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda n: client.run("EchoBlock", {"value": n}), range(64))
        assert [result.pins["value"] for result in results] == [[n] for n in range(64)]


@pytest.mark.parametrize(
    ("command", "timeout", "complaint"),
    [
        (["no-such-blockhost"], 60, "cannot start no-such-blockhost"),
        (["sh", "-c", "echo hello; read line"], 60, "printed b'hello'"),
        (["sh", "-c", "printf '{'; read line"], 0.05, "not ready after 0.05 seconds"),
    ],
)
def test_a_host_that_does_not_start_is_explained(command, timeout, complaint):
    with pytest.raises(StartError, match=complaint):
        start_host(command=command, timeout=timeout)


def test_stop_kills_a_host_that_stays():
    ready = json.dumps({"ready": True, "listen": ["a", "b"]})
    host = start_host(command=["sh", "-c", f"trap '' TERM; echo '{ready}'; exec sleep 600"])
    assert (host.address, host.addresses) == ("a", ("a", "b"))
    host.stop(timeout=0.05)
    host.stop()
    assert not psutil.pid_exists(host.pid)
