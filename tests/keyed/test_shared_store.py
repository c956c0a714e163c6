"""Hosts that share a store, and hosts that stop, die or are paused.

A host that is to be lost begins its runs before any other starts. On a slow machine it could
otherwise be declared lost too early.
"""

import signal

import grpc
import pytest

from blockhost.v1 import blockhost_pb2 as pb
from tests.keyed.kit import POSTGRES, Work, is_refused, journal, read, refusal, serve, store_url
from tests.support import batches
from tests.support.host import Result, frames_of, wait_for
from tests.support.postgres import postgres  # noqa: F401
from tests.support.session import Session

WAIT = {"wait": "go"}
HASTY = ("--host-lost-after", "2s")
PATIENT = ("--host-lost-after", "5m")


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.slow), POSTGRES])
def url(request, tmp_path):
    return store_url(request.param, request, tmp_path)


def test_any_host_follows_inspects_and_cancels_a_run_and_a_drain_sends_callers_on(url, tmp_path):
    with serve(url, *PATIENT) as one, serve(url, *PATIENT) as two:
        works = [Work(tmp_path, {"count": 3}, {"set": "n", "to": 7}) for _ in range(50)]
        for calls in [(work.start(one), work.start(two)) for work in works]:
            first, second = map(read, calls)
            assert first.run_id == second.run_id and first.frames[1:] == second.frames[1:]
        assert sorted(journal(tmp_path, "began")) == sorted(work.key for work in works)
        assert [Work(tmp_path, {"get": "n"}).run(h).values for h in (one, two)] == [[7], [7]]

        work = Work(tmp_path, "a", {"wait": "more"}, "b", WAIT)
        _, here = work.begin(one, 1)
        _, there = work.begin(two, 1)
        work.let("more")
        wait_for(lambda: work.status(two).output_count == 2)
        work.cancel(two)
        here, there = Result.of(here), Result.of(there)
        assert (here.values, here.code) == (["a", "b"], "CANCELLED")
        assert here.frames[1:] == there.frames[1:]

        work = Work(tmp_path, "a", WAIT)
        _, here = work.begin(one, 1)
        _, there = work.begin(two, 1)
        assert two.stop() == 0
        with pytest.raises(grpc.RpcError) as caught:
            list(there)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        assert not caught.value.trailing_metadata()
        work.let()
        assert Result.of(here).code == "DONE"


def test_a_draining_host_lets_callers_attach_and_stores_how_its_runs_ended(url, tmp_path):
    work, items = Work(tmp_path, "a", WAIT), Work(tmp_path, WAIT)

    def send_batch(host):
        return batches.start(host, "Steps", [items.input] * 3, 1, idempotency_key=items.key)

    with serve(url, "--drain-seconds", 300, *PATIENT) as host:
        early = Work(tmp_path, "a", {"wait": "early"})
        early.begin(host, 1)[0].cancel()
        host.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "draining" in host.log())
        assert refusal(lambda: Work(tmp_path).run(host))[0] == "UNAVAILABLE"
        with Session(host.channel) as session:
            assert refusal(session.read) == ("UNAVAILABLE", "the host is shutting down")
        _, frames = early.begin(host, 1)
        early.let("early")
        assert Result.of(frames).code == "DONE"
        assert host.process.wait(60) == 0
    with serve(url, "--drain-seconds", 0, *PATIENT) as host:
        _, frames = work.begin(host, 1)
        batch = send_batch(host)
        wait_for(lambda: len(journal(tmp_path, "began")) == 3)
        assert host.stop() == 0
        result = Result.of(frames)
        assert (result.values, result.code) == (["a"], "SHUTTING_DOWN")
        assert is_refused(lambda: list(batch)) == "UNAVAILABLE"
    work.let()
    with serve(url, *PATIENT) as host:
        assert work.run(host).frames[1:] == result.frames[1:]
        codes = [each.code for each in batches.results(send_batch(host))]
        assert codes == ["SHUTTING_DOWN", "DONE", "DONE"]
    assert len(journal(tmp_path, "began")) == 5


@pytest.mark.toolchains
def test_a_paused_host_that_was_declared_lost_does_not_contradict_that(postgres, tmp_path):  # noqa: F811
    url = postgres.new_database()
    finishing = Work(tmp_path, "a", WAIT, "b", block="OneAtATime")
    queued = Work(tmp_path, block="OneAtATime")
    writing = Work(tmp_path, WAIT, {"set": "late", "to": 1})
    endless = Work(tmp_path, {"wait": "never"})
    with serve(url, *HASTY) as paused:
        streams = [
            finishing.begin(paused, 1)[1],
            writing.begin(paused)[1],
            endless.begin(paused)[1],
        ]
        behind = frames_of(queued.start(paused))
        next(behind)
        paused.process.send_signal(signal.SIGSTOP)
        try:
            with serve(url, *HASTY) as other:
                seen = [work.run(other) for work in (finishing, writing, endless)]
                assert "HOST_LOST: 4" in wait_for(lambda: "was lost" in other.log() and other.log())
            assert [each.code for each in seen] == ["HOST_LOST"] * 3
            assert seen[0].values == ["a"] and seen[0].error.block_started
            finishing.let()
            wait_for(lambda: finishing.times("ended"))
        finally:
            paused.process.send_signal(signal.SIGCONT)
        assert [Result.of(each).frames[1:] for each in streams] == [s.frames[1:] for s in seen]
        wait_for(lambda: endless.times("ended") and writing.times("ended"))
        assert finishing.run(paused).frames[1:] == seen[0].frames[1:]
        assert Work(tmp_path, {"get": "late"}).run(paused).values == [None]
        wait_for(lambda: "this host was declared lost" in paused.log())
        assert list(behind)[-1].error.code == pb.ERROR_CODE_HOST_LOST
    assert not queued.times("began")


@pytest.mark.slow
def test_a_host_notices_when_its_neighbour_on_the_file_has_died(tmp_path):
    url, work = f"sqlite:{tmp_path}/runs.db", Work(tmp_path, "a", WAIT)
    with serve(url, *HASTY) as doomed:
        work.begin(doomed, 1)
        with serve(url, *HASTY) as other:
            frames = frames_of(work.attach(other))
            doomed.process.kill()
            result = Result.of(frames)
            assert (result.values, result.code) == (["a"], "HOST_LOST")
            assert work.status(other).state == pb.RUN_STATE_FAILED
