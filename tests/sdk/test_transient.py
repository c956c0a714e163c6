"""Which failures are retryable, and how long a caller is told to wait."""

import asyncio
import errno
import pickle
import smtplib
import socket
import ssl
import time
import urllib.request
from datetime import timedelta
from email.utils import formatdate
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
import requests

from blockhost import AddressRefused, Requests, RetryableError
from blockhost.model.retry_after import MAX_SECONDS
from blockhost.sdk.transient import verdict_on
from tests.sdk.web import hang_up, names, reply, self_signed, serve

__all__ = ["names", "serve"]


async def with_aiohttp(url):
    async with aiohttp.ClientSession(raise_for_status=True) as session, session.get(url) as got:
        await got.read()


async def with_httpx(url):
    async with httpx.AsyncClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)) as client:
        (await client.get(url)).raise_for_status()


async def with_requests(url):
    (await asyncio.to_thread(requests.get, url)).raise_for_status()


async def with_urllib(url):
    await asyncio.to_thread(lambda: urllib.request.build_opener().open(url).read())


async def with_our_own(url):
    await Requests(retry_max_attempts=1).get(url)


async def cut_short(request):
    request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
    return await hang_up(request)


@pytest.mark.parametrize(
    "get", [with_aiohttp, with_httpx, with_requests, with_urllib, with_our_own]
)
async def test_what_real_libraries_raise(serve, tmp_path, get):
    tls, _ = self_signed(tmp_path, "localhost")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        cases = {
            f"http://127.0.0.1:{not_listening.getsockname()[1]}": (True, None),
            serve(hang_up).url: (True, None),
            serve(cut_short).url: (True, None),
            serve(reply(429, Retry_After="7")).url: (True, 7),
            serve(reply(503, Retry_After="soon")).url: (True, None),
            serve(reply(404, Retry_After="7")).url: (False, None),
            f"https://127.0.0.1:{serve(tls=tls).port}": (False, None),
        }
        verdicts = []
        for url in cases:
            try:
                await get(url)
            except Exception as error:
                verdicts.append(verdict_on(error))
                getattr(error, "close", lambda: None)()  # urllib's error is an open response.
    assert verdicts == list(cases.values())


def caused(error, cause):
    error.__cause__ = cause
    return error


def while_handling(error, handled):
    error.__context__ = handled
    return error


def vendor(name, **attributes):
    return type(name, (Exception,), attributes)()


def aws(code):
    metadata = {"HTTPStatusCode": 400, "HTTPHeaders": {}}
    return vendor("ClientError", response={"Error": {"Code": code}, "ResponseMetadata": metadata})


def driver(name, *args, **attributes):
    """Returns an error like those that a database's driver was seen to raise."""
    module, _, kind = name.rpartition(".")
    return type(kind, (Exception,), {"__module__": module, **attributes})(*args)


LIBPQ = 'connection to server at "127.0.0.1", port 5432 failed: '
NO_LOGIN = f'{LIBPQ}FATAL:  password authentication failed for user "u"'
RESET = ConnectionResetError("reset")
NO_SUCH_NAME = socket.gaierror(socket.EAI_NONAME, "unknown")


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        OSError(errno.ENETUNREACH, "unreachable"),
        OSError(f"Multiple exceptions: [Errno {errno.ECONNREFUSED}] a, [Errno 99] b"),
        caused(ValueError(), socket.gaierror(socket.EAI_AGAIN, "later")),
        while_handling(RuntimeError("failed: reset"), RESET),
        smtplib.SMTPServerDisconnected(),
        smtplib.SMTPDataError(451, b"later"),
        smtplib.SMTPRecipientsRefused({"a": (450, b"later")}),
        ExceptionGroup("", [RESET, ExceptionGroup("", [TimeoutError()])]),
        vendor("APIConnectionError"),
        vendor("Overloaded", status_code=529),
        vendor("Unavailable", code=503, response=None),
        vendor("HttpError", resp=SimpleNamespace(status=500)),
        aws("ThrottlingException"),
        driver("psycopg.OperationalError", f"{LIBPQ}Connection refused", sqlstate=None),
        driver("psycopg2.OperationalError", f"{LIBPQ}FATAL:  the database system is starting up"),
        driver("psycopg2.OperationalError", "terminating connection", pgcode="57P01"),
        driver("asyncpg.exceptions._base.PostgresError", sqlstate="53300"),
        driver("pymysql.err.OperationalError", 2013, "Lost connection"),
        driver("pymongo.errors.ConnectionFailure"),
        caused(RetryableError("the author knows"), NO_SUCH_NAME),
    ],
    ids=repr,
)
def test_transient(error):
    assert verdict_on(error).retryable


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(errno.ENOENT, "missing"),
        AddressRefused("private"),
        caused(httpx.ConnectError(""), NO_SUCH_NAME),
        caused(vendor("APIConnectionError"), ssl.SSLCertVerificationError()),
        caused(vendor("BadRequest", status_code=400), RESET),
        while_handling(ValueError("something else"), RESET),
        while_handling(KeyError("reset"), RESET),
        smtplib.SMTPAuthenticationError(535, b"no"),
        smtplib.SMTPConnectError(554, b"no"),
        ExceptionGroup("", [RESET, KeyError()]),
        vendor("AppError", code=500),
        vendor("Broken", status_code=property(lambda _: 1 / 0)),
        aws("AccessDenied"),
        driver("psycopg.OperationalError", NO_LOGIN),
        driver("psycopg.OperationalError", f"{NO_LOGIN}\n{LIBPQ}Connection refused"),
        driver("psycopg.OperationalError", "a row says Connection refused", sqlstate="54000"),
        driver("asyncpg.exceptions._base.PostgresError", sqlstate="28P01"),
        driver("pymysql.err.OperationalError", 1045, "Access denied"),
    ],
    ids=repr,
)
def test_final(error):
    assert verdict_on(error) == (False, None)


def test_causes_that_lead_in_a_circle():
    member = ValueError()
    assert not verdict_on(caused(member, ExceptionGroup("", [member] * 50))).retryable


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        (0, 0),
        (-1, 0),
        (timedelta(minutes=1), 60),
        (" 7 ", 7),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        (float("inf"), MAX_SECONDS),
        (10**400, MAX_SECONDS),
        (float("nan"), None),
        ("soon", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_forms_of_a_wait(given, seconds):
    error = pickle.loads(pickle.dumps(RetryableError("busy", retry_after=given)))
    assert verdict_on(caused(ValueError(), error)) == (True, seconds)


def test_a_group_waits_for_its_slowest_member():
    later = RetryableError("", formatdate(time.time() + 3600, usegmt=True))
    group = ExceptionGroup("", [RetryableError("", 5), later, RESET])
    assert 3000 < verdict_on(group).retry_after <= 3600
