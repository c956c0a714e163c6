"""Requests and responses, against real servers on loopback."""

import email
import gzip
import io
import json
import pickle
import socket
import ssl
import threading
import tracemalloc

import aiohttp
import pytest

from blockhost.sdk.http import client as http
from blockhost.sdk.http.address_guard import AddressRefused
from blockhost.sdk.http.client import HTTPClientError, HTTPServerError, Requests, ResponseTooLarge
from tests.sdk.web import names, reply, self_signed, serve, streamed

__all__ = ["names", "serve"]


async def test_a_response_is_read_whole(serve):
    site = serve(reply(201, b'{"id": 9007199254740993, "x": 1.0}', X_Trace="t"))
    response = await Requests().post(f"{site.url}/a/?next=/b/", json={"n": 1}, params={"p": "&"})
    assert (response.status, response.reason, response.ok) == (201, "Created", True)
    assert response.headers["x-TRACE"] == "t"
    assert repr(response.json()) == "{'id': 9007199254740993, 'x': 1.0}"
    assert response.url == f"{site.url}/a/?next=/b/&p=%26"
    assert response.json(target_type=dict[str, float])
    with pytest.raises(TypeError, match="is a dict"):
        response.json(target_type=list)
    assert response.request_info.method == "POST"
    (seen,) = site.seen
    assert (seen.target, json.loads(seen.body)) == ("/a/?next=/b/&p=%26", {"n": 1})
    assert seen.headers["content-type"] == "application/json"
    assert "content-disposition" not in seen.headers
    assert seen.headers["host"] == f"127.0.0.1:{site.port}"
    assert seen.headers["user-agent"] == http.DEFAULT_USER_AGENT


@pytest.mark.parametrize("method", ["get", "post", "put", "patch", "delete", "head", "options"])
async def test_shorthands(serve, method):
    site = serve()
    await getattr(Requests(), method)(f"http://user:pw@127.0.0.1:{site.port}")
    assert site.seen[0].method == method.upper()
    assert "authorization" not in site.seen[0].headers


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/plain", b"\xef\xbb\xbfcaf\xc3\xa9\xff", "café\ufffd"),
        ("text/plain; charset=nonsense", b"caf\xc3\xa9", "café"),
    ],
)
async def test_text(serve, content_type, body, text):
    response = await Requests().get(serve(reply(body=body, Content_Type=content_type)).url)
    assert (response.text(), response.content) == (text, body)
    assert response.json(fallback=None) is None
    with pytest.raises(json.JSONDecodeError):
        response.json()


async def test_headers_are_layered_whatever_their_case(serve):
    site = serve()
    headers = {"x-key": "call", "user-agent": "mine", "X-Count": 3, "Content-Length": "1"}
    await Requests(extra_headers={"X-Key": "extra"}).put(
        site.url, headers=headers, auth=("ü", "p"), data="text"
    )
    sent = site.seen[0].headers
    assert (sent["x-key"], sent["user-agent"], sent["x-count"]) == ("extra", "mine", "3")
    assert (sent["authorization"], site.seen[0].body) == ("Basic w7w6cA==", b"text")


async def test_a_header_cannot_start_another(serve):
    site = serve()
    with pytest.raises(ValueError, match="X-Key has a line break"):
        await Requests().get(site.url, headers={"X-Key": "a\r\nX-Other: b"})
    assert not site.seen


async def pieces():
    yield b"a="
    yield b"1"


@pytest.mark.parametrize(
    "make",
    [lambda: {"a": 1}, lambda: io.BytesIO(b"a=1"), lambda: aiohttp.FormData({"a": "1"}), pieces],
)
async def test_any_kind_of_body_can_be_sent_twice(serve, make):
    site = serve(reply(307, Location="/again"), reply())
    await Requests().post(site.url, data=make())
    assert [seen.body for seen in site.seen] == [b"a=1", b"a=1"]


