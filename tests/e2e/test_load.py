"""Bursts, limits and clients that do not read."""

import asyncio
import os
import subprocess

import grpc
import psutil
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1 import blockhost_pb2_grpc as rpc
from tests.support.host import Host, Result, after, frames_of, request, wait_for
from tests.support.probes import BLOCKS, Running, lines, refusal, settles


def resident(host):
    front = psutil.Process(host.pid)
    return sum(process.memory_info().rss for process in [front, *front.children(recursive=True)])


async def test_a_thousand_runs_at_once_all_finish(host, gate):
    async with grpc.aio.insecure_channel(host.address) as channel:
        stub = rpc.BlockServiceStub(channel)
        calls = [stub.Run(request("Wait", {"value": n, "gate": gate})) for n in range(1000)]
        firsts = await asyncio.gather(*(call.read() for call in calls))
        gate.touch()
        for number, (call, response) in enumerate(zip(calls, firsts, strict=True)):
            frames = []
            while response is not grpc.aio.EOF:
                frames += response.frames
                response = await call.read()
            assert Result.of(frames).values[-1] == number


def test_past_max_runs_the_refusal_is_marked_and_slots_come_back(gate):
    with Host(BLOCKS, "--max-runs", 2) as host:
        first, second = Running(host, "Wait"), Running(host, "Wait", {"gate": gate})
        status, text = refusal(host.start("Echo"))
        assert status == "UNAVAILABLE"
        assert "--max-runs 2" in text
        gate.touch()
        assert second.finish().code == "DONE"
        assert host.run("Echo").code == "DONE"
        first.call.cancel()


def test_a_client_that_stops_reading_pauses_only_its_own_block(journal):
    with Host(BLOCKS, "--workers", 1, "--max-workers", 1) as host:
        before = resident(host)
        running = Running(host, "Endless", {"journal": journal, "value": "x" * 1000})
        settles(lambda: len(lines(journal)))
        assert resident(host) - before < 50 * 2**20
        assert host.run("Count", {"count": 5000}).code == "DONE"
        paused_at = int(lines(journal)[-1])
        for _ in range(paused_at + 1000):
            next(running.frames)
        settles(lambda: len(lines(journal)))
        running.call.cancel()
        wait_for(lambda: lines(journal)[-1] == "cleaned")
    assert "Traceback" not in host.log()


@pytest.mark.slow
def test_unread_logs_neither_pile_up_nor_freeze_the_host(journal):
    with Host(BLOCKS, stderr=subprocess.PIPE) as host:
        before = resident(host)
        data = {"count": 20_000, "journal": journal}
        running = Running(host, "Flood", data, outputs=0, log_level="LOG_LEVEL_INFO")
        wait_for(lambda: lines(journal), 60)
        assert resident(host) - before < 80 * 2**20
        assert running.finish().values == ["finished"]
        assert host.stop() == 0
        host.process.stderr.close()


def test_each_limit_is_refused_by_name_under_a_memory_cap():
    capped = after("resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))")
    flags = ("--max-request-size", "2MiB", "--max-output-size", "1MiB", "--worker-memory", "200MiB")
    with Host(BLOCKS, *flags, command=capped) as host:
        status, text = refusal(host.start("Echo", {"value": "x" * 3 * 2**20}))
        assert status == "RESOURCE_EXHAUSTED"
        assert "--max-request-size" in text
        with pytest.raises(grpc.RpcError) as caught:
            next(host.start("Echo", '{"value":"' + "x" * 100 * 2**20 + '"}'))
        assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED

        result = host.run("Large", {"value": "x", "count": 2**20})
        assert (result.code, result.outputs) == ("RESOURCE_LIMIT", [])
        assert "--max-output-size" in result.error.message

        def nested(depth):
            return '{"value":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

        assert host.run("Echo", nested(128)).code == "DONE"
        for block in ("Echo", "Optionally"):
            for depth in (129, 500_000):
                result = host.run(block, nested(depth))
                assert result.code == "INVALID_INPUT"
                assert "128" in result.error.message

        for count in (100_001, 900_000):
            batch = pb.RunBatchRequest(run=request("Echo"), inputs_json=[""] * count)
            status, text = refusal(host.stub.RunBatch(batch))
            assert status == "RESOURCE_EXHAUSTED"
            assert "100,000" in text
        for count in (65, 50_000):
            run = request("Echo", credentials={str(n): "x" for n in range(count)})
            assert "64 credentials" in refusal(host.stub.Run(run))[1]
            assert "64 credentials" in refusal(host.stub.RunBatch(pb.RunBatchRequest(run=run)))[1]
        assert host.run("Echo").code == "DONE"


@pytest.mark.slow
def test_refused_requests_leave_no_memory_behind():
    with Host() as host:
        before = resident(host)
        crowded = host.channel.unary_stream("/blockhost.v1.BlockService/RunBatch")
        assert refusal(crowded(b"\x12\x00" * 20_000_000))[0] == "RESOURCE_EXHAUSTED"
        for _ in range(10):
            assert refusal(host.start("Nobody", " " * 20 * 2**20))[0] == "NOT_FOUND"
        wait_for(lambda: resident(host) - before < 100 * 2**20)


@pytest.mark.slow
def test_a_client_that_pings_through_a_silent_run_is_not_dropped(host):
    options = [
        ("grpc.keepalive_time_ms", 1000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    with grpc.insecure_channel(host.address, options) as channel:
        call = rpc.BlockServiceStub(channel).Run(request("Count", {"seconds": 6}))
        assert Result.of(frames_of(call)).code == "DONE"


def test_the_default_worker_count_follows_the_usable_cpus():
    one = {min(os.sched_getaffinity(0))}
    with Host(command=after(f"os.sched_setaffinity(0, {one})")) as host:
        wait_for(lambda: len(psutil.Process(host.pid).children(recursive=True)) == 2)
