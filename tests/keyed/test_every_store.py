"""The stores in memory, in SQLite and in PostgreSQL all behave alike."""

import json

import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.keyed.kit import POSTGRES, Work, journal, read, refusal, serve, store_url
from tests.support import batches
from tests.support.host import Result, frames_of, wait_for
from tests.support.postgres import postgres  # noqa: F401
from tests.support.probes import metric

WAIT = {"wait": "go"}
SLOTS = 8
MIB = 2**20


@pytest.fixture(scope="module", params=["memory", "sqlite", POSTGRES])
def host(request, tmp_path_factory):
    url = store_url(request.param, request, tmp_path_factory.mktemp("store"))
    flags = f"--max-runs {SLOTS} --max-kept-output 8MiB --max-user-state 10kB"
    with serve(url, *flags.split(), "--admin-listen", "127.0.0.1:0") as started:
        yield started
    errors = [line for line in started.log_lines() if line["level"] == "error"]
    assert [line for line in errors if line["logger"] != "blockhost.worker"] == []


@pytest.mark.parametrize("ending", [[], [{"fail": "no luck"}], [{"exit": 3}]], ids=str)
def test_a_repeat_gets_the_same_frames_and_runs_nothing(host, tmp_path, ending):
    work = Work(tmp_path, 2**70, {"tell": "context"}, *ending)
    first, again, attached = work.run(host), work.run(host), read(work.attach(host))
    assert first.values == [2**70, [work.key, None]]
    assert bool(first.error) == bool(ending)
    assert first.frames[1:] == again.frames[1:] == attached.frames[1:]
    starts = [each.frames[0].started for each in (first, again, attached)]
    assert [start.attached for start in starts] == [False, True, True]
    assert {(start.run_id, start.block_id) for start in starts} == {(first.run_id, "Steps-id")}
    state = pb.RUN_STATE_FAILED if ending else pb.RUN_STATE_DONE
    expected = pb.RunStatus(
        run_id=first.run_id, block_id="Steps-id", state=state, output_count=2, error=first.error
    )
    assert work.status(host) == work.cancel(host) == expected
    assert work.times("began") == 1


def test_calls_at_once_share_one_run(host, tmp_path):
    work = Work(tmp_path, {"count": 300})
    results = [read(call) for call in [work.start(host) for _ in range(SLOTS - 1)]]
    assert all(each.values == list(range(300)) for each in results)
    assert sum(not each.frames[0].started.attached for each in results) == 1
    assert work.times("began") == 1


def test_the_run_outlives_its_call_and_is_joined_midway(host, tmp_path):
    work = Work(tmp_path, "a", "b", {"print": "early"}, WAIT, {"print": "late"}, "c")
    call, _ = work.begin(host, 3, log_level=pb.LOG_LEVEL_INFO)
    call.cancel()
    wait_for(lambda: metric(host, "blockhost_keyed_followers") == 0)
    status = work.status(host)
    assert (status.state, status.output_count) == (pb.RUN_STATE_RUNNING, 2)
    calls = [
        work.start(host, log_level=pb.LOG_LEVEL_INFO),
        work.start(host, skip_outputs=1),
        work.attach(host, skip_outputs=2),
        work.attach(host, skip_outputs=9),
    ]
    wait_for(lambda: metric(host, "blockhost_keyed_followers") == 4)
    work.let()
    results = list(map(read, calls))
    assert [each.values for each in results] == [["a", "b", "c"], ["b", "c"], ["c"], []]
    assert {each.code for each in results} == {"DONE"}
    assert not results[1].logs and "early" not in [log.message for log in results[0].logs]
    assert work.times("began") == 1


def test_skipping_counts_whole_values(host, tmp_path):
    work = Work(tmp_path, "a", {"text": 3 * MIB + 5, "times": 2}, "z")
    values = work.run(host).values
    assert [len(value) for value in values] == [1, 3 * MIB + 5, 3 * MIB + 5, 1]
    for skip in (2, 3):
        assert read(work.attach(host, skip_outputs=skip)).values == values[skip:]


def test_a_caller_who_reads_nothing_does_not_pause_the_block(host, tmp_path):
    work = Work(tmp_path, {"text": 50_000, "times": 140})
    _, frames = work.begin(host)
    wait_for(lambda: work.has_ended(host))
    assert Result.of(frames).values == [str(n % 10) * 50_000 for n in range(140)]


