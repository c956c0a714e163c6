"""When a request is sent again, and with what: redirects and retries."""

import time
from email.utils import formatdate

import aiohttp
import pytest

from blockhost.model.urls import parse_url
from blockhost.sdk.http.address_guard import AddressRefused
from blockhost.sdk.http.client import HTTPServerError, Requests
from blockhost.sdk.http.request import Request, RetryPolicy
from tests.sdk.web import hang_up, names, reply, serve

__all__ = ["names", "serve"]

SECRET = "canary-0123456789"


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ],
)
async def test_the_method_and_body_after_a_redirect(serve, status, method, then):
    site = serve(reply(status, Location="../b/?sig=a%2Fb%3D"), reply())
    response = await Requests().request(
        method, f"{site.url}/a/1", json=1, params={"p": "1"}, headers={"X-Key": SECRET}
    )
    second = site.seen[1]
    assert (second.method, second.body) == (then, b"" if then == "GET" else b"1")
    assert ("content-type" in second.headers) == (then != "GET")
    assert second.headers["x-key"] == SECRET
    assert response.url == site.url + second.target == f"{site.url}/b/?sig=a%2Fb%3D"


async def test_no_credential_reaches_another_origin_or_comes_back_from_it(serve):
    home = serve()
    away = serve(reply(302, Location=home.url))
    home.replies.insert(0, reply(302, Location=away.url, Set_Cookie=f"session={SECRET}"))
    await Requests(extra_headers={"X-Extra": SECRET}).get(
        home.url,
        headers={"x-anything": SECRET, "proxy-authorization": SECRET, "Accept": "text/csv"},
        auth=("user", SECRET),
        cookies={"id": SECRET},
        params={"key": SECRET},
    )
    assert {"x-extra", "x-anything", "authorization", "cookie"} <= home.seen[0].headers.keys()
    for seen in (away.seen[0], home.seen[1]):
        assert seen.headers.keys() == {"host", "accept", "accept-encoding", "user-agent"}
        assert (seen.target, seen.headers["accept"]) == ("/", "text/csv")


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"apiKey": SECRET}},
        {"data": {"client_secret": SECRET}},
        {"data": {"password": SECRET}, "files": {"f": ("f.txt", b"")}},
    ],
)
async def test_a_body_with_a_credential_stays_with_its_origin(serve, body):
    away = serve()
    home = serve(reply(307, Location=away.url))
    with pytest.raises(ValueError, match="seems to hold a credential"):
        await Requests().post(home.url, **body)
    assert not away.seen
    await Requests().post(home.url, json={"max_tokens": 5})
    assert away.seen[0].body == b'{"max_tokens": 5}'


async def test_each_redirect_is_guarded(serve, monkeypatch):
    private = serve()
    site = serve(reply(302, Location=private.url), reply(302, Location="file:///notes.txt"))
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", f"127.0.0.1:{site.port}")
    with pytest.raises(AddressRefused):
        await Requests().get(site.url)
    with pytest.raises(ValueError, match="scheme"):
        await Requests().get(site.url)
    assert not private.seen


async def test_redirects_are_bounded_and_optional(serve):
    site = serve(reply(302, Location="/"))
    with pytest.raises(ValueError, match="Too many redirects"):
        await Requests().get(site.url, max_redirects=2)
    assert len(site.seen) == 3
    assert (await Requests().get(site.url, allow_redirects=False)).status == 302


async def test_the_defaults_retry_before_they_raise(serve):
    site = serve(reply(503, Retry_After="0"), reply(429, Retry_After="0"), reply(body=b"done"))
    assert (await Requests().get(site.url)).text() == "done"


@pytest.mark.parametrize(
    ("method", "status", "settings", "headers", "attempts"),
    [
        ("GET", 500, {}, {}, 3),
        ("GET", 404, {}, {}, 1),
        ("PUT", 504, {"retry_max_attempts": 5}, {}, 5),
        ("GET", 502, {"retry_max_attempts": 1}, {}, 1),
        ("POST", 502, {}, {}, 1),
        ("PATCH", 503, {}, {}, 1),
        ("POST", 429, {}, {}, 3),
        ("POST", 408, {}, {}, 3),
        ("POST", 502, {}, {"Idempotency-Key": "k"}, 3),
        ("POST", 502, {"retry_max_attempts": 2}, {}, 2),
    ],
)
async def test_how_often_a_request_is_sent(serve, method, status, settings, headers, attempts):
    site = serve(reply(status))
    requests = Requests(raise_for_status=False, retry_max_wait=0.001, **settings)
    assert (await requests.request(method, site.url, headers=headers)).status == status
    assert len(site.seen) == attempts


async def test_a_server_that_asks_for_too_long_a_wait_is_left_alone(serve):
    site = serve(reply(503, Retry_After="3600"))
    with pytest.raises(HTTPServerError):
        await Requests().get(site.url)
    assert len(site.seen) == 1


def test_the_wait_between_attempts():
    request = Request("GET", parse_url("example.com"), [], None, {})

    def wait(attempt, retry_after=""):
        return RetryPolicy(10_000, 60).wait(request, attempt, 503, {"Retry-After": retry_after})

    assert 0.25 <= wait(1, "soon") <= 0.5 <= wait(2) <= 1
    assert 30 <= wait(5000) <= 60
    assert wait(1, "7") == 7
    assert 10 < wait(1, formatdate(time.time() + 50, usegmt=True)) <= 50
    assert wait(1, formatdate(0, usegmt=True)) == 0


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
async def test_nothing_is_sent_again_after_a_hang_up(serve, method):
    site = serve(hang_up, reply())
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await Requests().request(method, site.url)
    assert len(site.seen) == 1


@pytest.mark.parametrize(
    "options", [{}, {"cookies": {"id": "old"}}, {"headers": {"Cookie": "id=old"}}]
)
async def test_a_cookie_follows_its_redirect_and_no_later_request(serve, options):
    site = serve(reply(302, Location="/", Set_Cookie="id=a/b=="), reply())
    requests = Requests()
    await requests.get(site.url, **options)
    await requests.get(site.url)
    assert [seen.headers.get("cookie") for seen in site.seen[1:]] == ["id=a/b==", None]


async def test_an_anonymous_cookie_waits_for_the_redirect_back(serve):
    home = serve()
    away = serve(reply(302, Location=home.url))
    home.replies.insert(0, reply(302, Location=away.url, Set_Cookie="id=1"))
    await Requests().get(home.url)
    assert ("cookie" in away.seen[0].headers, home.seen[1].headers["cookie"]) == (False, "id=1")


async def test_quotes_in_cookies(serve):
    site = serve(reply(302, Location="/", Set_Cookie='id="a b"'), reply())
    await Requests().get(site.url, cookies={"own": "x; admin=1"})
    assert site.seen[1].headers["cookie"] == r'id="a b"; own="x\073 admin=1"'
