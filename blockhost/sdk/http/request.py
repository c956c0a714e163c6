"""One outgoing request as plain data, and the rules for sending it again: redirects, retries."""

import base64
import random
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urljoin

from blockhost.model.urls import URL, origin_of, parse_url
from blockhost.sdk.errors import RETRYABLE_STATUSES

Headers = Mapping[str, Any] | Iterable[tuple[str, Any]]

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
DEFAULT_ATTEMPTS = 3

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE"})
# These say that the server did not act on the request.
_UNPROCESSED_STATUSES = frozenset({408, 429})
_FIRST_WAIT_SECONDS = 0.5

_BODY_HEADERS = frozenset({"content-type", "content-encoding", "content-language"})
# A key can travel under any header name, so what may reach another origin is listed instead.
_PUBLIC_HEADERS = _BODY_HEADERS | {
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "range",
    "user-agent",
}
# These options are not passed on to another origin. `ssl` can hold a client certificate.
_ORIGIN_OPTIONS = frozenset({"cookies", "ssl", "ssl_context", "server_hostname", "middlewares"})
_CREDENTIAL_FIELD = re.compile(
    rb"(secret|password|passwd|token|(api|access|private)[-_]?key|assertion|credentials?)"
    rb'("\s*:|=|"\r\n)',
    re.IGNORECASE,
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: URL
    headers: list[tuple[str, str]]
    body: bytes | None
    options: dict[str, Any]  # Further keywords for aiohttp.

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key.lower() == name), None)

    def redirected(self, status: int, location: str) -> Self:
        """Returns the request that a redirect asks for. Call `bound_for` before sending it."""
        url = parse_url(urljoin(self.url.geturl(), location))
        options = {name: value for name, value in self.options.items() if name != "params"}
        moved = replace(self, url=url, options=options)
        if (status == 303 and self.method != "HEAD") or (status < 303 and self.method == "POST"):
            headers = [pair for pair in self.headers if pair[0].lower() not in _BODY_HEADERS]
            return replace(moved, method="GET", headers=headers, body=None)
        return moved

    def bound_for(self, url: URL, *, coming_from: URL) -> Self:
        """Returns this request for `url`, without its credentials if that is another origin."""
        if origin_of(url) == origin_of(coming_from):
            return replace(self, url=url)
        if self.body and _CREDENTIAL_FIELD.search(self.body):
            raise ValueError(
                f"{coming_from.netloc} redirected to {url.scheme}://{url.netloc}, but the body "
                "seems to hold a credential and was not sent there. Request that address directly "
                "if you trust it"
            )
        return replace(
            self,
            url=url,
            headers=[pair for pair in self.headers if pair[0].lower() in _PUBLIC_HEADERS],
            options={k: v for k, v in self.options.items() if k not in _ORIGIN_OPTIONS},
        )


def merge_headers(*layers: Headers | None) -> list[tuple[str, str]]:
    """Merges headers. A later layer replaces a name whatever its case, and None removes it."""
    merged: list[tuple[str, Any]] = []
    for layer in layers:
        pairs: list[Any] = list(layer.items() if isinstance(layer, Mapping) else layer or ())
        replaced = {name.lower() for name, _ in pairs}
        merged = [pair for pair in merged if pair[0].lower() not in replaced] + pairs
    return [_checked(name, value) for name, value in merged if value is not None]


def _checked(name: str, value: Any) -> tuple[str, str]:
    text = value if isinstance(value, str) else str(value)
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("A header name is empty, or has a space, colon or other illegal character")
    if _CONTROL_CHARACTER.search(text):
        raise ValueError(f"The value of the header {name} has a line break or control character")
    return name, text


def basic_auth(auth: Any) -> str:
    """Returns the Authorization value for a (user, password) pair or an `aiohttp.BasicAuth`."""
    if hasattr(auth, "login"):
        return str(auth.encode())
    user, password = auth
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@dataclass(frozen=True)
class RetryPolicy:
    max_attempts: int | None
    max_wait: float

    def wait(
        self, request: Request, attempt: int, status: int, headers: Mapping[str, str]
    ) -> float | None:
        """Returns the seconds to wait before another attempt, or None if this answer is final."""
        if status not in RETRYABLE_STATUSES or attempt >= (self.max_attempts or DEFAULT_ATTEMPTS):
            return None
        if not self._may_repeat(request, status):
            return None
        if (asked := _retry_after(headers.get("Retry-After", ""))) is not None:
            # Coming back sooner than asked would only be refused again.
            return asked if asked <= self.max_wait else None
        ceiling = min(self.max_wait, _FIRST_WAIT_SECONDS * 2 ** min(attempt - 1, 20))
        return random.uniform(ceiling / 2, ceiling)

    def _may_repeat(self, request: Request, status: int) -> bool:
        # After a 502, a POST may have taken effect. An author who sets `max_attempts` accepts that
        # it is repeated.
        return (
            self.max_attempts is not None
            or request.method in _IDEMPOTENT_METHODS
            or status in _UNPROCESSED_STATUSES
            or request.header("idempotency-key") is not None
        )


def _retry_after(value: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        date = parsedate_tz(value)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None