def test_a_large_input_is_let_go_once_its_run_has_begun(host, tmp_path):
    work = Work(tmp_path, WAIT, note="x" * 400_000)
    streams = [work.begin(host)[1] for _ in range(2)]
    wait_for(lambda: metric(host, "blockhost_request_bytes") == 0)
    work.let()
    assert [Result.of(frames).code for frames in streams] == ["DONE"] * 2


def test_too_much_output_ends_the_run_in_the_same_way_for_all(host, tmp_path):
    work = Work(tmp_path, {"text": MIB, "times": 8})
    first = work.run(host)
    assert (first.code, first.error.block_started) == ("RESOURCE_LIMIT", True)
    assert "--max-kept-output" in first.error.message
    assert len(first.values) == first.error.usage.output_count == 7
    assert work.status(host).error == first.error


def test_another_request_under_the_key_is_refused(host, tmp_path):
    work = Work(tmp_path, 1, note={"a": 1, "b": "é"})
    run_id = work.run(host).run_id

    def send(block="Steps", data=work.input, **fields):
        return host.run(block, data, idempotency_key=work.key, **fields)

    for change in (
        {"block": "OneAtATime"},
        {"data": {**work.input, "note": {"a": 2, "b": "é"}}},
        {"credentials": {"credentials": "other"}},
        {"context": {"user_id": "ann"}},
    ):
        status, message = refusal(lambda change=change: send(**change))
        assert status == "ALREADY_EXISTS" and work.key in message
    respelt = json.dumps(work.input, indent=3, sort_keys=True, ensure_ascii=False)
    assert send("Steps-id", respelt, timeout=500, context={"node_id": "n"}).run_id == run_id


def test_a_run_whose_block_never_began_frees_its_key(host, tmp_path):
    bad = Work(tmp_path, 1, unknown=True)
    failed = bad.run(host)
    assert (failed.code, failed.error.block_started) == ("INVALID_INPUT", False)
    assert failed.error.violations[0].path == "/unknown"
    for act in (bad.status, bad.cancel, lambda host: read(bad.attach(host))):
        assert refusal(lambda act=act: act(host))[0] == "NOT_FOUND"
    good = Work(tmp_path, 1, key=bad.key)
    assert good.run(host, validate_only=True).code == "DONE"
    result = good.run(host)
    assert result.values == [1] and not result.frames[0].started.attached
    assert bad.run(host, validate_only=True).code == "INVALID_INPUT"


def test_cancelling_stops_the_block_and_tells_every_caller(host, tmp_path):
    work = Work(tmp_path, "a", WAIT, block="OneAtATime")
    _, frames = work.begin(host, 1)
    waiting = Work(tmp_path, "b", block="OneAtATime")
    queued = frames_of(waiting.start(host))
    started = next(queued)
    assert waiting.cancel(host).run_id == started.started.run_id
    unbegun = Result.of([started, *queued])
    assert (unbegun.code, unbegun.error.block_started) == ("CANCELLED", False)
    work.cancel(host)
    result = Result.of(frames)
    assert (result.values, result.code, result.error.block_started) == (["a"], "CANCELLED", True)
    assert work.run(host).error == work.status(host).error == result.error
    assert (work.times("began"), work.times("ended"), waiting.times("began")) == (1, 1, 0)


def test_its_timeout_still_ends_it_and_each_follower_has_its_own_heartbeat(host, tmp_path):
    work = Work(tmp_path, WAIT)
    _, frames = work.begin(host)
    beats = frames_of(work.attach(host, heartbeat_interval={"nanos": 10**7}))
    assert [next(beats).WhichOneof("kind") for _ in range(3)] == ["started", *["heartbeat"] * 2]
    assert Work(tmp_path, WAIT).run(host, timeout=0.05).code == "TIMEOUT"
    work.let()
    assert len(Result.of(frames).frames) == 2
    assert list(beats)[-1].HasField("done")


def test_runs_keep_their_slots_and_a_repeat_needs_none(host, tmp_path):
    works = [Work(tmp_path, n, WAIT) for n in range(SLOTS)]
    for work in works:
        work.begin(host, 1)[0].cancel()
    for fields in ({}, {"idempotency_key": "new"}):
        status, message = refusal(lambda f=fields: host.run("Steps", works[0].input, **f))
        assert status == "UNAVAILABLE" and "--max-runs" in message
    assert refusal(lambda: Work(tmp_path, key=works[0].key).run(host))[0] == "ALREADY_EXISTS"
    repeats = [frames_of(work.start(host)) for work in works]
    starts = [next(frames) for frames in repeats]
    works[0].let()
    results = [Result.of([start, *rest]) for start, rest in zip(starts, repeats, strict=True)]
    assert [each.values for each in results] == [[n] for n in range(SLOTS)]