async def test_files_and_fields(serve):
    site = serve()
    files = [("upload", ("my report.pdf", io.BytesIO(b"%PDF"), "application/pdf"))]
    await Requests().post(site.url, files=files, data={"pages": 2})
    (seen,) = site.seen
    head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
    field, upload = email.message_from_bytes(head + seen.body).get_payload()
    assert (field.get_param("name", header="content-disposition"), field.get_payload()) == (
        "pages",
        "2",
    )
    assert (upload.get_filename(), upload.get_payload()) == ("my report.pdf", "%PDF")
    assert upload.get_content_type() == "application/pdf"
    for other in ({"data": "text"}, {"json": {}}):
        with pytest.raises(ValueError, match="files"):
            await Requests().post(site.url, files=files, **other)


@pytest.mark.parametrize(("status", "kind"), [(404, HTTPClientError), (501, HTTPServerError)])
async def test_error_statuses(serve, status, kind):
    site = serve(reply(status, b"the details"))
    with pytest.raises(kind, match=f"HTTP {status} Not .*: the details") as raised:
        await Requests().get(site.url)
    assert not isinstance(raised.value, ValueError)
    assert pickle.loads(pickle.dumps(raised.value)).status_code == status
    response = await Requests(raise_for_status=False).get(site.url)
    assert (response.status, response.ok) == (status, False)


@pytest.mark.parametrize("answer", [reply(body=b"x" * 1001), streamed(b"x" * 1000, b"x")])
async def test_the_body_is_bounded(serve, answer):
    site = serve(answer)
    with pytest.raises(ResponseTooLarge, match="1,000 bytes"):
        await Requests(max_response_size=1000).get(site.url)
    assert len((await Requests(max_response_size=1001).get(site.url)).content) == 1001


async def test_head_may_describe_a_larger_body(serve):
    response = await Requests(max_response_size=1).head(serve().url)
    assert response.headers["content-length"] == "2"


async def test_a_compressed_body_is_not_inflated_past_the_limit(serve):
    site = serve(reply(body=gzip.compress(bytes(32 << 20)), Content_Encoding="gzip"), reply())
    tracemalloc.start()
    try:
        with pytest.raises(ResponseTooLarge):
            await Requests(max_response_size=1 << 20).get(site.url)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


async def test_events_arrive_before_the_response_ends(serve):
    heard = threading.Event()
    first = b"\xef\xbb\xbfdata: one\r\n\r\n: ping\n\nevent: x\ndata:caf\xc3"
    third = threading.Event()
    site = serve(streamed(first, heard, b"\xa9\n\ndata: a\r", third, b"\ndata: b\r\rdata: last"))
    events = []
    async with Requests().stream("GET", site.url) as response:
        async for event in response.events():
            events.append(event)
            (third if heard.is_set() else heard).set()
    assert events == ["one", "café", "a\nb", "last"]


async def test_a_timeout_names_the_host_and_not_the_query(serve):
    site = serve(streamed(threading.Event()))
    with pytest.raises(TimeoutError) as raised:
        await Requests().get(f"{site.url}/?key=hunter2", timeout=0.05)
    assert str(raised.value) == f"The request to 127.0.0.1:{site.port} timed out"


async def test_connection_errors_are_aiohttps(names):
    assert http.ClientResponseError is aiohttp.ClientResponseError
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(aiohttp.ClientConnectionError):
            await Requests().get(f"127.0.0.1:{deaf.getsockname()[1]}", timeout=2)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]"]
)
async def test_loopback_is_refused_however_it_is_spelt(serve, monkeypatch, host):
    site = serve()
    monkeypatch.delenv("BLOCKHOST_ALLOW_HOST")
    with pytest.raises(AddressRefused, match="--allow-host"):
        await Requests().get(f"http://{host}:{site.port}/")
    assert not site.seen


async def test_a_trusted_origin_skips_the_guard_on_its_port_only(serve, monkeypatch):
    site, other = serve(), serve()
    monkeypatch.delenv("BLOCKHOST_ALLOW_HOST")
    # A trusted name goes to the system's resolver, which would also offer ::1.
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
    requests = Requests(trusted_origins=[f"localhost:{site.port}"])
    assert (await requests.get(f"http://localhost:{site.port}")).ok
    with pytest.raises(AddressRefused):
        await requests.get(f"http://localhost:{other.port}")


