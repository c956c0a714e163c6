"""The admin port: probes and metrics over plain HTTP.

It answers from the host's own event loop, so a probe that succeeds proves that the loop runs.

The server is written by hand because importing aiohttp's would slow every start and stay in memory.
With aiohttp, a host with the starter blocks and `--admin-listen` was ready in 0.72 s instead of
0.56 s, and its idle front held 60 MiB instead of 49 MiB. Those are the medians of nine alternating
starts on 2 cores, with Python 3.11 and aiohttp 3.14.
"""

import asyncio
import contextlib
from http import HTTPStatus

from msgspec.structs import replace

from blockhost.host.host import Host
from blockhost.host.metrics import Metrics
from blockhost.server.addresses import Address
from blockhost.server.http import sockets

_REQUEST_SECONDS = 10
_MAX_REQUEST_BYTES = 16 * 1024
_TEXT = "text/plain; charset=utf-8"
_METRICS = "text/plain; version=0.0.4; charset=utf-8"


class Admin:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._metrics = Metrics(host)

    async def start(self, address: Address, cleanup: contextlib.AsyncExitStack) -> Address:
        """Starts to serve, and returns the address with its real port."""
        listeners = sockets.listen(address, "--admin-listen")
        for each in listeners:
            server = await asyncio.start_server(self._serve, sock=each, limit=_MAX_REQUEST_BYTES)
            cleanup.callback(server.close)
        return replace(address, port=listeners[0].getsockname()[1])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        broken = (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with contextlib.suppress(*broken), contextlib.closing(writer):
            async with asyncio.timeout(_REQUEST_SECONDS):
                head = await reader.readuntil(b"\r\n\r\n")
                method, target, *_ = *head.split(b" ", 2), b""
                status, kind, body = self._respond(method, target.partition(b"?")[0])
                writer.write(
                    f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
                    f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
                    + (b"" if method == b"HEAD" else body)
                )
                await writer.drain()

    def _respond(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if path not in (b"/healthz", b"/readyz", b"/metrics"):
            return HTTPStatus.NOT_FOUND, _TEXT, b"try /healthz, /readyz or /metrics\n"
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, _TEXT, b"use GET\n"
        if path == b"/metrics":
            return HTTPStatus.OK, _METRICS, self._metrics.text()
        if path == b"/readyz" and not self._host.ready:
            reason = b"draining\n" if self._host.gate.draining else b"workers cannot start\n"
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, reason
        return HTTPStatus.OK, _TEXT, b"ok\n"
