"""One HTTP request as its handler sees it, and the forms that an answer takes."""

import re
from collections.abc import Mapping

import msgspec
from aiohttp import HttpVersion11, web

from blockhost.model.callers import Caller
from blockhost.model.outcome import bounded
from blockhost.model.run import Refusal, RefusalReason

Answer = web.StreamResponse | Refusal
"""What a handler returns. The router counts and sends a refusal."""

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
COMMON_HEADERS = {
    "Content-Type": JSON,
    "X-Content-Type-Options": "nosniff",
    "Server": "blockhost",
    "Vary": "Origin",
}
STATUSES = {
    RefusalReason.INVALID_ARGUMENT: 400,
    RefusalReason.UNAUTHENTICATED: 401,
    RefusalReason.PERMISSION_DENIED: 403,
    RefusalReason.NOT_FOUND: 404,
    RefusalReason.ALREADY_EXISTS: 409,
    RefusalReason.RESOURCE_EXHAUSTED: 413,
    RefusalReason.DATA_LOSS: 500,
    RefusalReason.FAILED_PRECONDITION: 409,
    RefusalReason.UNAVAILABLE: 503,
}
_REFUSAL_HEADERS = {
    RefusalReason.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    RefusalReason.UNAVAILABLE: {"Retry-After": "1"},
}
_DECLINES_EVENTS = re.compile(rf"{EVENT_STREAM}\s*;\s*q=0(\.0*)?\s*(,|$)")

encode = msgspec.json.Encoder().encode


class Call:
    __slots__ = ("caller", "headers", "is_last", "name", "request")

    caller: Caller
    name: str
    """The part of the path that its route writes as `{}`, decoded."""

    def __init__(self, request: web.BaseRequest, is_last: bool) -> None:
        self.request = request
        self.is_last = is_last
        """Whether the connection ends after this call. Its answer has to say so in a header."""
        self.headers = COMMON_HEADERS
        """Those that every answer to this call has. They include JSON's content type."""

    @property
    def wants_events(self) -> bool:
        accept = self.request.headers.get("Accept", "").lower()
        return (
            EVENT_STREAM in accept
            and not _DECLINES_EVENTS.search(accept)
            and self.request.method != "HEAD"
        )

    async def ask_for_body(self) -> None:
        """Tells a client that waits for leave to send its body, as curl does, to go on."""
        request = self.request
        is_waiting = request.headers.get("Expect", "").lower() == "100-continue"
        if is_waiting and request.version == HttpVersion11:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def answer(
        self, body: bytes | bytearray, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> web.Response:
        every = {**self.headers, **headers} if headers else self.headers
        response = web.Response(body=body, status=status, headers=every)
        if self.is_last:
            response.force_close()
        return response

    def answer_if_changed(
        self, body: bytes, etag: str, headers: Mapping[str, str] | None = None
    ) -> web.Response:
        """Answers 304 without the body if the client has the one with this tag."""
        headers = {"ETag": f'"{etag}"', "Cache-Control": "private, no-cache", **(headers or {})}
        if any(known.value == etag for known in self.request.if_none_match or ()):
            return self.answer(b"", 304, headers)
        return self.answer(body, 200, headers)

    def refusal(self, refusal: Refusal) -> web.Response:
        reason = refusal.reason
        body = error_body(reason.name, refusal.message)
        return self.answer(body, STATUSES.get(reason, 400), _REFUSAL_HEADERS.get(reason))

    async def begin_stream(
        self, headers: Mapping[str, str], status: int = 200
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=status, headers={**self.headers, **headers})
        if self.is_last:
            response.force_close()
        await response.prepare(self.request)
        return response

    def hang_up(self) -> None:
        """Drops the connection, so that a stream that has begun cannot pass for a whole one."""
        if transport := self.request.transport:
            transport.abort()


def error_body(code: str, message: str) -> bytes:
    return encode({"error": {"code": code, "message": bounded(message)}})
