"""`blockhost mcp --listen`, in front of a running host that has a token of its own."""

import asyncio
import contextlib
import shutil
import socket
import ssl

import httpx
import pytest

from tests.mcp.adapter import BLOCKS, HELLO, Adapter
from tests.support.certificates import write_certificate
from tests.support.host import Host, until, wait_for

pytestmark = pytest.mark.slow

ALLOWED = "https://app.example.com"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    (folder / "host").write_text("host-token\n")
    (folder / "tokens").write_bytes(b"\xef\xbb\xbfone-token\r\nanother-token\r\n")
    return folder


@pytest.fixture(scope="module")
def flags(folder):
    with Host(BLOCKS, "--token-file", folder / "host", "--workers", 1) as host:
        yield ["--connect", host.address, "--token-file", folder / "host", "--listen=127.0.0.1:0"]


@pytest.fixture(scope="module")
def url(flags):
    with Adapter(*flags, "--cors-origin", ALLOWED) as adapter:
        yield adapter.url()


def greet(url, method="POST", verify=True, **headers):
    headers = {"accept": "application/json, text/event-stream", **headers}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    options = {"timeout": 120, "trust_env": False, "verify": verify}
    return httpx.request(method, url, json=body, headers=headers, **options)


def test_other_origins_and_names_are_refused(url):
    assert greet(url).status_code == 200
    assert greet(url, origin=url.removesuffix("/mcp")).status_code == 200
    assert greet(url, origin="https://other.example.com").status_code == 403
    assert greet(url, origin="null").status_code == 403
    rebound = greet(url, host="other.example.com", origin="http://other.example.com")
    assert rebound.status_code == 403 and "--listen-token-file" in rebound.text
    assert greet(url, **{"content-type": "text/plain"}).status_code in (400, 415)


def test_an_allowed_origin_can_read_the_answer_and_its_session(url):
    answer = greet(url, origin=ALLOWED)
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, ALLOWED)
    assert answer.headers["access-control-expose-headers"] == "Mcp-Session-Id"


def test_another_path_says_where_to_go(url):
    answer = greet(url.removesuffix("mcp"))
    assert answer.status_code == 404 and "/mcp" in answer.text


def test_a_token_is_checked_and_can_be_replaced(flags, folder):
    tokens = folder / "tokens"
    with Adapter(*flags, "--listen-token-file", tokens, "--cors-origin", ALLOWED) as adapter:
        url = adapter.url()
        assert "broken.py, line 4: RuntimeError: this file cannot be loaded" in adapter.log()

        def status(token, **headers):
            return greet(url, authorization=f"Bearer {token}", **headers).status_code

        assert greet(url).status_code == greet(url, "GET").status_code == 401
        assert status("host-token") == 401
        assert status("one-token") == status("another-token", host="mcp.example.com") == 200
        assert status("one-token", origin="https://other.example.com") == 403
        asking = {"origin": ALLOWED, "access-control-request-method": "POST"}
        assert greet(url, "OPTIONS", **asking).status_code == 200
        tokens.write_text("a-new-token\n")
        wait_for(lambda: status("a-new-token") == 200)
        assert status("one-token") == 401


def test_it_serves_tls_and_follows_a_renewed_certificate(flags, tmp_path):
    for name in ("old", "new"):
        write_certificate(tmp_path, name, write_certificate(tmp_path, f"{name}-ca"))
    old, new = (ssl.create_default_context(cafile=tmp_path / f"{n}-ca.pem") for n in ("old", "new"))
    tls = ("--listen-tls-cert", "old.pem", "--listen-tls-key", "old.key")
    with Adapter(*flags, *tls, cwd=tmp_path) as adapter:
        url = adapter.url()
        assert url.startswith("https://") and greet(url, verify=old).status_code == 200
        with pytest.raises(httpx.TransportError):
            greet(url.replace("https:", "http:"))
        shutil.copy(tmp_path / "new.pem", tmp_path / "old.pem")
        assert greet(url, verify=old).status_code == 200
        assert "is not the key of" in adapter.log()
        shutil.copy(tmp_path / "new.key", tmp_path / "old.key")
        assert greet(url, verify=new).status_code == 200


async def test_connections_send_small_writes_at_once():
    from mcp.server import Server

    from blockhost.mcp.http import Port, serve

    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(serve(Server("test"), Port([listener], "", (), None, None)))
        await until(lambda: listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
        asyncio.get_running_loop().remove_reader(listener)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_python_client_gets_results_logs_and_progress_and_can_cancel(url, mode, tmp_path):
    from mcp import Client

    logs, steps = [], []

    async def on_log(params):
        logs.append(params.data)

    async def on_progress(progress, *_):
        steps.append(progress)

    async with Client(url, mode=mode, logging_callback=on_log, log_level="info") as client:
        result = await client.call_tool("Echo", {"value": [2**70]})
        assert result.structured_content["value"] == [2**70]
        arguments = {"value": f"{tmp_path}/ended"}
        call = asyncio.create_task(
            client.call_tool("Waits", arguments, progress_callback=on_progress)
        )
        await until(lambda: steps and "waiting" in logs)
        call.cancel()
        await until((tmp_path / "ended").exists)