async def test_the_guard_alone(names):
    url, trusted, addresses = await http.validate_url_host("localhost:81/a")
    assert (url.geturl(), trusted, addresses) == ("http://localhost:81/a", False, ["127.0.0.1"])
    assert isinstance(url, http.URL)
    assert (await http.validate_url_host("localhost:81", ["localhost:81"]))[1:] == (True, [])
    assert await http.resolve_and_check_blocked("LOCALHOST") == ["127.0.0.1"]


async def test_the_real_resolver_is_guarded_too(monkeypatch):
    monkeypatch.delenv("BLOCKHOST_ALLOW_HOST", raising=False)
    with pytest.raises(AddressRefused):
        await http.resolve_and_check_blocked("localhost")


async def test_the_checked_address_is_used_and_tls_verifies_the_name(serve, names, tmp_path):
    context, certificate = self_signed(tmp_path, "api.test")
    site = serve(tls=context)
    # Only the guard knows these names, so a second look-up would fail.
    names["api.test"] = names["other.test"] = ["127.0.0.1"]
    trust = ssl.create_default_context(cafile=certificate)
    await Requests().get(f"https://api.test:{site.port}/", ssl=trust)
    assert site.seen[0].headers["host"] == f"api.test:{site.port}"
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        await Requests().get(f"https://other.test:{site.port}/", ssl=trust)


async def test_a_rewritten_url_is_guarded_before_and_after(serve, monkeypatch):
    allowed, private = serve(), serve()
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", f"127.0.0.1:{allowed.port}")

    def to(site):
        netloc = f"127.0.0.1:{site.port}"
        return Requests(extra_url_validator=lambda url: url._replace(netloc=netloc, path="/new"))

    await to(allowed).get(allowed.url)
    for requests, url in ((to(private), allowed.url), (to(allowed), private.url)):
        with pytest.raises(AddressRefused):
            await requests.get(url)
    assert ([seen.target for seen in allowed.seen], private.seen) == (["/new"], [])


async def test_proxy_variables_apply_only_to_hosts_allowed_by_name(serve, names, monkeypatch):
    site, proxy = serve(reply(body=b"direct")), serve(reply(body=b"proxied"))
    names["api.test"] = ["127.0.0.1"]
    url = f"http://api.test:{site.port}/"
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert (await Requests().get(url)).text() == "direct"
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", "*.test")
    assert (await Requests().get(url)).text() == "proxied"
    monkeypatch.setenv("NO_PROXY", "api.test")
    assert (await Requests().get(url)).text() == "direct"


async def test_a_refusal_does_not_quote_the_proxys_password(serve, monkeypatch):
    site, proxy = serve(), serve(reply(407))
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:hunter2@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", "api.test")
    with pytest.raises(aiohttp.ClientHttpProxyError, match="407") as raised:
        await Requests().get(f"https://api.test:{site.port}/")
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic dXNlcjpodW50ZXIy"
    assert "hunter2" not in str(raised.value)


async def test_a_blocks_own_proxy_must_pass_the_guard(serve, monkeypatch):
    site, proxy = serve(), serve(reply(body=b"proxied"))
    assert (await Requests().get(site.url, proxy=proxy.url)).text() == "proxied"
    for only in (site, proxy):
        monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", f"127.0.0.1:{only.port}")
        with pytest.raises(AddressRefused):
            await Requests().get(site.url, proxy=proxy.url)


async def test_a_long_response_header(serve):
    response = await Requests().get(serve(reply(X_Policy="a" * 60_000)).url)
    assert len(response.headers["x-policy"]) == 60_000


async def test_dot_segments_are_resolved_before_the_validator_and_the_server_see_them(serve):
    site, validated = serve(), []
    paths = {
        "/a/b/../c/./d?x=../y": "/a/c/d?x=../y",
        "/../../a//b/..": "/a//",
        "/a/../b;v=1": "/b;v=1",
        "/a/%2E%2E/..b/..;c": "/a/%2E%2E/..b/..;c",
    }
    requests = Requests(extra_url_validator=lambda url: validated.append(url.path) or url)
    for path in paths:
        await requests.get(site.url + path)
    assert [seen.target for seen in site.seen] == list(paths.values())
    assert validated[0] == "/a/c/d"