def test_a_repeated_batch_runs_only_what_had_not_begun(host, tmp_path):
    work = Work(tmp_path, {"tell": "context"}, WAIT, key="b" * 255)
    keys = [f"{work.key}/{n}" for n in range(12)]

    def send(inputs=(work.input,) * 12):
        return batches.start(host, "Steps", inputs, 3, idempotency_key=work.key)

    call = send()
    wait_for(lambda: len(journal(tmp_path, "began")) == 3)
    call.cancel()
    wait_for(lambda: metric(host, "blockhost_keyed_followers") == 0)
    work.let()
    wait_for(lambda: len(journal(tmp_path, "ended")) == 3)
    results = batches.results(send())
    assert [each.values for each in results] == [[[key, n]] for n, key in enumerate(keys)]
    assert [each.frames[0].started.attached for each in results] == [True] * 3 + [False] * 9
    assert sorted(journal(tmp_path, "began")) == sorted(keys)
    assert Work(tmp_path, key=keys[11]).status(host).run_id == results[11].run_id
    status, message = refusal(lambda: list(send([work.input, {**work.input, "note": 1}])))
    assert status == "ALREADY_EXISTS" and keys[1] in message
    assert batches.results(send([])) == []
    plain = batches.results(batches.start(host, "Steps", [work.input] * 2))
    assert [each.values for each in plain] == [[[None, 0]], [[None, 1]]]


def test_any_text_is_a_key_up_to_255_bytes(host, tmp_path):
    for key in ("'; DROP TABLE blockhost_runs; -- ? %s {now}", "nul\0\n", "é" * 127):
        work = Work(tmp_path, 1, key=key)
        assert work.run(host).run_id == work.status(host).run_id
    for fields in (
        {"idempotency_key": "é" * 128},
        {"idempotency_key": "k", "skip_outputs": -1},
        {"skip_outputs": 1},
    ):
        assert refusal(lambda f=fields: host.run("Steps", {}, **f))[0] == "INVALID_ARGUMENT"
    assert refusal(lambda: host.stub.GetRun(pb.GetRunRequest()))[0] == "INVALID_ARGUMENT"
    skipping = {"idempotency_key": "k", "skip_outputs": 1}
    assert "batch" in refusal(lambda: list(batches.start(host, "Steps", [{}], **skipping)))[1]


def test_one_user_cannot_fill_the_block_state_of_another(host, tmp_path):
    def run(user, *steps):
        return host.run("Steps", Work(tmp_path, *steps).input, context={"user_id": user})

    assert run("ann", {"set": "a", "size": 6000}, {"set": "a", "size": 7000}).code == "DONE"
    assert "--max-user-state" in run("ann", {"set": "b", "size": 6000}).error.message
    assert "--max-user-state" in run("ann", {"set": "a", "size": 10_000}).error.message
    assert run("bob", {"set": "b", "size": 6000}, {"get": "a"}).values == [None]
    freed = run("ann", {"get": "a"}, {"delete": "a"}, {"set": "b", "size": 9000}, {"get": "a"})
    assert (freed.values, freed.code) == (["x" * 7000, None], "DONE")
    keyed = Work(tmp_path, {"set": "k\0", "to": [1]}, {"get": "k\0"})
    assert keyed.run(host, context={"user_id": "u" * 8000}).values == [[1]]


def test_the_key_is_in_the_log_and_the_calls_are_counted(host, tmp_path):
    def counts():
        name = "blockhost_keyed_calls_total"
        return [metric(host, name, outcome=each) for each in ("started", "attached")]

    before = counts()
    work = Work(tmp_path, 1)
    [run_id] = {work.run(host).run_id for _ in range(3)}
    assert counts() == [before[0] + 1, before[1] + 2]
    assert metric(host, "blockhost_run_store_up") == 1
    [line] = wait_for(lambda: [each for each in host.log_lines() if each.get("run_id") == run_id])
    assert line["idempotency_key"] == work.key
