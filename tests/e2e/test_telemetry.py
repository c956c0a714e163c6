"""Probes, metrics, logs and traces."""

import os
import pty
import re
import select
import socket
from pathlib import Path

import psutil
import pytest

from tests.support.collector import Collector
from tests.support.host import Host, cli, wait_for
from tests.support.probes import BLOCKS, Running, get, metric, refusal
from tests.vault.kit import Vault

ADMIN = ("--admin-listen", "127.0.0.1:0")
PAGE = Path(__file__).parents[2] / "docs/telemetry.md"


def test_the_admin_port_serves_three_pages_and_follows_a_drain(gate):
    with Host(BLOCKS, *ADMIN) as host:
        name, port = host.ready["admin"].split(":")
        with socket.create_connection((name, port)) as nonsense:
            nonsense.sendall(b"\x16\x03\x01\r\n\r\n")
        statuses = [get(host, path)[0] for path in ("/healthz", "/readyz?x=1", "/metrics", "/")]
        assert statuses == [200, 200, 200, 404]
        running = Running(host, "Wait", {"gate": gate})
        host.process.terminate()
        wait_for(lambda: get(host, "/readyz") == (503, "draining\n"))
        assert get(host, "/healthz")[0] == 200
        gate.touch()
        assert running.finish().code == "DONE"


@pytest.mark.parametrize("wildcard", ["0.0.0.0:0", "[::]:0"])
def test_the_admin_port_listens_on_ipv4_and_ipv6_as_grpc_does(wildcard):
    with Host("--admin-listen", wildcard) as host:
        port = host.ready["admin"].rpartition(":")[2]
        addresses = [each.address for nic in psutil.net_if_addrs().values() for each in nic]
        for loopback in ["127.0.0.1", "[::1]"] if "::1" in addresses else ["127.0.0.1"]:
            host.ready["admin"] = f"{loopback}:{port}"
            assert get(host, "/readyz") == (200, "ok\n")


def test_a_taken_admin_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = cli("serve", "--listen", "127.0.0.1:0", "--admin-listen", address)
    assert result.returncode == 2
    assert f"cannot listen on {address}: Address already in use\n" in result.stderr


def test_metrics_count_what_happened_and_match_the_page(tmp_path):
    vault = Vault(tmp_path)
    (tmp_path / "broken.py").write_text("import no_such_package\n")
    with Host(BLOCKS, tmp_path / "broken.py", *ADMIN, *vault.flags, "--workers", 2) as host:
        for data in ({}, {}, {"count": "banana"}):
            host.run("Echo", data)
        host.run("Misbehave", {"value": "exit"})
        refusal(host.start("a name of the caller's choosing"))
        running = Running(host, "Wait")
        vault.set("new", "a-new-secret")
        assert metric(host, "blockhost_runs_total", block="Echo", outcome="DONE") == 2
        assert metric(host, "blockhost_runs_total", block="Echo", outcome="INVALID_INPUT") == 1
        assert metric(host, "blockhost_run_duration_seconds_count", block="Echo") == 3
        assert metric(host, "blockhost_runs_in_flight") == 1
        assert metric(host, "blockhost_refusals_total", status="NOT_FOUND") == 1
        assert metric(host, "blockhost_worker_restarts_total", cause="crashed") == 1
        assert metric(host, "blockhost_workers") >= 2
        assert metric(host, "blockhost_load_failures") == 1
        assert metric(host, "blockhost_blocks_alone") == 3
        wait_for(lambda: metric(host, "blockhost_vault_reloads_total", outcome="ok") == 1)
        running.call.cancel()
        wait_for(lambda: metric(host, "blockhost_runs_total", block="Wait", outcome="CANCELLED"))
        text = get(host, "/metrics")[1]
    assert "choosing" not in text
    documented = set(re.findall(r"^\| `(blockhost_\w+)`", PAGE.read_text(), re.MULTILINE))
    assert set(re.findall(r"# TYPE (blockhost_\w+)", text)) == documented


def test_logs_are_readable_on_a_terminal_and_cannot_drive_it():
    ours, theirs = pty.openpty()
    with Host(BLOCKS, stderr=theirs) as host:
        result = host.run("Talk", {"value": "\x1b[2J"})
        seen = b""
        while b"run ended" not in seen:
            assert select.select([ours], [], [], 30)[0]
            seen += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert f"printed \\x1b[2J block=Talk run_id={result.run_id}".encode() in seen


