import socket
import threading

import pytest

from blockhost import (
    APIKeyCredentials,
    BlockExecutionError,
    BlockInputError,
    HostScopedCredentials,
    OAuth2Credentials,
    UserPasswordCredentials,
)
from blockhost.testing import RunError, run_block
from blocks.http_request import HttpRequestBlock
from tests.blocks.running import on, outputs
from tests.sdk.web import hang_up, names, reply, serve, streamed

__all__ = ["names", "serve"]

SECRET = "canary-0123456789"
KEY = APIKeyCredentials(provider="any", api_key=SECRET)
JSON = "application/json"


def scoped(site):
    host = f"127.0.0.1:{site.port}"
    return HostScopedCredentials(provider="http", host=host, headers={"X-Token": SECRET})


async def request(url, credentials=None, **inputs):
    return await outputs(HttpRequestBlock(), credentials, url=url, **inputs)


@pytest.mark.parametrize(
    ("inputs", "content_type", "body"),
    [
        ({"json_body": [2**53 + 1, 1.0]}, JSON, b"[9007199254740993, 1.0]"),
        ({"json_body": False}, JSON, b"false"),
        ({"form": {"a": "1&b=2"}}, "application/x-www-form-urlencoded", b"a=1%26b%3D2"),
        ({"body": "é", "headers": {"content-type": "text/xml"}}, "text/xml", "é".encode()),
    ],
)
async def test_what_is_sent(serve, inputs, content_type, body):
    site = serve()
    await request(f"{site.url}/?a=1", method="POST", query={"b": ["x&y", 2]}, **inputs)
    (seen,) = site.seen
    assert (seen.method, seen.target) == ("POST", "/?a=1&b=x%26y&b=2")
    assert (seen.headers["content-type"], seen.body) == (content_type, body)


@pytest.mark.parametrize(
    ("content_type", "content", "last"),
    [
        ("application/problem+json", b"[9007199254740993, 1.0]", ("body", [2**53 + 1, 1.0])),
        (JSON, b"[NaN]", ("body", "[NaN]")),
        (JSON, b'"\\ud800"', ("body", '"\\ud800"')),
        (JSON, b"", ("body", "")),
        ("text/plain", b"123", ("body", "123")),
        ("text/html; charset=cp1252", b"\x80", ("body", "€")),
        ("image/png", b"\x89PNG", ("data", b"\x89PNG")),
    ],
)
async def test_what_comes_back(serve, content_type, content, last):
    pairs = await request(serve(reply(body=content, Content_Type=content_type)).url)
    assert pairs[0] == ("status", 200)
    assert on("headers", pairs)[0]["content-type"] == content_type
    assert repr(pairs[-1]) == repr(last)


@pytest.mark.parametrize(
    ("make", "inputs", "header", "value"),
    [
        (lambda _: KEY, {}, "authorization", f"Bearer {SECRET}"),
        (lambda _: KEY, {"api_key_header": "X-Api-Key"}, "x-api-key", SECRET),
        (
            lambda _: OAuth2Credentials(provider="any", access_token=SECRET, scopes=[]),
            {"headers": {"authorization": "the caller's"}},
            "authorization",
            f"Bearer {SECRET}",
        ),
        (
            lambda _: UserPasswordCredentials(provider="any", username="u", password="p"),
            {},
            "authorization",
            "Basic dTpw",
        ),
        (scoped, {}, "x-token", SECRET),
    ],
)
async def test_a_credential_is_sent_and_follows_no_redirect(serve, make, inputs, header, value):
    away = serve()
    home = serve(reply(302, Location=away.url))
    await request(home.url, make(home), **inputs)
    assert home.seen[0].headers[header] == value
    assert header not in away.seen[0].headers


async def test_a_host_scoped_credential_goes_nowhere_else(serve):
    own, other = serve(), serve()
    for url, inputs, cause in (
        (other.url, {}, "was not sent"),
        (f"{own.url}@127.0.0.1:{other.port}/", {}, "was not sent"),
        (own.url, {"headers": {"HOST": "tenant.test"}}, "Host header"),
        (other.url, {"api_key_header": "X-Key"}, "type api_key"),
    ):
        with pytest.raises(BlockExecutionError, match=cause):
            await request(url, scoped(own), **inputs)
    assert own.seen == other.seen == []


async def test_an_error_status_fails_unless_told_otherwise(serve):
    site = serve(reply(404, b"no such item"))
    with pytest.raises(BlockExecutionError, match="HTTP 404: no such item"):
        await request(site.url)
    assert on("status", await request(site.url, fail_on_error=False)) == [404]


async def test_network_failures_are_explained(serve):
    with pytest.raises(BlockExecutionError, match="timed out"):
        await request(serve(streamed(threading.Event())).url, timeout_seconds=0.05)
    with socket.socket() as deaf, pytest.raises(BlockExecutionError, match="request"):
        deaf.bind(("127.0.0.1", 0))
        await request(f"127.0.0.1:{deaf.getsockname()[1]}", timeout_seconds=2)


async def test_two_bodies_are_refused(serve):
    with pytest.raises(BlockInputError, match="only one of"):
        await request(serve().url, body="", form={})


@pytest.mark.parametrize(
    ("answer", "retryable", "wait"),
    [(reply(429, Retry_After="90"), True, 90), (hang_up, True, None), (reply(404), False, None)],
)
async def test_a_failure_says_whether_to_try_again(serve, answer, retryable, wait):
    with pytest.raises(RunError) as raised:
        await run_block(HttpRequestBlock(), {"url": serve(answer).url})
    error = raised.value
    assert (error.code, error.retryable, error.retry_after) == ("BLOCK_FAILED", retryable, wait)
