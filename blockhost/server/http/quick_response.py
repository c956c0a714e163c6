"""A response that costs less than aiohttp's own, for the answer of a small run that is done.

aiohttp builds, completes, checks and encodes the headers of each response. These never vary, so
they are encoded once. That saves a quarter of what the HTTP layer spends on a tiny run.
"""

import functools
import time
from email.utils import formatdate

from aiohttp import web

from blockhost.server.http.call import COMMON_HEADERS


class QuickResponse(web.StreamResponse):
    """A response with status 200 and the common headers, for HTTP/1.1 only."""

    def __init__(self, body: bytearray) -> None:
        super().__init__()
        self._answer = body

    async def prepare(self, request: web.BaseRequest) -> None:
        if self.keep_alive is None:
            self._keep_alive = request.keep_alive
        head, body = _head(int(time.time()), self.keep_alive), self._answer
        await request.writer.write_eof(b"%b%d\r\n\r\n" % (head, len(body)) + body)

    async def write_eof(self, data: bytes = b"") -> None:
        """Does nothing, since `prepare` has sent everything."""


@functools.lru_cache(maxsize=2)
def _head(second: int, keep_alive: bool) -> bytes:
    """Returns the response up to the value of its Content-Length."""
    headers = {**COMMON_HEADERS, "Date": formatdate(second, usegmt=True)}
    if not keep_alive:
        headers["Connection"] = "close"
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 200 OK\r\n{lines}Content-Length: ".encode()
