"""The contract of Run, with blocks that behave."""

import json
import uuid
from datetime import timedelta

import grpc
import psutil
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, Result, wait_for
from tests.support.probes import BLOCKS, Running, is_serving, lines, refusal


@pytest.mark.parametrize(
    "text",
    ["9007199254740993", "1.0", "-0.0", "1" + "0" * 40, '{"b":1,"a":[null,true]}', '"ü😀\\u0000"'],
)
def test_values_come_back_exactly(host, text):
    _, output, _ = host.run("Echo", f'{{"value":{text}}}').frames
    assert output.output.value_json == text


def test_a_block_is_found_by_id_and_by_name(host):
    block = host.stub.GetBlock(pb.GetBlockRequest(block="Echo")).block
    result = host.run(block.id, {"value": 1}, schema_digest=block.schema_digest)
    assert result.values == [1]
    assert result.frames[0].started.block_id == block.id
    assert result.done.usage.output_count == 1


def test_outputs_arrive_while_the_block_still_runs(host, gate):
    running = Running(host, "Wait", {"gate": gate, "value": "late"})
    gate.touch()
    assert running.finish().values == [running.pid, "late"]


def test_many_values_keep_their_order_and_share_messages(host):
    responses = list(host.start("Count", {"count": 20_000}))
    result = Result.of(frame for response in responses for frame in response.frames)
    assert result.values == [[None, n] for n in range(20_000)]
    assert len(responses) < 20_000


@pytest.mark.parametrize("how", ["cancel", "deadline", "timeout"])
def test_stopping_a_run_runs_its_finally(host, journal, how):
    fields = {} if how == "cancel" else {how: 2}
    running = Running(host, "Wait", {"journal": journal}, **fields)
    if how == "cancel":
        running.call.cancel()
    if how == "timeout":
        result = running.finish()
        assert (result.code, result.error.block_started) == ("TIMEOUT", True)
        assert lines(journal) == ["began", "cleaned"]
    wait_for(lambda: lines(journal) == ["began", "cleaned"])
    assert psutil.pid_exists(running.pid)


@pytest.mark.parametrize("size", [1000, 5_000_000])
def test_a_stopped_run_counts_the_values_that_it_delivered(host, journal, size):
    running = Running(
        host, "Endless", {"value": "x" * size, "journal": journal}, outputs=0, timeout=2
    )
    wait_for(lambda: "cleaned" in lines(journal))
    result = running.finish()
    assert (result.code, result.error.usage.output_count) == ("TIMEOUT", len(result.outputs))


def test_a_large_value_is_split_on_characters_and_not_interrupted(host):
    call = host.start(
        "Large",
        {"value": "é😀", "count": 1_800_000},
        log_level="LOG_LEVEL_INFO",
        heartbeat_interval=0.01,
    )
    responses = list(call)
    result = Result.of(frame for response in responses for frame in response.frames)
    assert result.values == ["é😀" * 1_800_000]
    assert [f.output.partial for f in result.frames if f.HasField("output")] == [True] * 3 + [False]
    assert max(response.ByteSize() for response in responses) <= 4 * 2**20
    assert result.done.usage.output_count == 1
    assert result.logs


@pytest.mark.parametrize(("size", "pieces"), [(3 * 2**20, 1), (3 * 2**20 + 1, 2)])
def test_only_a_value_over_3_mib_is_split(host, size, pieces):
    result = host.run("Large", {"value": "x", "count": size - 2})
    assert len(result.frames) == pieces + 2


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('{"count": "banana"}', "/count"),
        ('{"count": 3.9}', "/count"),
        ('{"cuont": 1}', "/cuont"),
        ('{"seconds": "inf"}', "/seconds"),
        ("[1]", ""),
        ("{", ""),
    ],
)
def test_bad_input_is_refused_before_the_block_starts(host, text, path):
    error = host.run("Echo", text).error
    assert (error.code, error.block_started) == (pb.ERROR_CODE_INVALID_INPUT, False)
    assert [violation.path for violation in error.violations] == [path]


def test_checks_come_in_the_documented_order(host, journal):
    bad = {"count": "banana"}
    assert host.run("Disabled", bad, schema_digest="old").code == "BLOCK_DISABLED"
    assert host.run("Scoped", bad, schema_digest="old").code == "SCHEMA_MISMATCH"
    assert host.run("Scoped", bad, credentials={"credentials": "x"}).code == "CREDENTIAL_NOT_FOUND"
    assert host.run("Sensitive", bad).code == "INVALID_INPUT"
    assert host.run("Sensitive", {"journal": journal}).code == "APPROVAL_REQUIRED"
    assert host.run("Sensitive", {"journal": journal}, validate_only=True).code == "DONE"
    assert lines(journal) == []
    assert host.run("Sensitive", {"journal": journal}, approved=True).code == "DONE"
    assert lines(journal) == ["ran"]


def test_context_reaches_the_block_and_missing_ids_are_generated(host):
    given = pb.RunContext(graph_id="g", graph_version=7, user_timezone="Europe/Berlin")
    first, second = (host.run("Context", context=given).values[0] for _ in range(2))
    assert (first["graph_id"], first["graph_version"]) == ("g", 7)
    assert first["timezone"] == "Europe/Berlin"
    names = ("node_id", "graph_exec_id", "node_exec_id", "user_id")
    generated = {uuid.UUID(context[name]) for context in (first, second) for name in names}
    assert len(generated) == 8
    assert {value.version for value in generated} == {4}


