"""One outgoing request as plain data, and the rules for sending it again: redirects, retries."""

import base64
import random
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urljoin

from blockhost.model.retry_after import seconds_to_wait
from blockhost.model.urls import URL, origin_of, parse_url

Headers = Mapping[str, Any] | Iterable[tuple[str, Any]]

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
DEFAULT_ATTEMPTS = 3

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE"})
_REPEATED_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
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

    @property
    def is_anonymous(self) -> bool:
        """Whether the request has no header, option or body that could be a credential."""
        return (
            not self.body
            and all(name.lower() in _PUBLIC_HEADERS for name, _ in self.headers)
            and _ORIGIN_OPTIONS.isdisjoint(self.options)
        )

    def redirected(self, status: int, location: str, new_cookies: Container[str] = ()) -> Self:
        """Returns the request that a redirect asks for. Call `bound_for` before sending it."""
        url = parse_url(urljoin(self.url.geturl(), location))
        options = {name: value for name, value in self.options.items() if name != "params"}
        if isinstance(given := options.get("cookies"), Mapping):
            # aiohttp would prefer the block's cookie to the one that the server replaced it with.
            options["cookies"] = {name: given[name] for name in given if name not in new_cookies}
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


def without_dot_segments(url: URL) -> URL:
    """Resolves `.` and `..` in the path, as RFC 3986 asks. Escaped dots and `//` stay."""
    # The parser splits `;parameters` off the last segment, and `..;x` is no dot segment.
    segments = (url.path + ";" * bool(url.params)).split("/")[1:]
    if "." not in segments and ".." not in segments:
        return url
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    path = "/" + "/".join(kept)
    return url._replace(path=path[:-1] if url.params else path)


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
        if status not in _REPEATED_STATUSES or attempt >= (self.max_attempts or DEFAULT_ATTEMPTS):
            return None
        if not self._may_repeat(request, status):
            return None
        if (asked := seconds_to_wait(headers.get("Retry-After"))) is not None:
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
