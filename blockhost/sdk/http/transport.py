"""The part of `Requests` that uses aiohttp: encoding a body, and one exchange with one server."""

import io
import os
import socket
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import yarl
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.payload import LookupError as UnknownPayload

from blockhost.model.urls import URL, port_of, wire_form
from blockhost.sdk.host_work import host_work
from blockhost.sdk.http.address_guard import allow_list, validate_url_host
from blockhost.sdk.http.request import Request

# aiohttp allows 8 KB and 128 headers, which real security policies and cookies exceed.
_MAX_HEADER_BYTES = 128 * 1024
_MAX_HEADERS = 512
_CONNECT_SECONDS = 30
_DEFAULT_SECONDS = 300
_WHOLE_TIMEOUT = aiohttp.ClientTimeout(total=_DEFAULT_SECONDS, sock_connect=_CONNECT_SECONDS)
# A stream may last as long as data keeps arriving.
_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_read=_DEFAULT_SECONDS, sock_connect=_CONNECT_SECONDS)


class _Collector:
    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    async def write(self, piece: bytes) -> None:
        self.pieces.append(bytes(piece))


async def encode_body(data: Any, json: Any, files: Any) -> tuple[bytes | None, str | None]:
    """Returns the body and its content type. The body is bytes, so that it can be sent again."""
    if json is not None and (data is not None or files):
        raise ValueError("`json` cannot be combined with `data` or `files`")
    payload: aiohttp.Payload
    if files:
        payload = _multipart(data, files)()
    elif json is not None:
        with host_work():
            payload = aiohttp.JsonPayload(json)
    elif data is None:
        return None, None
    elif isinstance(data, aiohttp.FormData):
        payload = data()
    else:
        try:
            payload = aiohttp.get_payload(data, disposition=None)
        except UnknownPayload:
            payload = aiohttp.FormData(data)()
    collector: Any = _Collector()
    await payload.write(collector)
    return b"".join(collector.pieces), payload.content_type


def _multipart(data: Any, files: Any) -> aiohttp.FormData:
    if data is not None and not isinstance(data, Mapping):
        raise ValueError("Beside `files`, `data` must be a dict of further form fields")
    # Servers do not undo percent-encoding in a file name. aiohttp still escapes quotes.
    form = aiohttp.FormData(quote_fields=False)
    for name, value in (data or {}).items():
        form.add_field(name, value if isinstance(value, bytes) else str(value))
    for name, (file_name, content, *kind) in files.items() if isinstance(files, Mapping) else files:
        if any(character in f"{name}{file_name}" for character in "\r\n"):
            raise ValueError("A file name or form field name has a line break")
        content_type = kind[0] if kind and kind[0] else "application/octet-stream"
        form.add_field(name, content, filename=file_name, content_type=content_type)
    return form


class _PinnedResolver(AbstractResolver):
    """Answers with the addresses that the guard checked. Exempt names are looked up."""

    def __init__(self, pins: Mapping[str | None, list[str]]) -> None:
        self._pins = pins

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        # Any other name raises KeyError, so that a mistake here cannot bypass the guard.
        if not (addresses := self._pins[host.rstrip(".")]):
            return await aiohttp.ThreadedResolver().resolve(host, port, family)
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        pass


def operator_proxy(url: URL) -> str | None:
    """Returns the environment's proxy for `url`, if the operator allowed the URL's host by name.

    A proxy resolves the name itself, so the guard cannot know where such a request ends up.
    """
    proxy = os.environ.get(f"{url.scheme}_proxy", os.environ.get(f"{url.scheme.upper()}_PROXY"))
    if not proxy or not allow_list().names(url.hostname or "", port_of(url)):
        return None
    if url.hostname == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _route(request: Request, trusted: Iterable[str]) -> tuple[Any, _PinnedResolver]:
    """Returns the proxy to use, if any, and a resolver for the one host that will be contacted."""
    url, proxy = request.url, request.options.get("proxy")
    if not proxy and (chosen := operator_proxy(url)):
        return chosen, _PinnedResolver({yarl.URL(chosen).raw_host: []})
    _, _, addresses = await validate_url_host(url.geturl(), trusted)
    if proxy:
        # A block may have taken its proxy from the caller, like the URL.
        proxy = yarl.URL(proxy)
        url, _, addresses = await validate_url_host(str(proxy), trusted)
        proxy = proxy.with_host(url.hostname or "")
    return proxy or None, _PinnedResolver({url.hostname: addresses})


@asynccontextmanager
async def exchange(
    request: Request, trusted: Iterable[str], jar: aiohttp.CookieJar, *, streaming: bool
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Checks the address, sends `request`, and yields the response with its body unread."""
    proxy, resolver = await _route(request, trusted)
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=resolver),
        timeout=_STREAM_TIMEOUT if streaming else _WHOLE_TIMEOUT,
        cookie_jar=jar,
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
        max_headers=_MAX_HEADERS,
    )
    # After a hang-up aiohttp sends a GET, PUT or DELETE again, in case it had reused a stale
    # connection. Ours are always new, so the server may have acted on the first request.
    session._retry_connection = False
    try:
        async with (
            session,
            session.request(
                request.method,
                yarl.URL(wire_form(request.url), encoded=True),
                headers=request.headers,
                data=None if request.body is None else io.BytesIO(request.body),
                allow_redirects=False,
                **{**request.options, "proxy": proxy},
            ) as response,
        ):
            yield response
    except TimeoutError as error:
        # aiohttp's own error has no text, or quotes the URL with its query.
        error.args = (f"The request to {request.url.netloc} timed out",)
        raise
    except aiohttp.ClientHttpProxyError as error:
        # aiohttp's own error quotes the proxy's URL with its password, and callers see errors.
        address = yarl.URL(proxy).origin()
        no_headers: Any = {}
        info = aiohttp.RequestInfo(address, "CONNECT", no_headers, address)
        raise aiohttp.ClientHttpProxyError(
            info, (), status=error.status, message=error.message
        ) from None
