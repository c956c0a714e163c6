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
from urllib.parse import quote_plus, urlsplit

import aiohttp

from blockhost._version import __version__
from blockhost.model.host_patterns import is_loopback
from blockhost.secrets.errors import RefreshFailed
from blockhost.secrets.fields import AUTH_METHODS

# The limit is long, because if we give up on a request that the issuer has acted on, we lose the
# new token.
REQUEST_SECONDS = 20
MAX_REPLY_BYTES = 256 * 1024
# A reply may omit `expires_in`. We then assume an hour, since an early refresh does no harm.
ASSUMED_LIFETIME = 3600

# GitHub and Slack have their own words for invalid_grant.
_REVOKED = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
_TRANSIENT = ("server_error", "temporarily_unavailable")
_REFUSED = (
    "invalid_client",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)


class _Reply(NamedTuple):
    status: int
    body: dict[str, Any]
    retry_after: int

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


def refreshed_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the credential's fields with a new token. It blocks, and raises RefreshFailed."""
    asked_at = int(time.time())
    for method in _auth_methods(fields):
        reply = asyncio.run(_post(fields, method))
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
    try:
        async with (
            asyncio.timeout(REQUEST_SECONDS),
            aiohttp.ClientSession() as session,
            session.post(
                url, data=form, headers=headers, allow_redirects=False, proxy=_proxy_for(url)
            ) as response,
        ):
            retry_after = _seconds(response.headers.get("Retry-After")) or 0
            return _Reply(response.status, await _read_object(response), retry_after)
    except TimeoutError:
        cause = f"did not answer within {REQUEST_SECONDS} seconds"
    except aiohttp.ClientSSLError:
        cause = "failed the TLS handshake or has a certificate that is not trusted"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = f"could not be reached ({type(error).__name__})"
    raise RefreshFailed("unavailable", f"the issuer {cause}")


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
            raise RefreshFailed("unavailable", "the issuer's reply is larger than 256 KiB")
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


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
    lifetime = _seconds(body.get("expires_in"))
    updated = {
        **fields,
        "access_token": body["access_token"],
        "access_token_expires_at": asked_at + (ASSUMED_LIFETIME if lifetime is None else lifetime),
        "refreshed_at": asked_at,
    }
    if _is_token(token := body.get("refresh_token")) and token != fields["refresh_token"]:
        updated["refresh_token"] = token
        updated.pop("refresh_token_expires_at", None)
    if refresh_lifetime := _seconds(body.get("refresh_token_expires_in")):
        updated["refresh_token_expires_at"] = asked_at + refresh_lifetime
    if _is_token(scope := body.get("scope")):
        # The RFC separates scopes with spaces; GitHub and Slack use commas.
        updated["scopes"] = re.findall(r"[^ ,]+", str(scope))
    return updated


def _is_token(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


def _seconds(value: object) -> int | None:
    """Parses a number of seconds, which an issuer may send as a number or as a string."""
    match = re.fullmatch(r"([0-9]{1,10})(\.[0-9]*)?", str(value))
    return int(match[1]) if match else None