@pytest.fixture
def collector():
    receiver = Collector()
    yield receiver
    receiver.close()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_callers_trace_goes_through_the_run_into_the_block(collector, tmp_path, protocol):
    vault = Vault(tmp_path)
    vault.set("key", "canary-canary")
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.ports[protocol]}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_SERVICE_NAME": "orders",
    }
    trace_id, caller = "ab" * 16, "cd" * 8
    with Host(BLOCKS, *vault.flags, env=variables) as host:
        parent = [("traceparent", f"00-{trace_id}-{caller}-01")]
        result = host.run("Traced", credentials={"credentials": "key"}, metadata=parent)
        host.run("Echo", metadata=[("traceparent", f"00-{trace_id}-{caller}-00")])
        host.run("Misbehave", {"value": "exit"})
    assert result.values == [False], "a worker needs no protobuf for this"
    spans = collector.spans()
    assert set(spans) == {"run Traced", "fetch", "run Misbehave"}
    run, fetch = spans["run Traced"], spans["fetch"]
    assert (run.trace_id.hex(), run.parent_span_id.hex()) == (trace_id, caller)
    assert (fetch.trace_id, fetch.parent_span_id) == (run.trace_id, run.span_id)
    assert run.status.message == "RuntimeError: refused [REDACTED]"
    assert "status 3" in spans["run Misbehave"].status.message
    assert fetch.attributes[0].value.string_value == "/?key=[REDACTED]"
    assert [event.name for event in fetch.events] == ["exception"]
    sent = str(collector.requests)
    assert result.run_id in sent
    assert "orders" in sent
    assert "canary" not in sent
    assert trace_id in host.log()


EMPTY = ("EXPORTER_OTLP_PROTOCOL", "EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_TIMEOUT")


@pytest.mark.parametrize(
    ("protocol", "settings", "warned"),
    [
        ("http/protobuf", dict.fromkeys([*EMPTY, "PROPAGATORS", "TRACES_SAMPLER"], ""), []),
        (
            "http/protobuf",
            {
                "PROPAGATORS": "tracecontext,baggage,b3",
                "TRACES_SAMPLER": "jaeger_remote",
                "TRACES_EXPORTER": "zipkin, otlp",
                "EXPORTER_OTLP_PROTOCOL": "http/json",
            },
            ["b3", "jaeger_remote", "zipkin", "http/json"],
        ),
        (
            "grpc",
            {
                "EXPORTER_OTLP_PROTOCOL": " GRPC",
                "EXPORTER_OTLP_COMPRESSION": "zstd",
                "EXPORTER_OTLP_TIMEOUT": "10s",
                "SPAN_ATTRIBUTE_COUNT_LIMIT": "many",
                "BSP_SCHEDULE_DELAY": "-1",
                "BSP_MAX_EXPORT_BATCH_SIZE": "4000",
                "BSP_MAX_QUEUE_SIZE": "8000",
            },
            ["_COMPRESSION", "_TIMEOUT", "_COUNT_LIMIT", "_SCHEDULE_DELAY"],
        ),
    ],
    ids=["empty", "unknown", "malformed"],
)
def test_a_platforms_variables_cost_at_most_a_warning(collector, protocol, settings, warned):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.ports[protocol]}",
        "OTEL_SERVICE_NAME": "orders",
        **{f"OTEL_{name}": value for name, value in settings.items()},
    }
    with Host(BLOCKS, "--pass-env", "OTEL_*", env=variables) as host:
        parent = [("traceparent", f"00-{'ab' * 16}-{'cd' * 8}-01")]
        assert host.run("Echo", metadata=parent).code == "DONE"
    assert collector.spans()["run Echo"].trace_id.hex() == "ab" * 16
    assert "orders" in str(collector.requests)
    warnings = {line["message"] for line in host.log_lines() if line["level"] != "info"}
    assert [text for text in warned if text not in str(warnings)] == []
    assert len(warnings) == len(warned), warnings


def test_traces_are_not_sent_without_the_protection_that_was_asked_for(collector):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"https://127.0.0.1:{collector.ports['grpc']}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_CERTIFICATE": Path(__file__).parent,
    }
    with Host(BLOCKS, env=variables) as host:
        assert host.run("Echo").code == "DONE"
    assert "no traces will be sent" in host.log()


def test_what_is_off_is_not_even_imported():
    with Host(env={"PYTHONPROFILEIMPORTTIME": 1}) as host:
        host.run("TextStatisticsBlock", {"text": ""})
        connections = psutil.Process(host.pid).net_connections()
        assert sum(c.status == psutil.CONN_LISTEN for c in connections) == 1
    imported = set(re.findall(r"\|\s+(\w+)$", host.log(), re.MULTILINE))
    assert "grpc" in imported
    assert not imported & {"opentelemetry", "prometheus_client", "cryptography", "rich", "pydantic"}
    assert "blockhost.server.grpc" in host.log() and "blockhost.server.http." not in host.log()
