"""Real HTTP servers on loopback, for the tests of the HTTP helpers and of the starter blocks."""

import asyncio
import ssl
import threading
from dataclasses import dataclass

import pytest
from aiohttp import web

from blockhost.sdk.http import address_guard
from tests.support.certificates import write_certificate
from tests.support.host import until


class LoopThread:
    """An event loop apart from the test's, so that a synchronous client can call its servers."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def stop(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join(60)
        self.loop.close()


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


class Site:
    """Gives its replies in turn, repeating the last, and records what it was sent."""

    def __init__(self, replies, tls=None):
        self.seen = []
        self.replies = list(replies) or [reply()]
        self._thread = LoopThread()
        self._thread.run(self._start(tls))
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def _start(self, tls):
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()

    async def _handle(self, request):
        answer = self.replies[min(len(self.seen), len(self.replies) - 1)]
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(Seen(request.method, request.raw_path, headers, await request.read()))
        return await answer(request)

    def close(self):
        self._thread.run(self._runner.cleanup())
        self._thread.stop()


def reply(status=200, body=b"ok", **headers):
    async def answer(request):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.Response(status=status, body=body, headers=named)

    return answer


def streamed(*steps, content_type="text/event-stream"):
    """Writes each bytes step, and waits at each `threading.Event` until the test sets it."""

    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        for step in steps:
            if isinstance(step, threading.Event):
                await until(step.is_set)
            else:
                await response.write(step)
        return response

    return answer


@pytest.fixture
def names(monkeypatch):
    """The guard's DNS, so that no test looks up a name outside. Loopback is allowed."""
    known = {"localhost": ["127.0.0.1"]}

    async def look_up(host):
        return known[host]

    monkeypatch.setattr(address_guard, "_look_up", look_up)
    monkeypatch.setenv("BLOCKHOST_ALLOW_HOST", "127.0.0.1")
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return known


@pytest.fixture
def serve(names):
    sites = []

    def start(*replies, tls=None):
        sites.append(Site(replies, tls))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


def self_signed(folder, name):
    """A server's TLS context for `name`, and the file that a client must trust."""
    write_certificate(folder, name, host=name)
    trusted, private = folder / f"{name}.pem", folder / f"{name}.key"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(trusted, private)
    return context, trusted


async def hang_up(request):
    """Closes the connection without an answer."""
    request.transport.close()
    return web.Response()
