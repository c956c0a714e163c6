"""The Python client's sessions, resuming and proxies, where the conformance table cannot look."""

import asyncio
import gc
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from grpc import StatusCode
from opentelemetry import trace

from blockhost.client import AsyncClient, CallError, Client, _attempts
from blockhost.client._frames import RunReader
from blockhost.client._session import Sessions
from blockhost.v1 import blockhost_pb2 as pb
from tests.clients.drivers import PATIENCE
from tests.clients.network import NAME, Network
from tests.support.host import until, wait_for

STARTED = {"started": {"run_id": "r1"}}
DONE = {"frames": [STARTED, {"done": {}}]}
LOST = CallError(StatusCode.UNAVAILABLE, "lost")


@pytest.fixture
def connect(stage):
    return {"address": stage.host("main").address, "token": stage.token, "multiplex": True}


def test_queued_commands_leave_in_messages_of_bounded_size():
    opened = []
    sessions = Sessions(opened.append, threading.Event, balance=False)
    runs = [sessions.start(pb.RunRequest(input_json="x" * 300_000), None, None) for _ in range(7)]
    runs[1].cancel()
    (session,) = opened
    messages = [[c.id for c in request.commands] for request in iter(session.next_request, None)]
    assert messages == [[1, 3, 4, 5], [6, 7]]


def test_a_client_that_balances_learns_from_any_session_that_the_host_has_none():
    opened = []
    sessions = Sessions(opened.append, threading.Event, balance=True)
    while len(opened) < 2:
        sessions.start(pb.RunRequest(), None, None)
    opened[0].end(CallError(StatusCode.UNIMPLEMENTED, "Method not found!"))
    assert sessions.start(pb.RunRequest(), None, None) is None


def test_a_very_distant_deadline_does_not_break_the_session(scripted):
    scripted.play([DONE])
    with Client(scripted.address, multiplex=True) as client:
        assert client.run("Any", deadline=sys.maxsize).run_id == "r1"


def test_threads_share_a_session(connect):
    with Client(**connect) as client, ThreadPoolExecutor(16) as threads:
        results = threads.map(lambda n: client.run("EchoBlock", {"value": n}), range(300))
        assert [result.pins["value"] for result in results] == [[n] for n in range(300)]


async def test_tasks_that_leave_and_cancel_do_not_disturb_each_other(connect):
    async def count(limit, wanted):
        values = []
        async for output in client.stream("CountBlock", {"limit": limit}):
            values.append(output.value)
            if len(values) == wanted:
                break
        assert values == list(range(min(limit, wanted)))

    choose = random.Random(7)
    async with AsyncClient(**connect, balance=True) as client:
        sizes = [(choose.randrange(200), choose.randrange(1, 200)) for _ in range(80)]
        tasks = [asyncio.create_task(count(*size)) for size in sizes]
        await asyncio.sleep(0)
        for task in tasks[::5]:
            task.cancel()
        await asyncio.gather(*(task for index, task in enumerate(tasks) if index % 5))


def test_a_deadline_cancels_a_run_whose_reader_is_away(connect, tmp_path):
    with Client(**connect) as client:
        # A deadline that passes before the block has begun shows nothing.
        for deadline in (0.3, 3, 30):
            (folder := tmp_path / str(deadline)).mkdir()
            outputs = iter(client.stream("WaitBlock", {"folder": str(folder)}, deadline=deadline))
            with pytest.raises(CallError, match="DEADLINE_EXCEEDED"):
                next(outputs)
                wait_for((folder / "cancelled").exists, PATIENCE, "the block's clean-up")
                next(outputs)
            if (folder / "cancelled").exists():
                return
    pytest.fail("the block never began")


@pytest.mark.parametrize("key", [None, "closed"])
async def test_closing_a_client_ends_its_runs_and_resumes_none(connect, tmp_path, key):
    def start(client, name):
        (folder := tmp_path / name).mkdir()
        return client.run("WaitBlock", {"folder": str(folder)}, idempotency_key=key and key + name)

    blocking, client = Client(**connect), AsyncClient(**connect)
    runs = [asyncio.to_thread(start, blocking, "a"), start(client, "b")]
    ended = asyncio.gather(*runs, return_exceptions=True)
    await until(lambda: len(list(tmp_path.glob("*/started"))) == 2, PATIENCE)
    blocking.close()
    await client.close()
    assert [error.status for error in await ended] == [StatusCode.CANCELLED] * 2
    for name in "ab":
        (tmp_path / name / "gate").touch()


def test_a_client_that_is_dropped_leaves_no_thread(scripted):
    scripted.play([DONE])
    before = set(threading.enumerate())
    client = Client(scripted.address, multiplex=True)
    client.run("Any")
    (thread,) = [t for t in set(threading.enumerate()) - before if t.name == "blockhost-session"]
    del client
    gc.collect()
    thread.join(PATIENCE)
    assert not thread.is_alive()


async def test_each_run_of_a_session_has_its_own_span_as_parent(scripted):
    scripted.play([DONE, DONE])
    span = trace.NonRecordingSpan(trace.SpanContext(10, 11, False, trace.TraceFlags(1)))
    async with AsyncClient(scripted.address, multiplex=True) as client:
        with trace.use_span(span):
            await client.run("Any")
        await client.run("Any")
    parents = [call["received"]["traceparent"] for call in scripted.calls]
    assert parents == [f"00-{10:032x}-{11:016x}-01", ""]


def test_the_environments_proxy_is_the_default(scripted, monkeypatch):
    scripted.play([DONE])
    for name in ("grpc_proxy", "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with Network() as network:
        monkeypatch.setenv("https_proxy", network.proxy.url)
        server = network.publish(replicas=False)["server"]
        with Client(f"dns://{server}/{NAME}:{scripted.port}") as client:
            client.run("Any")
        assert network.proxy.tunnels == 1


def test_a_bad_proxy_is_named_without_its_password():
    with pytest.raises(ValueError, match="proxy must be") as mistake:
        Client(proxy="socks5://user:hunter2@127.0.0.1:1080")
    assert "hunter2" not in str(mistake.value)


@pytest.mark.parametrize(
    ("frames", "lasts", "goes_on"),
    [
        ([], 15, False),
        ([STARTED], 1, False),
        ([STARTED], 15, True),
        ([STARTED, {"output": {"value_json": "1"}}], 1, True),
    ],
    ids=["silence", "cut at once", "a quiet run", "an output"],
)
def test_only_an_attempt_that_recovers_renews_the_time_to_resume(
    monkeypatch, frames, lasts, goes_on
):
    now = 0.0
    monkeypatch.setattr(_attempts, "time", SimpleNamespace(monotonic=lambda: now))
    reader = RunReader(pb.AttachRunRequest(idempotency_key="k"), {})
    attempts = _attempts.StreamAttempts(reader, retries=0, resume_for=60)
    failure = None
    while now < 600 and not failure:
        if frames:
            list(attempts.read(pb.RunResponse(frames=frames)))
        now += lasts
        try:
            now += attempts.after(LOST)
        except CallError as error:
            failure = error
    assert (failure is None) == goes_on
    assert goes_on or 58 <= now - lasts <= 60 + lasts
