"""How a host closes its sessions."""

import signal

import grpc
import pytest

from tests.support.collector import Collector
from tests.support.host import Host, wait_for
from tests.support.probes import BLOCKS, refusal
from tests.support.session import Session, start

TAME = (BLOCKS / "tame.py", "--workers", 1)


def test_a_drain_ends_idle_sessions_and_lets_runs_finish(tmp_path):
    with (
        Host(*TAME, "--drain-seconds", 600) as host,
        Session(host.channel) as idle,
        Session(host.channel) as busy,
    ):
        busy.send(start(1, "Wait", {"gate": tmp_path / "gate", "value": 7}))
        busy.wait_for_output(1)
        idle.read()
        host.process.send_signal(signal.SIGTERM)
        idle.read_to_end()
        assert idle.closing
        busy.read_until(lambda: busy.closing)
        busy.send(start(2, "Echo"))
        assert busy.refusal(2) == ("UNAVAILABLE", "the host is shutting down")
        with Session(host.channel) as late:
            assert refusal(late.call) == ("UNAVAILABLE", "the host is shutting down")
        (tmp_path / "gate").touch()
        busy.read_to_end()
        assert busy.result(1).values[-1] == 7
        assert host.process.wait(60) == 0


@pytest.mark.slow
def test_a_run_that_outlasts_the_drain_gets_its_final_frame():
    with Host(*TAME, "--drain-seconds", 0) as host, Session(host.channel) as session:
        session.send(start(1, "Wait"))
        session.wait_for_output(1)
        host.process.send_signal(signal.SIGTERM)
        session.read_to_end()
        assert session.result(1).code == "SHUTTING_DOWN"


@pytest.mark.slow
def test_an_aged_session_serves_its_starts_and_ends_when_idle(tmp_path):
    with Host(*TAME, "--max-connection-age", 1) as host, Session(host.channel) as session:
        session.send(start(1, "Wait", {"gate": tmp_path / "gate"}))
        session.read_until(lambda: session.closing)
        assert session.run(2, "Echo", {"value": 2}).values == [2]
        (tmp_path / "gate").touch()
        session.read_to_end()
        assert session.result(1).code == "DONE"


def test_a_session_has_its_callers_rights_until_the_token_is_revoked(tmp_path):
    token = tmp_path / "token"
    token.write_text("a" * 32)
    token.chmod(0o600)
    config = tmp_path / "blockhost.toml"
    config.write_text('[callers.one]\ntoken_file = "token"\nblocks = ["Wait"]\n')
    metadata = [("authorization", "Bearer " + "a" * 32)]
    with Host(*TAME, "--config", config) as host, Session(host.channel, metadata) as session:
        with Session(host.channel) as stranger:
            assert refusal(stranger.call)[0] == "UNAUTHENTICATED"
        session.send(start(1, "Wait", {"gate": tmp_path / "gate"}), start(2, "Echo"))
        assert session.refusal(2)[0] == "PERMISSION_DENIED"
        token.write_text("b" * 32)
        session.read_until(lambda: session.closing)
        session.send(start(3, "Wait"))
        assert session.refusal(3)[0] == "UNAUTHENTICATED"
        (tmp_path / "gate").touch()
        assert session.result(1).code == "DONE"
        with pytest.raises(grpc.RpcError) as caught:
            session.read_to_end()
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert dict(caught.value.trailing_metadata())["blockhost-accepted"] == "false"


@pytest.mark.slow
def test_each_start_has_its_own_trace_or_that_of_the_session():
    collector = Collector()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.ports['http/protobuf']}",
        "OTEL_BSP_SCHEDULE_DELAY": 20,
    }
    own, shared = (f"00-{digit * 32}-{digit * 16}-01" for digit in "12")
    try:
        with (
            Host(*TAME, env=env) as host,
            Session(host.channel, [("traceparent", shared)]) as session,
        ):
            session.run(1, "Echo", traceparent=own)
            session.run(2, "Count")
            wait_for(lambda: {"run Echo", "run Count"} <= collector.spans().keys())
    finally:
        collector.close()
    spans = collector.spans()
    assert spans["run Echo"].trace_id.hex() == "1" * 32
    assert spans["run Count"].trace_id.hex() == "2" * 32
