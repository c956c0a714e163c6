"""`--max-request-memory` bounds the requests in the front, and shuts nobody out for good."""

import asyncio
import contextlib
import json
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from blockhost.host import request_memory
from blockhost.host.request_memory import RequestMemory
from blockhost.model.run import Refusal
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, Result, cli, frames_of, request, until, wait_for
from tests.support.probes import BLOCKS, Running, metric, refusal

MIB = 2**20
RUN = "/blockhost.v1.BlockService/Run"


class Caller:
    """Sends `size` bytes, or nothing at all."""

    def __init__(self, memory, size=None, objection=lambda: None):
        self.size, self.was_read = size, False
        self.result = asyncio.create_task(memory.receive(self.read, objection))

    async def read(self):
        self.was_read = True
        return await asyncio.Future() if self.size is None else bytes(self.size)


def play(scenario):
    async def main():
        await asyncio.wait_for(scenario(RequestMemory(3 * MIB, MIB)), 60)

    asyncio.run(main())


@pytest.fixture
def impatient(monkeypatch):
    for name in ("_PATIENCE_SECONDS", "_SPARE_SECONDS", "_CHECK_SECONDS"):
        monkeypatch.setattr(request_memory, name, 0.02)


def test_calls_wait_unread_and_in_order_until_room_is_freed(monkeypatch):
    monkeypatch.setattr(request_memory, "_PATIENCE_SECONDS", 1000)

    async def scenario(memory):
        first, _, leaver, third, fourth = (Caller(memory, MIB) for _ in range(5))
        body = await first.result
        leaver.result.cancel()
        assert (memory.held, third.was_read) == (2 * MIB, False)
        body.release()
        body.release()
        await third.result
        assert (memory.held, leaver.was_read, fourth.was_read) == (2 * MIB, False, False)

    play(scenario)


def test_a_full_host_serves_small_requests_and_refuses_large_ones(impatient):
    async def scenario(memory):
        callers = [Caller(memory, size) for size in (MIB, MIB, MIB, 100)]
        results = [await caller.result for caller in callers]
        assert [isinstance(each, Refusal) for each in results] == [False, False, True, False]

    play(scenario)


def test_silent_callers_give_way_to_requests_of_any_size(impatient):
    async def scenario(memory):
        silent = [Caller(memory) for _ in range(6)]
        for size in (100, MIB):
            assert len((await Caller(memory, size).result).take()) == size
        await until(silent[0].result.done)
        assert "slow to arrive" in silent[0].result.result().message

    play(scenario)


@contextlib.contextmanager
def silent_call(host):
    messages = queue.SimpleQueue()
    try:
        yield host.channel.stream_stream(RUN)(iter(messages.get, None), timeout=60)
    finally:
        messages.put(None)


@pytest.fixture(scope="module")
def host():
    limits = ["--max-runs", 2, "--max-request-size", "2MiB", "--admin-listen", "127.0.0.1:0"]
    with Host(BLOCKS, *limits, env={"BLOCKHOST_MAX_REQUEST_MEMORY": "6MiB"}) as started:
        yield started


def held(host):
    return metric(host, "blockhost_request_bytes")


def test_a_call_without_a_slot_is_refused_unread(host, gate):
    runs = [Running(host, "Wait", {"gate": gate}) for _ in range(2)]
    with silent_call(host) as call:
        assert refusal(call) == ("UNAVAILABLE", "all run slots are taken (--max-runs 2)")
    gate.touch()
    assert [run.finish().code for run in runs] == ["DONE", "DONE"]


def test_a_call_that_ends_without_a_request_is_refused(host):
    assert refusal(host.channel.stream_stream(RUN)(iter([])))[0] == "INVALID_ARGUMENT"


def test_an_input_is_let_go_once_its_run_has_begun(host, gate):
    running = Running(host, "Wait", {"gate": gate, "value": "x" * MIB})
    wait_for(lambda: held(host) == 0)
    gate.touch()
    assert running.finish().values[-1] == "x" * MIB


def test_a_batch_is_held_until_it_ends(host, gate):
    values = ["é" * 300_000, "small", ""]
    inputs = [json.dumps({"gate": str(gate), "value": v}, ensure_ascii=False) for v in values]
    batch = pb.RunBatchRequest(run=request("Wait"), inputs_json=inputs)
    call, frames = host.stub.RunBatch(batch, timeout=60), [[], [], []]
    wait_for(lambda: held(host) == batch.ByteSize())
    gate.touch()
    for item in (item for response in call for item in response.items):
        frames[item.index] += item.frames
    assert [Result.of(each).values[-1] for each in frames] == values
    wait_for(lambda: held(host) == 0)


def test_a_refused_request_is_let_go(host):
    assert refusal(host.start("Nothing", {"value": "x" * MIB}))[0] == "NOT_FOUND"
    assert refusal(host.start("Echo", {"value": "x" * 3 * MIB}))[0] == "RESOURCE_EXHAUSTED"
    wait_for(lambda: held(host) == 0)


def test_a_bound_without_room_for_two_requests_is_rejected():
    result = cli("serve", "--max-request-memory", "100MiB")
    assert result.returncode == 2
    assert "at least twice --max-request-size" in result.stderr


@pytest.mark.slow
def test_silent_calls_give_way_on_a_real_host(host):
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(silent_call(host)) for _ in range(4)]
        assert host.run("Echo", {"value": 1}).values == [1]
        assert host.run("Echo", {"value": "x" * MIB}).code == "DONE"
        wait_for(lambda: any(call.done() for call in calls))
        assert refusal(next(call for call in calls if call.done()))[0] == "UNAVAILABLE"


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@pytest.mark.slow
def test_a_burst_from_many_connections_stays_within_the_bound():
    data = request("Echo", {"value": "x" * (8 * MIB - 100), "count": 0}).SerializeToString()
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]

    def call(_):
        with grpc.insecure_channel(host.address, options) as channel:
            run = channel.unary_stream(RUN, None, pb.RunResponse.FromString)
            return Result.of(frames_of(run(data, timeout=120))).code

    with Host(BLOCKS, "--max-request-size", "8MiB", "--max-request-memory", "32MiB") as host:
        idle = peak_bytes(host.pid)
        with ThreadPoolExecutor(48) as pool:
            assert set(pool.map(call, range(48))) == {"DONE"}
        assert peak_bytes(host.pid) - idle < (32 + 4 * 8 + 32) * MIB
