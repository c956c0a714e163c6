"""The Session call against one shared host."""

import grpc
import pytest

from blockhost.ipc import frames
from blockhost.v1 import blockhost_pb2 as pb
from tests.support.host import Host, wait_for
from tests.support.probes import BLOCKS, lines, metric
from tests.support.session import Session, cancel, credit, start

WINDOW, MIB = 256 * 1024, 2**20
ALL = 2**32 - 1


@pytest.fixture(scope="module")
def host():
    flags = ["--workers", 1, "--max-runs", 64, "--admin-listen", "127.0.0.1:0"]
    flags += ["--max-request-size", "2MiB", "--max-request-memory", "4MiB"]
    with Host(BLOCKS / "tame.py", *flags) as host:
        yield host
        assert "Traceback" not in host.log()


@pytest.fixture
def session(host):
    with Session(host.channel) as session:
        yield session
    for name in ("sessions", "runs_in_flight", "request_bytes"):
        wait_for(lambda name=name: metric(host, f"blockhost_{name}") == 0, what=name)


def size_of(session, id):
    return sum(frame.ByteSize() for frame in session.frames[id])


def assert_paused_at(session, id, balance):
    """The run has sent frames until they used this much credit, and no more."""
    session.read_until(lambda: size_of(session, id) >= balance)
    assert session.run(999, "Echo", {"value": 1}).values == [1]
    assert size_of(session, id) - session.frames[id][-1].ByteSize() < balance


def test_a_session_is_accepted_before_any_command(host, session):
    assert session.read() == pb.SessionResponse()
    assert metric(host, "blockhost_sessions") == 1
    session.half_close()
    assert session.read() is None


def test_each_id_gets_its_own_frames(session):
    ids = [0, 1, 127, 128, 2**40, 2**64 - 1, *range(1000, 1040)]
    session.send(*(start(id, "Count", {"value": id, "count": 3}) for id in ids))
    for id in ids:
        assert session.result(id).values == [[id, 0], [id, 1], [id, 2]]
    assert session.run(0, "Echo", {"value": "again"}).values == ["again"]


@pytest.mark.parametrize(
    ("block", "data", "fields"),
    [
        ("Echo", {"value": "é" * 100_000}, {}),
        ("Echo", {"value": "é" * 100_000, "count": 0, "padding": 1}, {}),
        ("Echo", "not json", {}),
        ("Disabled", {}, {}),
        ("Sensitive", {"value": 1}, {"approved": True}),
        ("Echo", {}, {"validate_only": True}),
        ("Echo", {}, {"schema_digest": "other"}),
        ("Count", {"count": 0}, {"context": {"user_id": "u"}, "timeout": 100}),
    ],
)
def test_a_start_ends_as_a_run_does(host, session, block, data, fields):
    session.send(start(1, block, data, **fields), credit(1, ALL))
    ours, theirs = session.result(1), host.run(block, data, **fields)
    assert (ours.code, ours.outputs) == (theirs.code, theirs.outputs)


def test_logs_and_heartbeats_reach_their_run(session, tmp_path):
    session.send(
        start(1, "Wait", {"gate": tmp_path / "gate"}, heartbeat_interval=0.01),
        start(2, "Talk", {"value": "x"}, log_level=pb.LOG_LEVEL_INFO),
    )
    assert "printed x" in [log.message for log in session.result(2).logs]
    session.read_until(lambda: any(frame.HasField("heartbeat") for frame in session.frames[1]))


def test_refusals_leave_running_runs_alone(host, session, tmp_path):
    before = metric(host, "blockhost_refusals_total", status="NOT_FOUND") or 0
    waiting = {"gate": tmp_path / "gate", "value": 7}
    session.send(*(start(id, "Wait", waiting) for id in range(65)))
    assert session.refusal(64) == ("UNAVAILABLE", "all run slots are taken (--max-runs 64)")
    session.send(start(64, "Ecko"), start(65, "Echo", timeout=-1))
    status, message = session.refusal(64)
    assert status == "NOT_FOUND" and "Echo" in message
    assert session.refusal(65) == ("INVALID_ARGUMENT", "timeout is negative")
    assert metric(host, "blockhost_refusals_total", status="NOT_FOUND") == before + 1
    (tmp_path / "gate").touch()
    assert all(session.result(id).values[-1] == 7 for id in range(64))


@pytest.mark.parametrize("text", ["", "é" * 100, "x" * 20_000])
def test_credit_is_the_encoded_size_of_the_frames(session, text):
    session.send(start(1, "Endless", {"value": text}))
    assert_paused_at(session, 1, WINDOW)
    session.send(credit(1, 1), credit(1, 70_000))
    assert_paused_at(session, 1, WINDOW + 70_001)
    sent = size_of(session, 1)
    session.send(credit(1, 0), credit(1, 0))
    session.read_until(lambda: size_of(session, 1) >= sent + WINDOW)


def test_a_run_without_credit_pauses_its_block(session, tmp_path):
    notes = tmp_path / "notes"
    session.send(start(1, "Endless", {"value": "x" * 1000, "journal": notes}))
    assert_paused_at(session, 1, WINDOW)
    for _ in range(20):
        assert session.run(2, "Count", {"count": 50}).code == "DONE"
    assert int(lines(notes)[-1]) * 1000 < 3 * WINDOW


