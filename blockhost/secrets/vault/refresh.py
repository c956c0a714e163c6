"""One OAuth2 refresh of a vault's credential, from claiming it to saving the new token.

Many issuers accept a refresh token once, and revoke the grant if they see it again. We therefore
claim the credential, read its token again, check that the vault is writable before we send the
token, and keep the claim until the new token is on disk. The vault's own lock is free while the
issuer works, so a slow issuer delays no other refresh and no write.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from blockhost._errors import UserError
from blockhost.model.credentials import Entry
from blockhost.secrets.errors import RefreshFailed
from blockhost.secrets.refresher import Refresher, can_refresh, is_due, refreshed_fields
from blockhost.secrets.vault import disk
from blockhost.secrets.vault.barrier import Barrier
from blockhost.secrets.vault.errors import ReadOnlyVault
from blockhost.secrets.vault.writer import Writer

log = logging.getLogger("blockhost.vault")

# Each refresh has two files and a socket open.
MAX_AT_ONCE = 256
_CLAIM_POLL_SECONDS = 0.1


class VaultRefresher(Refresher):
    def __init__(
        self,
        path: Path,
        writer: Writer,
        find: Callable[[str], Awaitable[Entry | None]],
        current: Callable[[str], Entry],
        how_to_store: Callable[[str], str],
    ) -> None:
        super().__init__(self._refresh_entry, current, how_to_store)
        self._path = path
        self._writer = writer
        self._find = find
        self._room = asyncio.Semaphore(MAX_AT_ONCE)

    async def _refresh_entry(self, entry_id: str) -> bool:
        claim, barrier = disk.Claim(self._path, entry_id), Barrier(self._path)
        async with self._room:
            try:
                entry = await self._prepare(claim, barrier, entry_id)
                if entry is None:
                    return False
                fields = await refreshed_fields(entry)
                await self.save_or_hold(entry, lambda: self._save(entry, fields))
                return True
            finally:
                await asyncio.to_thread(barrier.take_down)
                await asyncio.to_thread(claim.release)

    async def _prepare(self, claim: disk.Claim, barrier: Barrier, entry_id: str) -> Entry | None:
        """Claims the credential, and returns it as it is in the file if it is still due."""

        def begin(entries: dict[str, Entry]) -> Entry | None:
            if entry := _if_due(entries.get(entry_id)):
                barrier.put_up()
            return entry

        deadline = time.monotonic() + disk.LOCK_SECONDS
        try:
            while not await asyncio.to_thread(claim.take):
                if self.closing.is_set() or time.monotonic() > deadline:
                    raise RefreshFailed("unavailable", "another host is still refreshing it")
                await asyncio.sleep(_CLAIM_POLL_SECONDS)
                # The host that has the claim will most likely leave nothing to do.
                if not _if_due(await self._find(entry_id)):
                    return None
            # Only a real write shows that we can save the new token.
            entry = await self._writer.apply(begin, trial=True)
        except ReadOnlyVault as error:
            raise RefreshFailed("read_only", error.message) from None
        except UserError as error:
            raise RefreshFailed("unavailable", error.message) from None
        if entry and self.closing.is_set():
            raise RefreshFailed("unavailable", "the host is shutting down")
        return entry

    async def _save(self, old: Entry, fields: dict[str, Any]) -> None:
        def change(entries: dict[str, Entry]) -> bool:
            current = entries.get(old.id)
            tokens = (old.fields["refresh_token"], fields["refresh_token"])
            if current is None or current.fields.get("refresh_token") not in tokens:
                return False
            # The same grant may have been stored again meanwhile, say with a new client secret.
            # So take from `fields` only what the refresh has changed.
            dropped = old.fields.keys() - fields.keys()
            kept = {k: v for k, v in current.fields.items() if k not in dropped}
            new = {k: v for k, v in fields.items() if old.fields.get(k) != v}
            entries[old.id] = replace(current, fields=kept | new)
            return True

        if not await self._writer.apply(change, vital=True):
            log.warning('credential "%s" was replaced or removed during its refresh', old.id)


def _if_due(entry: Entry | None) -> Entry | None:
    now = time.time()
    return entry if entry and is_due(entry, now) and can_refresh(entry, now) else None
