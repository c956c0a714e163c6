"""What `Requests` gives back: responses, whole or streamed, and its errors."""

import codecs
import json
import re
from collections.abc import AsyncIterator, Mapping
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, get_origin

from blockhost.model.retry_after import seconds_to_wait
from blockhost.sdk.host_work import host_work

if TYPE_CHECKING:
    import aiohttp

_CHUNK_BYTES = 64 * 1024
_LINE_END = re.compile(r"\r\n|\r|\n")
_UNSET: Any = object()


class _StatusError(Exception):
    def __init__(self, message: str, status_code: int, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.status_code, self.retry_after)


class HTTPClientError(_StatusError):
    """The server answered with a 4xx status."""


class HTTPServerError(_StatusError):
    """The server answered with a 5xx status."""


class ResponseTooLarge(ValueError):
    """The body, once decompressed, is over the limit."""


class _Head:
    def __init__(self, raw: "aiohttp.ClientResponse") -> None:
        self.status: int = raw.status
        self.reason: str = raw.reason or ""
        self.headers: Mapping[str, str] = raw.headers
        self.url: str = str(raw.url)
        self.content_type: str = raw.content_type
        self.request_info = raw.request_info
        self._charset = raw.charset

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.status} {self.reason}>"


class Response(_Head):
    """A response that has been read to its end. `headers` ignores the case of names."""

    def __init__(self, raw: "aiohttp.ClientResponse", content: bytes) -> None:
        super().__init__(raw)
        self.content = content

    @host_work()
    def text(self, encoding: str | None = None) -> str:
        """Decodes the body in its declared charset, or else UTF-8. Invalid bytes are replaced."""
        try:
            text = self.content.decode(encoding or self._charset or "utf-8", "replace")
        except (LookupError, UnicodeError):
            if encoding:
                raise
            text = self.content.decode("utf-8", "replace")
        return text.removeprefix("\ufeff")

    def json(
        self,
        encoding: str | None = None,
        *,
        fallback: Any = _UNSET,
        target_type: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Parses the body. If it is not JSON and `fallback` is given, that is returned.

        A value that is not a `target_type` is a TypeError. Other keywords are ignored.
        """
        try:
            with host_work():
                value = json.loads(self.text(encoding))
        except json.JSONDecodeError:
            if fallback is _UNSET:
                raise
            return fallback
        origin = get_origin(target_type)
        expected = target_type if origin in (None, Union, UnionType) else origin
        if expected not in (None, Any) and not isinstance(value, expected):
            raise TypeError(f"The response is a {type(value).__name__}, not {target_type}")
        return value

    def raise_for_status(self) -> None:
        if self.status >= 400:
            kind = HTTPServerError if self.status >= 500 else HTTPClientError
            head = f"HTTP {self.status} {self.reason}".rstrip()
            wait = seconds_to_wait(self.headers.get("Retry-After"))
            raise kind(f"{head}: {self.text()}" if self.content else head, self.status, wait)


class StreamedResponse(_Head):
    """A response whose body is read as it arrives, once, in one of five ways."""

    def __init__(self, raw: "aiohttp.ClientResponse", max_size: int) -> None:
        super().__init__(raw)
        self._raw = raw
        self._max_size = max_size

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yields the decompressed body in pieces."""
        if self._raw.method != "HEAD" and self.status not in (204, 304):
            self._check_size(self._raw.content_length or 0)
        size = 0
        async for chunk in self._raw.content.iter_chunked(_CHUNK_BYTES):
            size += len(chunk)
            self._check_size(size)
            yield chunk

    async def lines(self) -> AsyncIterator[str]:
        """Yields the lines of a UTF-8 body, without their endings."""
        decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        unfinished: list[str] = []
        after_cr = False
        async for chunk in self.chunks():
            text = decoder.decode(chunk)
            # A CRLF can be split between two chunks.
            *ended, rest = _LINE_END.split(text.removeprefix("\n") if after_cr else text)
            after_cr = text.endswith("\r")
            for line in ended:
                yield "".join(unfinished) + line
                unfinished.clear()
            unfinished.append(rest)
        if last := "".join(unfinished) + decoder.decode(b"", final=True):
            yield last

    async def events(self) -> AsyncIterator[str]:
        """Yields the data of each server-sent event."""
        async for fields in self.event_fields():
            if "data" in fields:
                yield fields["data"]

    async def event_fields(self) -> AsyncIterator[dict[str, str]]:
        """Yields all fields of each server-sent event. A repeated field becomes several lines."""
        fields: dict[str, list[str]] = {}

        def joined() -> dict[str, str]:
            return {name: "\n".join(values) for name, values in fields.items()}

        async for line in self.lines():
            name, _, value = line.partition(":")
            if name:  # A line that starts with a colon is a comment.
                fields.setdefault(name, []).append(value.removeprefix(" "))
            elif not line and fields:
                yield joined()
                fields.clear()
        if fields:  # Some servers close without the last empty line.
            yield joined()

    async def read(self) -> Response:
        """Reads the body to its end, and returns the whole response."""
        return Response(self._raw, b"".join([chunk async for chunk in self.chunks()]))

    def _check_size(self, size: int) -> None:
        if size > self._max_size:
            raise ResponseTooLarge(
                f"The response from {self._raw.url.host} is over the size limit of "
                f"{self._max_size:,} bytes"
            )