def test_pieces_larger_than_the_balance_get_through(session):
    """The client's default limit also holds each response to 4 MiB."""
    ids, credited = (1, 2, 3), dict.fromkeys((1, 2, 3), 0)
    session.send(*(start(id, "Large", {"value": f"é{id}", "count": 3 * MIB}) for id in ids))
    while not all(session.frames[id] and session.frames[id][-1].HasField("done") for id in ids):
        for id in {event.id for event in session.read().events}:
            if (owed := size_of(session, id) - credited[id]) >= 64 * 1024:
                session.send(credit(id, owed))
                credited[id] += owed
    assert all(session.result(id).values == [f"é{id}" * 3 * MIB] for id in ids)


def test_a_final_frame_needs_no_credit(session):
    assert session.run(1, "Echo", {"value": "x" * MIB}).values == ["x" * MIB]


def test_cancel_ends_a_paused_run_and_its_block_cleans_up(session, tmp_path):
    notes = tmp_path / "notes"
    session.send(start(1, "Endless", {"value": "x" * 1000, "journal": notes}))
    assert_paused_at(session, 1, WINDOW)
    session.send(cancel(1), cancel(1))
    result = session.result(1)
    assert (result.code, result.error.block_started) == ("CANCELLED", True)
    wait_for(lambda: "cleaned" in lines(notes))
    assert session.run(1, "Echo", {"value": 1}).values == [1]


def test_a_run_that_is_cancelled_with_its_start_still_has_its_started_frame(session):
    session.send(start(1, "Endless"), cancel(1))
    result = session.result(1)
    assert (result.code, len(result.frames)) == ("CANCELLED", 2)


def test_bad_commands_harm_no_run(session, tmp_path):
    session.send(start(1, "Wait", {"gate": tmp_path / "gate", "value": 7}), start(1, "Echo"))
    assert session.refusal(1)[0] == "INVALID_ARGUMENT"
    session.send()
    session.send(
        cancel(2), credit(2, 5), pb.SessionCommand(), pb.SessionCommand(id=1, cancel=False)
    )
    session.send(*[credit(1, ALL)] * 3)
    session.send_bytes(frames.field(1, b"\x08\x01" + frames.field(15, b"a later kind")))
    assert session.run(3, "Echo").code == "DONE"
    (tmp_path / "gate").touch()
    assert session.result(1).values[-1] == 7
    assert not session.frames[2] and not any(session.refusals.values())


def test_a_start_that_cannot_be_read_is_refused_alone(session):
    broken = frames.field(1, b"\x08\x01" + frames.field(3, frames.field(1, b"\xff")))
    large = start(2, "Echo", {"value": "x" * 2 * MIB})
    others = pb.SessionRequest(commands=[large, start(3, "Echo", {"value": 3})])
    session.send_bytes(broken)
    session.send_bytes(broken + others.SerializeToString())
    assert [session.refusal(1)[0], session.refusal(1)[0]] == ["INVALID_ARGUMENT"] * 2
    status, message = session.refusal(2)
    assert status == "RESOURCE_EXHAUSTED" and "--max-request-size" in message
    assert session.result(3).values == [3]


@pytest.mark.parametrize(
    ("message", "status"),
    [(b"\x0a\x05ab", "INVALID_ARGUMENT"), (bytes(7 * MIB), "RESOURCE_EXHAUSTED")],
    ids=["malformed", "oversize"],
)
def test_a_message_that_cannot_be_read_loses_the_session(session, message, status):
    session.send(start(1, "Wait"))
    session.wait_for_output(1)
    session.send_bytes(message)
    with pytest.raises(grpc.RpcError) as caught:
        session.read_to_end()
    assert caught.value.code().name == status
    assert "blockhost-accepted" not in dict(caught.value.trailing_metadata() or ())


def test_large_starts_count_against_the_request_memory(host, session):
    large = {"value": "x" * 200_000}
    session.send(*(start(id, "Wait", large) for id in range(22)))
    status, message = session.refusal(21)
    assert status == "UNAVAILABLE" and "--max-request-memory" in message
    assert 3 * MIB < metric(host, "blockhost_request_bytes") <= 4 * MIB
    assert session.run(30, "Echo").code == "DONE"


def test_idle_sessions_hold_no_request_memory(host, session):
    with Session(host.channel) as second, Session(host.channel) as third:
        assert all(each.run(1, "Echo").code == "DONE" for each in (session, second, third))
        assert host.run("Echo", {"value": "x" * MIB}).values == ["x" * MIB]


def test_a_flood_of_commands_is_answered_in_full(session):
    session.send(*(start(id, "Echo", timeout=-1) for id in range(10_000)))
    session.read_until(lambda: len(session.refusals) == 10_000)


def test_after_a_half_close_runs_finish_without_credit(session):
    session.send(start(1, "Count", {"value": "x" * 1000, "count": 1000}))
    assert_paused_at(session, 1, WINDOW)
    session.half_close()
    session.read_to_end()
    assert len(session.result(1).values) == 1000 and not session.closing


def test_a_lost_session_cancels_its_runs(session, tmp_path):
    notes = tmp_path / "notes"
    session.send(start(1, "Wait", {"journal": notes}), start(2, "Wait", {"journal": notes}))
    session.wait_for_output(1)
    session.wait_for_output(2)
    session.call.cancel()
    wait_for(lambda: lines(notes).count("cleaned") == 2)
