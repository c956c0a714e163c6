"""Serves MCP over streamable HTTP, behind the same checks as the host's HTTP port."""

import contextlib
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from blockhost.model.origins import objection

PATH = "/mcp"
# This leaves room for a file of several megabytes as a data URI.
_MAX_REQUEST_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Port:
    sockets: list[socket.socket]
    name: str
    """The host name or IP address that it listens as."""
    origins: Sequence[str]
    admits: Callable[[str], bool] | None
    """Judges an `Authorization` header. It is None if no token is needed."""
    tls: ssl.SSLContext | None

    @property
    def number(self) -> int:
        return int(self.sockets[0].getsockname()[1])


async def serve(server: Server[Any], port: Port) -> None:
    sessions = StreamableHTTPSessionManager(server, max_request_body_size=_MAX_REQUEST_BYTES)
    # A browser sends no token with a preflight, so that is answered before the token is checked.
    app = CORSMiddleware(
        _behind_token(sessions.handle_request, port),
        allow_origins=port.origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("*",),
        expose_headers=("Mcp-Session-Id",),
    )
    config = uvicorn.Config(
        _for_own_origins(app, port), lifespan="off", ws="none", log_config=None, access_log=False
    )
    # uvicorn would make a context from files, and never read them again.
    config.load()
    config.ssl = port.tls
    # Connections inherit this. Without it, an answer's body waits 40 ms for the client to
    # acknowledge its headers. asyncio sets it only on sockets that it has opened itself.
    for each in port.sockets:
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    async with sessions.run():
        await _Uvicorn(config).serve(port.sockets)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the command. uvicorn would wait for streams that never end."""
        yield


def _for_own_origins(app: ASGIApp, port: Port) -> ASGIApp:
    names = None if port.admits else (port.name,)

    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin, host = headers.get("origin"), headers.get("host", "")
        problem = objection(origin, host, port.origins, names, token_flag="--listen-token-file")
        await (_refusal(403, problem) if problem else app)(scope, receive, send)

    return check


def _behind_token(app: ASGIApp, port: Port) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if port.admits and not port.admits(Headers(scope=scope).get("authorization", "")):
            problem = 'the token is missing or wrong; send the header "Authorization: Bearer ..."'
            answer = _refusal(401, problem, {"WWW-Authenticate": "Bearer"})
        elif scope["path"].rstrip("/") != PATH:
            answer = _refusal(404, f"MCP is served at {PATH}")
        await answer(scope, receive, send)

    return check


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> ASGIApp:
    error = {"code": types.INVALID_REQUEST, "message": message}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)
