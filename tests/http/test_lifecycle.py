"""Tokens, TLS, limits, reloads and the drain, each on a host of its own."""

import contextlib
import json
import signal
import socket
import ssl
import subprocess

import httpx
import pytest

from tests.http.kit import EVENTS, Web, refused, serving, status_on, values
from tests.support.certificates import write_certificate
from tests.support.collector import Collector
from tests.support.host import BLOCKHOST, Host, cli, wait_for
from tests.support.probes import BLOCKS, lines, metric

pytestmark = pytest.mark.slow

CALLERS = """
[callers.narrow]
token_file = "narrow.token"
blocks = ["Echo", "Sensitive"]
approve = false

[callers.machine]
certificate = "machine.example"
blocks = ["Count"]
"""

BLOCK = """
from blockhost import Block, BlockSchemaInput, BlockSchemaOutput

class Greet(Block):
    class Input(BlockSchemaInput):
        {field}: str

    def __init__(self):
        super().__init__(id="greet", input_schema=self.Input, output_schema=BlockSchemaOutput)

    async def run(self, input_data, **_):
        yield "error", "no"
"""


def trusting(folder, authority, name=None):
    context = ssl.create_default_context(cafile=folder / f"{authority}.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if name:
        context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
    return context


def test_tokens_callers_and_renewed_certificates(tmp_path):
    def client(token=None, name="person", authority="ca"):
        return Web(host, token, "https", verify=trusting(tmp_path, authority, name))

    def is_served(**who):
        with contextlib.suppress(httpx.TransportError), client("wide", **who) as web:
            return web.get("/v1/blocks").status_code == 200

    ca, other = write_certificate(tmp_path, "ca"), write_certificate(tmp_path, "other")
    for name in "server", "person":
        write_certificate(tmp_path, name, ca)
    write_certificate(tmp_path, "machine", ca, "machine.example")
    write_certificate(tmp_path, "stranger", other)
    for name in "wide", "narrow":
        (tmp_path / f"{name}.token").write_text(name)
    (tmp_path / "callers.toml").write_text(CALLERS)
    flags = "--tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem --workers 1 "
    flags += "--token-file wide.token --config callers.toml --http-listen 127.0.0.1:0"
    with Host(BLOCKS, *flags.split(), cwd=tmp_path) as host:
        for token in None, "wrong":
            with client(token) as web:
                for response in web.run("Echo"), web.get("/openapi.json"), web.post("/v1/files"):
                    refused(response, 401, "UNAUTHENTICATED")
                    assert response.headers["WWW-Authenticate"] == "Bearer"
        with client("wide") as web:
            assert values(web.run("Echo", headers={"Host": "blocks.example"})) == [None]
            assert web.run("Echo", headers={"Origin": "https://other.example"}).status_code == 403
            ref = web.post("/v1/files", content=b"mine").json()["ref"]
        with client("narrow") as web:
            listed = [block["name"] for block in web.get("/v1/blocks").json()["blocks"]]
            assert listed == ["Echo", "Sensitive"]
            described = web.get("/openapi.json")
            assert "/v1/blocks/Echo/run" in described.json()["paths"]
            assert described.json()["security"] and "Misbehave" not in described.text
            for response in web.run("Count"), web.run("Sensitive", approved=True):
                refused(response, 403, "PERMISSION_DENIED")
            refused(web.get(f"/v1/files/{ref}"), 404, "NOT_FOUND")
        with client(name="machine") as web:
            assert values(web.run("Count")) == [[None, 0]]
            refused(web.run("Echo"), 403, "PERMISSION_DENIED")
        assert is_served() and not is_served(name=None) and not is_served(name="stranger")

        write_certificate(tmp_path, "server", other)
        wait_for(lambda: is_served(authority="other"))
        (tmp_path / "ca.pem").write_bytes((tmp_path / "other.pem").read_bytes())
        wait_for(lambda: is_served(authority="other", name="stranger"))
        assert not is_served(authority="other")


def test_a_host_without_a_token_says_how_to_allow_its_service_name():
    flags = BLOCKS / "tame.py", "--workers=1", "--http-listen=0.0.0.0:0", "--allow-unauthenticated"

    def call_by_name(host):
        url = f"http://127.0.0.1:{host.ready['http'].rpartition(':')[2]}/v1/blocks"
        return httpx.get(url, headers={"Host": "blocks:8050"}, timeout=120, trust_env=False)

    with Host(*flags) as host:
        message = refused(call_by_name(host), 403, "PERMISSION_DENIED")
        assert "--cors-origin http://blocks," in message
        wait_for(lambda: "BLOCKHOST_CORS_ORIGIN" in host.log())
    with Host(*flags, env={"BLOCKHOST_CORS_ORIGIN": "http://blocks"}) as host:
        assert call_by_name(host).status_code == 200
        assert "BLOCKHOST_CORS_ORIGIN" not in host.log()


def test_slots_request_memory_connection_age_and_the_drain(tmp_path):
    gate, journal = tmp_path / "gate", tmp_path / "journal"
    flags = "--max-runs 2 --max-request-size 1MiB --max-request-memory 2MiB --drain-seconds 600 "
    flags += "--max-connection-age 1ms --admin-listen 127.0.0.1:0"
    with serving(BLOCKS, *flags.split()) as web:
        host = web.host
        for accept in {}, EVENTS:
            wait_for(
                lambda h=accept: web.run("Echo", headers=h).headers.get("Connection") == "close"
            )
        refused(web.get("/"), 404, "NOT_FOUND")

        # The one upload that fits holds the room, until a later request needs it.
        with web.begin_run("Echo", {}, "Expect: 100-continue", length=1_000_000) as silent:
            assert b" 100 " in silent.recv(100)
            assert values(web.run("Echo", {"value": "small"})) == ["small"]
            assert values(web.run("Echo", {"value": "x" * 500_000})) == ["x" * 500_000]
            assert status_on(silent) == 503
        wait_for(lambda: metric(host, "blockhost_request_bytes") == 0)

        quick = web.begin_run("Wait", {"input": {"gate": str(gate), "journal": str(journal)}})
        with web.follow("Wait", {"journal": str(journal)}) as endless:
            wait_for(lambda: lines(journal) == ["began", "began"])
            full = web.run("Echo")
            assert "--max-runs" in refused(full, 503, "UNAVAILABLE")
            assert full.headers["Retry-After"] == "1"

            host.process.send_signal(signal.SIGTERM)
            wait_for(lambda: "shutting down" in refused(web.run("Echo"), 503, "UNAVAILABLE"))
            gate.touch()
            assert status_on(quick) == 200
            host.process.send_signal(signal.SIGTERM)
            *_, (name, error) = endless
        assert (name, error["code"]) == ("error", "SHUTTING_DOWN")
        assert host.process.wait(60) == 0


def test_dev_follows_edits_and_finds_a_free_port(tmp_path):
    (file := tmp_path / "greet.py").write_text(BLOCK.format(field="name"))
    command = [
        *BLOCKHOST,
        "dev",
        tmp_path,
        "--listen=127.0.0.1:0",
        "--workers=1",
        "--exit-with-stdin",
    ]
    pipe = subprocess.PIPE
    with socket.socket() as usual:
        with contextlib.suppress(OSError):  # Something else may have taken it.
            usual.bind(("127.0.0.1", 8050))
            usual.listen()
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
            process.ready = ready = json.loads(process.stdout.readline())
            assert ready["ui"] == f"http://{ready['http']}/"
            assert ready["http"] != f"127.0.0.1:{usual.getsockname()[1]}"
            with Web(process) as web:

                def inputs():
                    schemas = web.get("/openapi.json").json()["components"]["schemas"]
                    return schemas.get("GreetInput", {}).get("required")

                assert inputs() == ["name"]
                known = {"If-None-Match": web.get("/v1/blocks").headers["ETag"]}
                file.write_text(BLOCK.format(field="surname"))
                wait_for(lambda: inputs() == ["surname"])
                assert web.get("/v1/blocks", headers=known).status_code == 200
                file.write_text("\ndef broken(")
                (failure,) = wait_for(lambda: web.get("/v1/blocks").json()["load_failures"])
                assert failure["path"].endswith("greet.py") and failure["line"] == 2
            assert ready["ui"] in process.communicate()[1]


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = cli("serve", BLOCKS, "--listen=127.0.0.1:0", "--http-listen", address)
    assert done.returncode == 2 and "choose another --http-listen" in done.stderr


def test_a_run_joins_its_callers_trace():
    with contextlib.closing(Collector()) as collector:
        endpoint = f"http://127.0.0.1:{collector.ports['http/protobuf']}"
        with serving(BLOCKS, env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}) as web:
            assert values(web.run("Echo", headers={"Traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}))
        assert collector.spans()["run Echo"].trace_id.hex() == "ab" * 16