def test_usage_counts_tokens_also_when_the_run_fails(host):
    for usage in host.run("Priced").done.usage, host.run("Priced", {"value": 1}).error.usage:
        assert (usage.input_token_count, usage.output_token_count, usage.credits) == (3, 5, 13)
        assert usage.HasField("provider_cost")
        assert usage.provider_cost_type == "cost_usd"


def test_the_operator_sets_token_rates_and_waives_approval(tmp_path):
    rates = tmp_path / "rates.json"
    rates.write_bytes(b'\xef\xbb\xbf{"small": {"output": 10000000}}\r\n')
    with Host(BLOCKS, "--token-rates", rates, env={"BLOCKHOST_NO_REQUIRE_APPROVAL": 1}) as host:
        assert host.run("Priced").done.usage.credits == 50
        assert host.run("Sensitive").code == "DONE"


def test_only_standard_blocks_are_held_to_their_pins(host):
    assert host.run("Loose", {"value": "anything"}).outputs == [("anything", 1)]
    assert host.run("Loose", {"value": "x" * 5000}).code == "INVALID_OUTPUT"


def test_each_run_has_a_new_instance_in_a_worker_without_grpc(host):
    facts = [host.run("Introspect").values[0] for _ in range(2)]
    assert [fact["runs"] for fact in facts] == [1, 1]
    roots = {name.partition(".")[0] for name in facts[0]["modules"]}
    assert not roots & {"grpc", "cryptography", "aiohttp", "jinja2", "opentelemetry"}
    assert "google.protobuf" not in facts[0]["modules"]


def test_the_front_never_loads_pydantic(host):
    host.run("Echo")
    assert not [m.path for m in psutil.Process(host.pid).memory_maps() if "pydantic" in m.path]


def test_refusals_are_marked_as_not_accepted(host):
    status, text = refusal(host.start("Ecko"))
    assert status == "NOT_FOUND"
    assert 'did you mean "Echo"' in text
    assert refusal(host.start("é" * 100_000))[0] == "NOT_FOUND"
    for field in ("timeout", "heartbeat_interval"):
        assert (
            refusal(host.start("Echo", **{field: timedelta(seconds=-1)}))[0] == "INVALID_ARGUMENT"
        )
    assert refusal(host.start("Echo", context={"user_id": "x" * 9000}))[0] == "INVALID_ARGUMENT"
    garbage = host.channel.unary_stream("/blockhost.v1.BlockService/Run")(b"\x0a\x02\xff\xfe")
    assert refusal(garbage)[0] == "INVALID_ARGUMENT"


def test_pages_cover_the_catalogue_in_order(host):
    whole = host.stub.ListBlocks(pb.ListBlocksRequest())
    names = [block.name for block in whole.blocks]
    assert names == sorted(names)
    assert len(names) == host.ready["blocks"]
    paged, token = [], ""
    while not paged or token:
        page = host.stub.ListBlocks(pb.ListBlocksRequest(page_size=4, page_token=token))
        assert 0 < len(page.blocks) <= 4
        paged += page.blocks
        token = page.next_page_token
    assert paged == list(whole.blocks)
    for bad in ({"page_token": "nonsense é"}, {"page_size": -1}):
        request = pb.ListBlocksRequest(**bad)
        assert refusal(lambda r=request: host.stub.ListBlocks(r))[0] == "INVALID_ARGUMENT"


@pytest.mark.parametrize("wanted", [{"category": "text"}, {"query": "its VALUE. yields"}])
def test_the_catalogue_can_be_filtered(host, wanted):
    (block,) = host.stub.ListBlocks(pb.ListBlocksRequest(**wanted)).blocks
    assert (block.name, block.categories, block.block_type) == ("Echo", ["TEXT"], "STANDARD")
    assert json.loads(block.input_schema_json)["additionalProperties"] is False


def test_a_catalogue_over_4_mib_is_paged_for_a_default_client(tmp_path):
    (tmp_path / "wordy.py").write_text(
        "from blockhost import Block\n"
        + "".join(
            f"class B{n}(Block):\n"
            f"    def __init__(self): super().__init__(id='{n:036}', description='x' * 900_000)\n"
            f"    async def run(self, given, **kwargs): yield 'error', ''\n"
            for n in range(6)
        )
    )
    with Host(tmp_path) as host:
        first = host.stub.ListBlocks(pb.ListBlocksRequest())
        rest = host.stub.ListBlocks(pb.ListBlocksRequest(page_token=first.next_page_token))
    assert (len(first.blocks), len(rest.blocks), rest.next_page_token) == (4, 2, "")


def test_health_and_reflection_are_served(host):
    assert is_serving(host.channel)
    database = ProtoReflectionDescriptorDatabase(host.channel)
    assert {"blockhost.v1.BlockService", "grpc.health.v1.Health"} <= set(database.get_services())
    (service,) = database.FindFileContainingSymbol("blockhost.v1.BlockService").service
    streaming = ["Run", "RunBatch", "Session", "AttachRun", "GetFile"]
    assert [m.name for m in service.method if m.server_streaming] == streaming
    with pytest.raises(grpc.RpcError) as caught:
        host.channel.unary_unary("/blockhost.v1.BlockService/Nothing")(b"")
    assert caught.value.code() is grpc.StatusCode.UNIMPLEMENTED
