"""Makes the OAuth2 refresh request of RFC 6749 section 6, for any secret store.

An issuer's reply may repeat the secrets that it was sent, so errors never quote a reply.
"""

import asyncio
import base64
import json
import re
import time
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote_plus, urlsplit

import aiohttp

from blockhost._version import __version__
from blockhost.model.host_patterns import is_loopback
from blockhost.model.retry_after import seconds_to_wait
from blockhost.secrets.errors import RefreshFailed
from blockhost.secrets.fields import AUTH_METHODS

# The limit is long, because if we give up on a request that the issuer has acted on, we lose the
# new token.
REQUEST_SECONDS = 20
MAX_REPLY_BYTES = 256 * 1024
# This applies if neither the reply nor the credential states a lifetime. It is the most common one.
ASSUMED_LIFETIME = 3600

# GitHub and Slack have their own words for invalid_grant.
_REVOKED = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
# The RFC has the first two. Slack sends the others, with HTTP 200.
_TRANSIENT = (
    "server_error",
    "temporarily_unavailable",
    "fatal_error",
    "internal_error",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
)
_REFUSED = (
    "invalid_client",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)
# These scopes grant the right to refresh, which a refresh has just shown. They are no property of
# the access token, so an issuer such as Microsoft leaves them out of its reply.
_REFRESH_SCOPES = ("offline_access", "refresh_token")
_MAY_BE_SPENT = "the refresh token may be spent"


class _Reply(NamedTuple):
    status: int
    body: dict[str, Any]
    retry_after: float

    @property
    def error(self) -> str | None:
        code = self.body.get("error")
        return code if code in (*_REVOKED, *_TRANSIENT, *_REFUSED) else None

    @property
    def has_token(self) -> bool:
        return self.status // 100 == 2 and _is_token(self.body.get("access_token"))

    @property
    def may_want_other_auth(self) -> bool:
        refused = self.status in (400, 401, 403) or self.error in _REFUSED
        return refused and self.error not in (*_REVOKED, *_TRANSIENT)


async def refreshed_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the credential's fields with a new token, or raises RefreshFailed."""
    asked_at = int(time.time())
    for method in _auth_methods(fields):
        reply = await _post(fields, method)
        if reply.has_token:
            updated = _merge(fields, reply.body, asked_at)
            return updated | {"token_endpoint_auth_method": method} if method else updated
        if not reply.may_want_other_auth:
            break
    raise _failure(reply)


def _auth_methods(fields: Mapping[str, Any]) -> tuple[str | None, ...]:
    if "client_secret" not in fields:
        return (None,)
    chosen = fields.get("token_endpoint_auth_method")
    return (chosen,) if chosen else AUTH_METHODS


async def _post(fields: Mapping[str, Any], method: str | None) -> _Reply:
    url = fields["token_url"]
    form = {"grant_type": "refresh_token", "refresh_token": fields["refresh_token"]}
    headers = {"Accept": "application/json", "User-Agent": f"blockhost/{__version__}"}
    if method == "client_secret_basic":
        # Section 2.3.1: each half is form-encoded before the two are joined.
        pair = f"{quote_plus(fields['client_id'])}:{quote_plus(fields['client_secret'])}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form |= {name: fields[name] for name in ("client_id", "client_secret") if name in fields}
    connected = False

    async def on_connected(*_: object) -> None:
        nonlocal connected
        connected = True

    trace = aiohttp.TraceConfig()
    trace.on_connection_create_end.append(on_connected)
    try:
        async with (
            asyncio.timeout(REQUEST_SECONDS),
            aiohttp.ClientSession(trace_configs=[trace]) as session,
            session.post(
                url, data=form, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            ) as response,
        ):
            retry_after = seconds_to_wait(response.headers.get("Retry-After")) or 0
            return _Reply(response.status, await _read_object(response), retry_after)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise RefreshFailed("unavailable", _why_unanswered(error, connected)) from None


def _why_unanswered(error: Exception, connected: bool) -> str:
    timed_out = isinstance(error, TimeoutError)
    detail = f"within {REQUEST_SECONDS} seconds" if timed_out else f"({type(error).__name__})"
    if connected:
        fault = "did not answer" if timed_out else "did not answer in full"
        return f"the issuer was sent the request but {fault} {detail}, so {_MAY_BE_SPENT}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the issuer failed the TLS handshake or has a certificate that is not trusted"
    return f"the issuer could not be reached {detail}"


def _proxy_for(url: str) -> str | None:
    # aiohttp's own `trust_env` would also send what ~/.netrc holds.
    host = urlsplit(url).hostname or ""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    proxy = urllib.request.getproxies().get("https")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


async def _read_object(response: aiohttp.ClientResponse) -> dict[str, Any]:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            cause = f"the issuer's reply is larger than 256 KiB, and {_MAY_BE_SPENT}"
            raise RefreshFailed("unavailable", cause)
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        return _form_of(data)
    return body if isinstance(body, dict) else {}


def _form_of(data: bytearray) -> dict[str, Any]:
    """Parses a form-encoded reply. Its content type is ignored, because some send text/plain."""
    try:
        text = data.decode("utf-8-sig").strip()
        return dict(parse_qsl(text, errors="strict", max_num_fields=100))
    except ValueError:
        return {}


def _failure(reply: _Reply) -> RefreshFailed:
    answer = f"the issuer answered HTTP {reply.status}"
    if reply.error:
        answer += f" ({reply.error})"
    if reply.status >= 500 or reply.status in (408, 429) or reply.error in _TRANSIENT:
        return RefreshFailed("unavailable", answer, reply.retry_after)
    if reply.error in _REVOKED:
        return RefreshFailed("revoked", f"{answer}: the refresh token has expired or was revoked")
    if reply.status // 100 == 3:
        return RefreshFailed("refused", f"{answer}, a redirect, which is never followed")
    if reply.status // 100 == 2 and "error" not in reply.body:
        return RefreshFailed("unavailable", f"{answer} with no access token")
    return RefreshFailed("refused", answer)


def _merge(fields: Mapping[str, Any], body: Mapping[str, Any], asked_at: int) -> dict[str, Any]:
    """Returns the fields, updated from the issuer's reply.

    Malformed optional values are ignored. The old refresh token may no longer work, so rejecting
    the reply could lose the only valid one.
    """
    # Issuers send 0 for a token whose end they do not know, and not for one that is useless.
    lifetime = _seconds(body.get("expires_in")) or fields.get("access_token_lifetime")
    updated = {
        **fields,
        "access_token": body["access_token"],
        "access_token_expires_at": asked_at + (lifetime or ASSUMED_LIFETIME),
        "refreshed_at": asked_at,
    }
    if _is_token(token := body.get("refresh_token")) and token != fields["refresh_token"]:
        updated["refresh_token"] = token
        updated.pop("refresh_token_expires_at", None)
    if refresh_lifetime := _seconds(body.get("refresh_token_expires_in")):
        updated["refresh_token_expires_at"] = asked_at + refresh_lifetime
    if _is_token(scope := body.get("scope")):
        # The RFC separates scopes with spaces; GitHub and Slack use commas.
        granted = re.findall(r"[^ ,]+", str(scope))
        kept = [name for name in fields.get("scopes", ()) if name in _REFRESH_SCOPES]
        updated["scopes"] = list(dict.fromkeys([*granted, *kept]))
    return updated


def _is_token(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


def _seconds(value: object) -> int | None:
    """Parses a number of seconds, which an issuer may send as a number or as a string."""
    match = re.fullmatch(r"([0-9]{1,10})(\.[0-9]*)?", str(value))
    return int(match[1]) if match else None
