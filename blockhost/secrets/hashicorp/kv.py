"""Reads and writes the secrets below the store's prefix, in a KV version 2 engine."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from blockhost.model.secret_sources import HashiCorpSpec
from blockhost.secrets.errors import CredentialUnavailable
from blockhost.secrets.hashicorp.connection import Connection, Reply
from blockhost.secrets.hashicorp.login import Login

_MAX_CONFLICTS = 20

Change = Callable[[dict[str, Any]], dict[str, Any] | None]
"""Returns the new data of a secret, or None to leave it as it is."""


class Denied(CredentialUnavailable):
    """The server's policy forbids the request, or the token is not valid."""


class Version(NamedTuple):
    """The latest version of a secret."""

    number: int
    """It is 0 if the secret has never existed."""
    data: dict[str, Any] | None
    """It is None if the secret does not exist, or if this version was deleted."""
    age: float | None
    """The seconds since it was written, by the server's own clock, if the server says."""


class KeyValues:
    """Every method raises CredentialUnavailable if the server does not do what was asked."""

    def __init__(self, spec: HashiCorpSpec, connection: Connection, login: Login) -> None:
        self._spec = spec
        self._connection = connection
        self._login = login

    def location(self, path: str) -> str:
        """Returns the path as the `vault kv` command takes it."""
        return f"{self._spec.mount}/{self._spec.prefix}{path}"

    async def read(self, path: str) -> Version:
        reply = await self._request("GET", "data", path)
        facts = reply.part("data", "metadata")
        number = facts.get("version")
        # A mount that does not exist is a 404 too, but one with an explanation.
        if reply.status == 404 and (facts or reply.body.get("errors") == []):
            return Version(number if isinstance(number, int) else 0, None, None)
        if not (reply.ok and isinstance(number, int)):
            raise self._failure(reply, "read", path)
        return Version(number, reply.part("data", "data"), self._age(facts))

    async def write_after(self, path: str, number: int, data: dict[str, Any]) -> bool:
        """Writes the version that follows this one. Returns False if another writer was first."""
        reply = await self._request("PUT", "data", path, {"data": data, "options": {"cas": number}})
        return self._was_written(reply, path)

    async def write(self, path: str, data: dict[str, Any]) -> None:
        if self._was_written(await self._request("PUT", "data", path, {"data": data}), path):
            return
        # The mount has `cas_required`, so a write must name the version that it replaces.
        for _ in range(_MAX_CONFLICTS):
            if await self.write_after(path, (await self.read(path)).number, data):
                return
        raise self._contended(path)

    async def update(self, path: str, change: Change) -> dict[str, Any] | None:
        """Applies a change to the latest version, and returns the data that the secret then has."""
        for _ in range(_MAX_CONFLICTS):
            number, data, _ = await self.read(path)
            changed = None if data is None else change(data)
            if changed is None:
                return data
            if await self.write_after(path, number, changed):
                return changed
        raise self._contended(path)

    async def destroy(self, path: str) -> None:
        """Removes every version for good."""
        reply = await self._request("DELETE", "metadata", path)
        if not reply.ok:
            raise self._failure(reply, "delete", path)

    async def _request(self, method: str, kind: str, path: str, body: object = None) -> Reply:
        spec = self._spec
        return await self._login.request(method, f"{spec.mount}/{kind}/{spec.prefix}{path}", body)

    def _was_written(self, reply: Reply, path: str) -> bool:
        if reply.status == 400 and "check-and-set" in reply.errors:
            return False
        if not (reply.ok and reply.part("data").get("version")):
            raise self._failure(reply, "write", path)
        return True

    def _age(self, facts: dict[str, Any]) -> float | None:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            now = parsedate_to_datetime(self._connection.server_date)
            return (now - datetime.fromisoformat(facts["created_time"])).total_seconds()
        return None

    def _failure(self, reply: Reply, verb: str, path: str) -> CredentialUnavailable:
        name, location = self._connection.name, self.location(path)
        if reply.status == 403:
            advice = "check the host's token, its policy and the mount"
            return Denied(f"{name} does not let the host {verb} {location}; {advice}")
        message = f"{name} could not {verb} {location} (HTTP {reply.status})"
        if reply.status == 404 or reply.ok:
            message += f'; check that "{self._spec.mount}" is a KV version 2 mount at its address'
        return CredentialUnavailable(message)

    def _contended(self, path: str) -> CredentialUnavailable:
        return CredentialUnavailable(f"others keep writing {self.location(path)}")
