"""Sends requests to the server, and fails them quickly while it is known to be down."""

import asyncio
import importlib
import json
import logging
import ssl
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_text
from blockhost.model.secret_sources import HashiCorpSpec
from blockhost.secrets.errors import CredentialUnavailable

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger("blockhost.vault")

REQUEST_SECONDS = 5
# After the server has failed, one request in this time tries again, and the others fail at once.
OUTAGE_PAUSE_SECONDS = 1
_MAX_AT_ONCE = 32
_MAX_REPLY_BYTES = 4 * 2**20


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]

    @property
    def ok(self) -> bool:
        return self.status // 100 == 2

    @property
    def errors(self) -> str:
        """The server's explanation. It may repeat what was sent."""
        errors = self.body.get("errors")
        return " ".join("; ".join(map(str, errors)).split()) if isinstance(errors, list) else ""

    def part(self, *keys: str) -> dict[str, Any]:
        """Returns the object below these keys, or an empty one."""
        found: Any = self.body
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


class _Outage(Exception):
    """No request can succeed at present. The text continues a sentence about the store."""


class Connection:
    def __init__(self, spec: HashiCorpSpec) -> None:
        self.name = f'store "{spec.name}"'
        self.last_reply_at = 0.0
        self.server_date = ""
        """The Date header of the latest reply."""
        self._address = spec.address
        self._headers = {"X-Vault-Request": "true"}
        if spec.namespace:
            self._headers["X-Vault-Namespace"] = spec.namespace
        self._tls: ssl.SSLContext | bool = _trusting(spec.ca_file) if spec.ca_file else True
        self._session: aiohttp.ClientSession | None = None
        self._room = asyncio.Semaphore(_MAX_AT_ONCE)
        self.outage = ""
        """Why the latest request failed, if that was the server's fault. It has been logged."""
        self._retry_at = 0.0

    async def request(self, method: str, path: str, token: str = "", body: object = None) -> Reply:
        """Returns the server's reply, or raises CredentialUnavailable if it is not serving."""
        session = self._session or await self._open()
        async with self._room:
            if self.outage:
                if monotonic() < self._retry_at:
                    raise CredentialUnavailable(self.outage)
                self._retry_at = monotonic() + REQUEST_SECONDS
            try:
                reply = await self._exchange(session, method, path, token, body)
            except _Outage as outage:
                message = f"{self.name} {outage}"
                if not self.outage:
                    log.warning("%s", message)
                self.outage, self._retry_at = message, monotonic() + OUTAGE_PAUSE_SECONDS
                raise CredentialUnavailable(message) from None
        if self.outage:
            log.info("%s answers again", self.name)
        self.outage, self.last_reply_at = "", monotonic()
        return reply

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _open(self) -> "aiohttp.ClientSession":
        await asyncio.to_thread(importlib.import_module, "aiohttp")  # It is slow to import.
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls), cookie_jar=aiohttp.DummyCookieJar()
        )
        return self._session

    async def _exchange(
        self, session: "aiohttp.ClientSession", method: str, path: str, token: str, body: object
    ) -> Reply:
        import aiohttp

        url = url_of(self._address, path)
        headers = self._headers | {"X-Vault-Token": token} if token else self._headers
        try:
            async with (
                asyncio.timeout(REQUEST_SECONDS),
                # A redirect would take the token to a server that nobody configured.
                session.request(
                    method, url, headers=headers, json=body, allow_redirects=False
                ) as r,
            ):
                reply = Reply(r.status, await self._read_object(r))
                self.server_date = r.headers.get("Date", "")
        except TimeoutError:
            raise _Outage(f"did not answer within {REQUEST_SECONDS} seconds") from None
        except aiohttp.ClientSSLError:
            problem = "failed the TLS handshake or has a certificate that is not trusted"
            raise _Outage(f"{problem}; check its address and ca_file") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _Outage(f"could not be reached ({type(error).__name__})") from None
        if reply.status == 503 and "sealed" in reply.errors:
            raise _Outage("is sealed")
        if reply.status in (502, 503, 504):
            raise _Outage(f"is not serving (HTTP {reply.status})")
        if reply.status // 100 == 3:
            raise _Outage("answered with a redirect; give the address of its active node")
        return reply

    async def _read_object(self, response: "aiohttp.ClientResponse") -> dict[str, Any]:
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > _MAX_REPLY_BYTES:
                raise CredentialUnavailable(f"{self.name} sent a reply of more than 4 MiB")
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            return {}
        return body if isinstance(body, dict) else {}


def url_of(address: str, path: str) -> str:
    return f"{address}/v1/{quote(path)}"


def _trusting(ca_file: str) -> ssl.SSLContext:
    text = read_secret_text(ca_file, "ca_file")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # Text between the certificates need not be ASCII, which `cadata` insists on.
        context.load_verify_locations(cadata=text.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise ConfigError(f"ca_file {ca_file} has no certificate", "give a PEM file") from None
    return context
