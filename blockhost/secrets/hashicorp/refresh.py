"""One OAuth2 refresh among all the hosts that share the store.

Many issuers accept a refresh token once. A host therefore first claims the credential: it writes a
version that names it, with check-and-set, so only one host can succeed. That also shows that it
may save the result. Its next write holds the new token and ends the claim. The others wait for
that write, and take over a claim that has not been renewed, because its host has died.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from blockhost.model.credentials import Entry
from blockhost.secrets.errors import CredentialUnavailable, RefreshFailed
from blockhost.secrets.hashicorp.kv import KeyValues, Version
from blockhost.secrets.hashicorp.layout import CLAIM_KEY
from blockhost.secrets.hashicorp.paths import path_of
from blockhost.secrets.refresher import Refresher, can_refresh, is_due, refreshed_fields

log = logging.getLogger("blockhost.vault")

CLAIM_SECONDS = 20.0
RENEW_CLAIM_SECONDS = 5.0
# After an outage every claim looks old. This gives a host that holds a new token time to save it.
WATCH_SECONDS = 5.0
_POLL_SECONDS = 0.2

TakeUp = Callable[[str, dict[str, Any] | None], Entry | None]
"""Tells the store the latest data of a secret, and returns the credential in it, if any."""


class SharedRefresher(Refresher):
    def __init__(self, kv: KeyValues, take_up: TakeUp, current: Callable[[str], Entry]) -> None:
        super().__init__(self._refresh_entry, current, self._command)
        self._kv = kv
        self._take_up = take_up
        self._name = os.urandom(8).hex()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, entry_id: str) -> asyncio.Lock:
        """Returns the lock that this host holds while it writes the credential.

        A refresh holds it from asking the server until it has taken up the answer. Otherwise an
        answer from before a write could be cached after it.
        """
        return self._locks.setdefault(entry_id, asyncio.Lock())

    def _command(self, entry_id: str) -> str:
        return f"PutCredential, or at {self._kv.location(path_of(entry_id))} in its store"

    async def _refresh_entry(self, entry_id: str) -> bool:
        try:
            entry = await self._claim(entry_id)
        except CredentialUnavailable as error:
            raise RefreshFailed("unavailable", str(error)) from None
        if entry is None:
            return False
        try:
            fields = await self._ask_issuer(entry)
        except Exception:
            with contextlib.suppress(CredentialUnavailable):  # The claim then lapses by itself.
                await self._kv.update(path_of(entry_id), self._released)
            raise
        await self.save_or_hold(entry, lambda: self._save(entry, fields))
        return True

    async def _claim(self, entry_id: str) -> Entry | None:
        """Claims the credential and returns it, or returns None once it needs no refresh."""
        path, watched, since = path_of(entry_id), 0, 0.0
        while not self.closing.is_set():
            async with self.lock(entry_id):
                version = await self._kv.read(path)
                entry, now = self._take_up(entry_id, version.data), time.time()
            if not (version.data and entry and is_due(entry, now) and can_refresh(entry, now)):
                return None
            if version.number != watched:
                watched, since = version.number, time.monotonic()
            if not self._is_free(entry_id, version, time.monotonic() - since):
                await self.pause(_POLL_SECONDS)
            elif await self._kv.write_after(path, watched, version.data | {CLAIM_KEY: self._name}):
                return entry
        raise RefreshFailed("unavailable", "the host is shutting down")

    def _is_free(self, entry_id: str, version: Version, watched_for: float) -> bool:
        if (version.data or {}).get(CLAIM_KEY) in (None, self._name):
            return True
        if watched_for < WATCH_SECONDS or max(version.age or 0, watched_for) < CLAIM_SECONDS:
            return False
        log.warning('another host left the refresh of credential "%s" unfinished', entry_id)
        return True

    async def _ask_issuer(self, entry: Entry) -> dict[str, Any]:
        renewal = asyncio.create_task(self._renew_claim(path_of(entry.id)))
        try:
            return await refreshed_fields(entry)
        finally:
            renewal.cancel()

    async def _renew_claim(self, path: str) -> None:
        while True:
            await asyncio.sleep(RENEW_CLAIM_SECONDS)
            with contextlib.suppress(CredentialUnavailable):
                await self._kv.update(path, lambda data: data if self._holds(data) else None)

    async def _save(self, old: Entry, fields: dict[str, Any]) -> None:
        def change(data: dict[str, Any]) -> dict[str, Any] | None:
            if data.get("refresh_token") not in tokens:
                return self._released(data)
            # An operator may have changed other keys meanwhile, such as the client secret.
            dropped = {CLAIM_KEY, *(old.fields.keys() - fields.keys())}
            kept = {key: value for key, value in data.items() if key not in dropped}
            return kept | {k: v for k, v in fields.items() if old.fields.get(k) != v}

        tokens = (old.fields["refresh_token"], fields["refresh_token"])
        async with self.lock(old.id):
            data = await self._kv.update(path_of(old.id), change)
            self._take_up(old.id, data)
        if data is None or data.get("refresh_token") not in tokens:
            log.warning('credential "%s" was replaced or removed during its refresh', old.id)

    def _holds(self, data: dict[str, Any]) -> bool:
        return data.get(CLAIM_KEY) == self._name

    def _released(self, data: dict[str, Any]) -> dict[str, Any] | None:
        return {k: v for k, v in data.items() if k != CLAIM_KEY} if self._holds(data) else None
