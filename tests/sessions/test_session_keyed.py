"""Keyed runs and inline credentials on a session."""

import contextlib
import json
import sqlite3

import pytest

from tests.support.host import Host
from tests.support.probes import BLOCKS, lines
from tests.support.session import Session, cancel, credit, start


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "runs.db"


@pytest.fixture(scope="module")
def host(store):
    blocks = (BLOCKS / "tame.py", BLOCKS / "keyed.py")
    with Host(*blocks, "--workers", 1, "--state", f"sqlite:{store}") as host:
        yield host


@pytest.fixture
def session(host):
    with Session(host.channel) as session:
        yield session


def test_a_keyed_run_outlives_a_cancel_and_its_session(host, session, tmp_path):
    data = {"gate": tmp_path / "gate", "journal": tmp_path / "journal", "value": 7}
    with Session(host.channel) as first:
        first.send(start(1, "Wait", data, idempotency_key="a"), cancel(1))
        left = first.result(1)
        assert left.code == "CANCELLED" and "idempotency key" in left.error.message
        first.send(start(1, "Wait", data, idempotency_key="a"))
        first.wait_for_output(1)
    session.send(start(1, "Wait", data, idempotency_key="a", skip_outputs=1))
    session.send(start(2, "Echo", idempotency_key="a"))
    assert session.refusal(2)[0] == "ALREADY_EXISTS"
    (tmp_path / "gate").touch()
    again = session.result(1)
    assert (again.run_id, again.frames[0].started.attached) == (left.run_id, True)
    assert (again.values, lines(tmp_path / "journal")) == ([7], ["began", "cleaned"])


def test_a_replay_follows_the_credit(host, session):
    data = {"value": "x" * 10_000, "count": 100}
    whole = host.run("Count", data, idempotency_key="b")
    session.send(start(1, "Count", data, idempotency_key="b"))
    session.wait_for_output(1)
    assert session.run(2, "Echo").code == "DONE"
    assert len(session.frames[1]) < 30
    session.send(credit(1, 2**30))
    assert session.result(1).values == whole.values


def test_a_start_that_waits_for_the_store_holds_up_no_other(session, store):
    assert session.run(1, "Echo", idempotency_key="c").code == "DONE"
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        session.send(start(2, "Echo", idempotency_key="d"), start(3, "Echo"))
        assert session.result(3).code == "DONE"
        assert not session.frames[2]
    session.read_until(lambda: session.frames[2] or session.refusals[2])


def test_inline_credentials_are_taken_on_loopback(session):
    secret = json.dumps({"provider": "p", "type": "api_key", "api_key": "k" * 32})
    result = session.run(1, "Leak", {"value": "error"}, inline_credentials={"credentials": secret})
    assert result.error.message == "failed with [REDACTED]"
