"""An HTTP client that is safe to point at a URL which a caller supplied."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from blockhost._version import __version__
from blockhost.model.urls import URL, origin_of, parse_url
from blockhost.sdk.http.address_guard import resolve_and_check_blocked, validate_url_host
from blockhost.sdk.http.request import (
    REDIRECT_STATUSES,
    Headers,
    Request,
    RetryPolicy,
    basic_auth,
    merge_headers,
    without_dot_segments,
)
from blockhost.sdk.http.response import (
    HTTPClientError,
    HTTPServerError,
    Response,
    ResponseTooLarge,
    StreamedResponse,
)
from blockhost.sdk.lazy_import import import_in_thread

__all__ = [
    "DEFAULT_USER_AGENT",
    "URL",
    "HTTPClientError",
    "HTTPServerError",
    "Requests",
    "Response",
    "ResponseTooLarge",
    "StreamedResponse",
    "parse_url",
    "resolve_and_check_blocked",
    "validate_url_host",
]

DEFAULT_USER_AGENT = f"blockhost/{__version__}"
MAX_RESPONSE_BYTES = 100 * 1024 * 1024

# These headers are always computed from the body. A length that the caller states could smuggle a
# second request inside the body.
_FRAMING = {"Content-Length": None, "Transfer-Encoding": None}


def __getattr__(name: str) -> Any:
    if name == "ClientResponseError":
        from aiohttp import ClientResponseError

        return ClientResponseError
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Requests:
    """HTTP with an address guard, safe redirects, bounded retries and a bounded body.

    Args:
        trusted_origins: hosts, each with an optional port, that skip the address guard.
        raise_for_status: raise `HTTPClientError` on 4xx and `HTTPServerError` on 5xx.
        extra_url_validator: takes each parsed URL and returns the one to use, or raises.
        extra_headers: sent with every request, over the call's own.
        retry_max_wait: the longest pause between attempts, in seconds.
        retry_max_attempts: attempts in all. Setting it also lets POST and PATCH be repeated.
        max_response_size: the largest body in bytes, after decompression.
    """

    def __init__(
        self,
        trusted_origins: Iterable[str] | None = None,
        raise_for_status: bool = True,
        extra_url_validator: Callable[[URL], URL] | None = None,
        extra_headers: Headers | None = None,
        retry_max_wait: float = 300,
        retry_max_attempts: int | None = None,
        *,
        max_response_size: int = MAX_RESPONSE_BYTES,
    ) -> None:
        if retry_max_attempts is not None and retry_max_attempts < 1:
            raise ValueError("retry_max_attempts counts the first attempt, so it is at least 1")
        self.trusted_origins = list(trusted_origins or ())
        self.raise_for_status = raise_for_status
        self.extra_url_validator = extra_url_validator
        self.extra_headers = extra_headers
        self.retry_max_wait = retry_max_wait
        self.retry_max_attempts = retry_max_attempts
        self.max_response_size = max_response_size

    async def request(self, method: str, url: str, **kwargs: Any) -> Response:
        """Sends a request and reads the whole response.

        Takes `headers`, `files`, `data`, `json`, `auth`, `allow_redirects` and `max_redirects`.
        Other keywords, such as `params` and `timeout`, are aiohttp's.
        """
        async with self._open(method, url, False, **kwargs) as response:
            return await response.read()

    def stream(
        self, method: str, url: str, **kwargs: Any
    ) -> AbstractAsyncContextManager[StreamedResponse]:
        """Sends a request like `request`, in an `async with` that reads the body as it arrives."""
        return self._open(method, url, True, **kwargs)

    async def get(self, url: str, **kwargs: Any) -> Response:
        return await self.request("GET", url, **kwargs)

    async def post(self, url: str, **kwargs: Any) -> Response:
        return await self.request("POST", url, **kwargs)

    async def put(self, url: str, **kwargs: Any) -> Response:
        return await self.request("PUT", url, **kwargs)

    async def patch(self, url: str, **kwargs: Any) -> Response:
        return await self.request("PATCH", url, **kwargs)

    async def delete(self, url: str, **kwargs: Any) -> Response:
        return await self.request("DELETE", url, **kwargs)

    async def head(self, url: str, **kwargs: Any) -> Response:
        return await self.request("HEAD", url, **kwargs)

    async def options(self, url: str, **kwargs: Any) -> Response:
        return await self.request("OPTIONS", url, **kwargs)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        url: str,
        streaming: bool,
        /,
        *,
        allow_redirects: bool = True,
        max_redirects: int = 10,
        **kwargs: Any,
    ) -> AsyncIterator[StreamedResponse]:
        await import_in_thread("blockhost.sdk.http.transport")
        from blockhost.sdk.http.cookies import Cookies
        from blockhost.sdk.http.transport import exchange

        request = await self._build(method, await self._rewrite(parse_url(url)), **kwargs)
        retries = RetryPolicy(self.retry_max_attempts, self.retry_max_wait)
        cookies = Cookies(request)
        attempt, redirects = 1, 0
        while True:
            jar = cookies.jar_for(request.url)
            async with exchange(request, self.trusted_origins, jar, streaming=streaming) as raw:
                redirecting = allow_redirects and raw.status in REDIRECT_STATUSES
                location = raw.headers.get("Location") if redirecting else None
                wait = retries.wait(request, attempt, raw.status, raw.headers)
                if not location and wait is None:
                    response = StreamedResponse(raw, self.max_response_size)
                    if self.raise_for_status and response.status >= 400:
                        (await response.read()).raise_for_status()
                    yield response
                    return
            if location:
                redirects += 1
                if redirects > max_redirects:
                    raise ValueError(f"Too many redirects: the limit is {max_redirects}")
                moved = request.redirected(raw.status, location, raw.cookies)
                request = moved.bound_for(await self._rewrite(moved.url), coming_from=request.url)
            else:
                attempt += 1
                await asyncio.sleep(wait or 0)

    async def _build(
        self,
        method: str,
        url: URL,
        /,
        *,
        headers: Headers | None = None,
        files: Any = None,
        data: Any = None,
        json: Any = None,
        auth: Any = None,
        **options: Any,
    ) -> Request:
        from blockhost.sdk.http.transport import encode_body

        body, content_type = await encode_body(data, json, files)
        merged = merge_headers(
            {"User-Agent": DEFAULT_USER_AGENT, "Content-Type": content_type},
            headers,
            self.extra_headers,
            {"Authorization": basic_auth(auth)} if auth else None,
            # Only the encoder knows the boundary between the parts.
            {"Content-Type": content_type} if files else None,
            _FRAMING,
        )
        return Request(method.upper(), url, merged, body, options)

    async def _rewrite(self, url: URL) -> URL:
        url = without_dot_segments(url)  # The validator must see the path that will be sent.
        if self.extra_url_validator is None:
            return url
        rewritten = parse_url(self.extra_url_validator(url).geturl())
        if origin_of(rewritten) != origin_of(url):
            # The guard sees the rewritten URL when it is sent. It must pass the given one too.
            await validate_url_host(url.geturl(), self.trusted_origins)
        return without_dot_segments(rewritten)
