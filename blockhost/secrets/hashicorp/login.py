"""Gets a token for the server and keeps it alive."""

import asyncio
import contextlib
import logging
import math
from dataclasses import dataclass
from time import monotonic
from typing import Any

from blockhost._errors import ConfigError
from blockhost.model.redaction import MASK
from blockhost.model.secret_sources import LoginSpec, SecretSource
from blockhost.secrets.errors import CredentialUnavailable
from blockhost.secrets.hashicorp.connection import Connection, Reply
from blockhost.secrets.sources import read_source

log = logging.getLogger("blockhost.vault")

UPKEEP_SECONDS = 0.5
# The seconds to pause after each refused login in a row. By default the server locks an AppRole
# out after five failures, unless 15 minutes lie between two of them.
_PAUSES = {"approle": (1, 10, 60, 16 * 60), "kubernetes": (1, 2, 4, 8, 15, 30)}
_LOGIN_KEYS = {"approle": ("role_id", "secret_id"), "kubernetes": ("role", "jwt")}
REVOKE_SECONDS = 1


@dataclass(frozen=True)
class _Refused:
    """The last login that the server refused. It applies until the role or the secret changes."""

    proof: tuple[str, str]
    message: str
    count: int
    retry_at: float


class Login:
    def __init__(self, spec: LoginSpec, connection: Connection) -> None:
        self._spec = spec
        self._connection = connection
        self._token = ""
        self._lifetime = 0.0
        """The seconds that the token had when it was new."""
        self._renewable = False
        self._renew_at = 0.0
        self._turn = asyncio.Lock()
        self._refused: _Refused | None = None

    async def request(self, method: str, path: str, body: object = None) -> Reply:
        """Sends a request with a token, and with a new one if that has expired or was revoked."""
        token = self._token or await self._replace("")
        reply = await self._connection.request(method, path, token, body)
        if reply.status == 403 and (newer := await self._replace(token)) != token:
            reply = await self._connection.request(method, path, newer, body)
        return reply

    async def keep_alive(self) -> None:
        """Renews or replaces the token after half of its life, until it is cancelled."""
        reported = ""
        while True:
            try:
                async with self._turn:
                    await self._upkeep()
                reported = ""
            except CredentialUnavailable as error:
                if reported != str(error) and str(error) != self._connection.outage:
                    log.warning("%s", reported := str(error))
            await asyncio.sleep(UPKEEP_SECONDS)

    async def close(self) -> None:
        """Revokes a token that came from a login, so that it does not outlive the host."""
        if self._token and self._spec.method != "token":
            with contextlib.suppress(CredentialUnavailable, TimeoutError):
                async with asyncio.timeout(REVOKE_SECONDS):
                    await self._about_token("PUT", "revoke-self")
        self._token = ""

    async def _replace(self, denied: str) -> str:
        """Returns the token to use, given one that was denied. It is the same if that is valid."""
        async with self._turn:
            if self._token != denied:
                pass  # Another request has replaced it meanwhile.
            elif self._spec.method == "token":
                await self._read_token()
            # The server answers 403 both for a dead token and for a path that the policy forbids.
            elif not denied or not (await self._about_token("GET", "lookup-self")).ok:
                self._token = ""
                await self._log_in()
            return self._token

    async def _upkeep(self) -> None:
        if self._spec.method == "token":
            await self._read_token()
            if monotonic() >= self._renew_at:
                await self._tend_given_token()
        elif not self._token or (monotonic() >= self._renew_at and not await self._renew()):
            await self._log_in()

    async def _read_token(self) -> None:
        _, token = await self._proof()
        if not (token.isascii() and token.isprintable()):
            raise CredentialUnavailable(
                f"the token_file of {self._connection.name} is not one token"
            )
        if token != self._token:
            self._token, self._lifetime, self._renew_at = token, 0, 0

    async def _tend_given_token(self) -> None:
        if self._lifetime and await self._renew():
            return
        asked_at, name = monotonic(), self._connection.name
        reply = await self._about_token("GET", "lookup-self")
        if not reply.ok:
            self._renew_at = asked_at + 10
            message = f"{name} does not accept the token in its token_file (HTTP {reply.status})"
            raise CredentialUnavailable(message)
        facts, could_not_renew = reply.part("data"), bool(self._lifetime)
        left = _seconds(facts.get("ttl"))
        self._renewable = facts.get("renewable") is True
        self._lifetime = _seconds(facts.get("creation_ttl"))
        # A token that never expires has no `expire_time`. Its `ttl` is 0, as in a last second.
        self._renew_at = asked_at + left / 2 if facts.get("expire_time") else math.inf
        if could_not_renew:
            advice = "put a new one into the file before it expires"
            raise CredentialUnavailable(f"the token of {name} cannot be renewed; {advice}")

    async def _renew(self) -> bool:
        """Returns False if the token cannot be renewed, or is near the end that its role allows."""
        if not self._renewable:
            return False
        asked_at = monotonic()
        reply = await self._about_token("PUT", "renew-self")
        left = _seconds(reply.part("auth").get("lease_duration"))
        self._renewable = left > self._lifetime / 2
        if self._renewable:
            self._renew_at = asked_at + left / 2
        return self._renewable

    async def _log_in(self) -> None:
        spec, proof = self._spec, await self._proof()
        earlier = self._refused if self._refused and self._refused.proof == proof else None
        asked_at = monotonic()
        if earlier and asked_at < earlier.retry_at:
            raise CredentialUnavailable(earlier.message)
        body = dict(zip(_LOGIN_KEYS[spec.method], proof, strict=True))
        reply = await self._connection.request("PUT", f"auth/{spec.mount}/login", body=body)
        auth = reply.part("auth")
        if not isinstance(auth.get("client_token"), str):
            cause = f"HTTP {reply.status} {reply.errors.replace(proof[1], MASK)[:200]}".strip()
            message = f"{self._connection.name} refused the {spec.method} login ({cause})"
            # A fault of the server counts towards no lockout.
            count = earlier.count + 1 if earlier and reply.status in (400, 403) else 0
            pauses = _PAUSES[spec.method]
            retry_at = monotonic() + pauses[min(count, len(pauses) - 1)]
            self._refused = _Refused(proof, message, count, retry_at)
            raise CredentialUnavailable(message)
        self._token, self._refused = auth["client_token"], None
        self._renewable = auth.get("renewable") is True
        self._lifetime = _seconds(auth.get("lease_duration"))
        self._renew_at = asked_at + self._lifetime / 2 if self._lifetime else math.inf

    async def _proof(self) -> tuple[str, str]:
        """Returns the role and the secret. They are read each time, since files are rotated."""

        def read(value: str | SecretSource) -> str:
            return value if isinstance(value, str) else read_source(value).strip()

        try:
            return await asyncio.to_thread(lambda: (read(self._spec.role), read(self._spec.secret)))
        except ConfigError as error:
            message = f"cannot log in to {self._connection.name}: {error.message}"
            raise CredentialUnavailable(message) from None

    async def _about_token(self, method: str, action: str) -> Reply:
        return await self._connection.request(method, f"auth/token/{action}", self._token)


def _seconds(value: Any) -> float:
    return value if isinstance(value, int | float) else 0
