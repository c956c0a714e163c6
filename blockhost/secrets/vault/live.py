"""The vault as the `SecretStore` of a serving host.

It follows changes of the file, writes credentials and keeps OAuth2 tokens fresh. This module runs
on the event loop. Whatever touches the disk runs in threads.
"""

import asyncio
import logging
import shlex
from collections.abc import Mapping

from blockhost.model.credentials import Entry
from blockhost.secrets.errors import CredentialExpired, CredentialUnavailable
from blockhost.secrets.vault.errors import BusyVault
from blockhost.secrets.vault.file import VaultFile
from blockhost.secrets.vault.mirror import Mirror
from blockhost.secrets.vault.refresh import VaultRefresher
from blockhost.secrets.vault.writer import Change, T, Writer

log = logging.getLogger("blockhost.vault")

POLL_SECONDS = 0.5


class LiveVault:
    def __init__(self, vault: VaultFile) -> None:
        """Opens the vault, or raises UserError."""
        self._mirror = Mirror(vault)
        self._writer = Writer(self._mirror)
        self._refresher = VaultRefresher(
            self._mirror.path, self._writer, self.find, self._entry, _command
        )
        self.reloads = self._mirror.reloads
        """Counts changes of the file by outcome: ok, failed."""
        self.refreshes = self._refresher.refreshes
        self._looking = asyncio.Lock()
        self._next_look: asyncio.Task[None] | None = None

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The current copy. A change makes a new mapping; this one is never altered."""
        return self._mirror.contents.entries

    async def find(self, entry_id: str) -> Entry | None:
        """Returns the entry as it is in the file now, or None.

        A look that is under way may have missed the latest write, so each caller waits for the
        next one. All who wait share it, which bounds the cost of unknown ids.
        """
        if self._next_look is None:
            self._next_look = asyncio.create_task(self._look())
        await asyncio.shield(self._next_look)
        return self.entries.get(entry_id)

    async def put(self, entry: Entry) -> None:
        await self._write(lambda entries: entries.update({entry.id: entry}))

    async def delete(self, entry_id: str) -> bool:
        return await self._write(lambda entries: entries.pop(entry_id, None) is not None)

    async def watch(self) -> None:
        """Reloads the file when it changes, until cancelled."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await asyncio.to_thread(self._mirror.poll)
            except Exception:
                log.exception("could not check vault %s for changes", self._mirror.path)

    def needs_refresh(self, entry: Entry) -> bool:
        return self._refresher.needs_refresh(entry)

    async def refresh(self, entry_id: str) -> Entry:
        return await self._refresher.refresh(entry_id)

    async def close(self) -> None:
        """Starts no more refreshes, and waits until those that have begun are saved."""
        self._writer.stop_waiting()
        await self._refresher.close()
        await self._writer.finish()

    async def _look(self) -> None:
        async with self._looking:
            self._next_look = None
            await asyncio.to_thread(self._mirror.catch_up)

    async def _write(self, change: Change[T]) -> T:
        try:
            return await self._writer.apply(change)
        except BusyVault as error:
            raise CredentialUnavailable(error.message) from None

    def _entry(self, entry_id: str) -> Entry:
        if entry := self.entries.get(entry_id):
            return entry
        raise CredentialExpired(f'credential "{entry_id}" was removed from the vault')


def _command(entry_id: str) -> str:
    return f"`blockhost vault set {shlex.quote(entry_id)}`"
