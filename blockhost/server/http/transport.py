"""The HTTP server: its sockets, its connections and their end."""

import asyncio
import contextlib
import logging
import socket
import ssl
from time import monotonic
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.host.host import Host
from blockhost.host.request_memory import SMALL_REQUEST_BYTES
from blockhost.server.addresses import Address
from blockhost.server.config import Config
from blockhost.server.http import sockets
from blockhost.server.http.router import Router
from blockhost.server.http_settings import HttpSettings

if TYPE_CHECKING:
    from blockhost.server.grpc.tls import Certificates

_BACKLOG = 4096
_NAMES_NEED_A_FLAG = (
    "the HTTP port needs no token, so it refuses calls that use a service name; to allow one, add "
    "--cors-origin http://NAME or set BLOCKHOST_CORS_ORIGIN"
)


class HttpTransport:
    """Implements `server.transport.Transport`."""

    has_watchers = False

    def __init__(
        self, host: Host, config: Config, settings: HttpSettings, grpc_addresses: list[Address]
    ) -> None:
        self._settings = settings
        self._is_open_to_all = not config.authenticates
        router = Router(host, config, settings, grpc_addresses)
        self._server = _Server(router, config.max_connection_age)
        self._sockets: list[socket.socket] = []
        self._listeners: list[asyncio.Server] = []
        self._tls: ssl.SSLContext | None = None

    def bind(self, tls: "Certificates | None", cleanup: contextlib.AsyncExitStack) -> Address:
        """Takes the address of `--http-listen`, and returns it with its real port."""
        if tls:
            from blockhost.server.http.tls import server_context

            self._tls = server_context(tls)
        address = self._settings.listen
        try:
            self._sockets = sockets.listen(address, "--http-listen")
        except ConfigError:
            if not self._settings.may_change_port:
                raise
            self._sockets = sockets.listen(replace(address, port=0), "--http-listen")
        for each in self._sockets:
            cleanup.callback(each.close)
        if self._is_open_to_all and not (address.is_local() or self._settings.cors_origins):
            logging.getLogger("blockhost.server").warning(_NAMES_NEED_A_FLAG)
        return replace(address, port=self._sockets[0].getsockname()[1])

    async def start(self) -> None:
        serve = asyncio.get_running_loop().create_server
        for each in self._sockets:
            listener = await serve(self._server, sock=each, ssl=self._tls, backlog=_BACKLOG)
            self._listeners.append(listener)

    async def announce(self, ready: bool) -> None:
        """Does nothing, since the probes are on the admin port."""

    async def stop(self, grace: float) -> None:
        for listener in self._listeners:
            listener.close()
        self._server.pre_shutdown()
        await self._server.shutdown(grace / 2)  # It waits this long twice.


def page_address(address: Address, has_tls: bool) -> str:
    """Returns the URL at which a browser on this machine finds the page."""
    if address.host in ("0.0.0.0", "::"):
        address = replace(address, host="localhost")
    return f"{'https' if has_tls else 'http'}://{address}/"


class _Server(web.Server):
    """Ends a connection that is older than `--max-connection-age` after its next answer."""

    def __init__(self, router: Router, max_age: float | None) -> None:
        logger = logging.getLogger("blockhost.http")
        logger.addFilter(_is_our_fault)
        super().__init__(
            self._serve_or_retire if max_age else router.serve,
            handler_cancellation=True,
            access_log=None,
            logger=logger,
            auto_decompress=False,
            # aiohttp stops reading a body that nobody has asked for at twice this size.
            read_bufsize=SMALL_REQUEST_BYTES // 2,
        )
        self._router, self._max_age = router, max_age or 0.0
        self._deadlines: dict[object, float] = {}

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._deadlines[handler] = monotonic() + self._max_age
        sockets.probe_when_silent(transport.get_extra_info("socket"))

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._deadlines.pop(handler, None)

    async def _serve_or_retire(self, request: web.BaseRequest) -> web.StreamResponse:
        is_old = monotonic() > self._deadlines.get(request.protocol, 0)
        return await self._router.serve(request, is_last=is_old)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Rejects aiohttp's report of a malformed request, which may quote a token."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
