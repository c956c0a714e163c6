"""A short trial of HTTP and of a session, which have their full tests in folders of their own.

This folder also runs on the oldest dependencies and the newest Python, and both transports rely on
details of their libraries.
"""

import pytest

from tests.http.kit import refused, serving, values
from tests.support.host import wait_for
from tests.support.probes import BLOCKS, lines
from tests.support.session import Session, cancel, start


@pytest.fixture(scope="module")
def web():
    with serving(BLOCKS / "tame.py") as web:
        yield web
        assert "Traceback" not in web.host.log()


def test_answers_of_each_form_share_a_connection(web):
    ports = set()
    for value in 1, "x" * 1_500_000, 2:
        response = web.run("Echo", {"value": value})
        assert values(response) == [value]
        ports.add(response.extensions["network_stream"].get_extra_info("client_addr"))
    assert len(ports) == 1
    refused(web.run("Nothing"), 404, "NOT_FOUND")
    with web.follow("Echo") as events:
        assert [name for name, _ in events] == ["started", "output", "done"]


def test_a_connection_ends_after_its_answer_if_asked(web):
    with web.begin_run("Echo", {}, "Connection: close") as connection:
        answer = b"".join(iter(lambda: connection.recv(4096), b""))
    assert answer.startswith(b"HTTP/1.1 200 OK\r\n") and answer.count(b"HTTP/1.1") == 1


def test_a_closed_connection_cancels_its_run(web, tmp_path):
    with web.follow("Wait", {"journal": str(tmp_path / "notes")}) as events:
        assert [next(events)[0], next(events)[0]] == ["started", "output"]
    wait_for(lambda: "cleaned" in lines(tmp_path / "notes"))


def test_a_session_that_gives_no_credit_and_closes_its_side_at_once(web):
    with Session(web.host.channel) as session:
        long = start(1, "Count", {"value": "x" * 1000, "count": 500})
        session.send(long, start(2, "Nothing"), start(3, "Wait"), cancel(3))
        session.half_close()
        session.read_to_end()
        assert len(session.result(1).values) == 500
        assert session.refusal(2)[0] == "NOT_FOUND"
        assert session.result(3).code == "CANCELLED"
