"""Joins the vault file, the configured credentials and the named stores into one `SecretStore`."""

import asyncio
import logging
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from blockhost._errors import UserError
from blockhost.model.config_file import ConfigFile
from blockhost.model.credentials import Entry
from blockhost.secrets.configured import ConfiguredStore
from blockhost.secrets.errors import CredentialAbsent, CredentialExpired
from blockhost.secrets.store import SecretStore

log = logging.getLogger("blockhost.vault")


class CombinedStore:
    """An id means the vault's entry, or else a configured one, or else one of a named store."""

    def __init__(self, vault: SecretStore | None, file: ConfigFile) -> None:
        """Raises ConfigError. It contacts no server."""
        self._vault = vault
        configured = ConfiguredStore(file.credentials.values())
        self._local: list[SecretStore] = [vault, configured] if vault else [configured]
        self._named: dict[str, SecretStore] = {}
        for name, spec in file.stores.items():
            from blockhost.secrets.hashicorp.store import HashiCorpStore

            self._named[name] = HashiCorpStore(spec)
        self._all = [*self._local, *self._named.values()]
        self._entries = _Entries([store.entries for store in self._all], len(self._local))
        for entry_id in configured.entries.keys() & (vault.entries if vault else ()):
            log.warning('the vault also has credential "%s", and its entry is used', entry_id)

    @property
    def entries(self) -> Mapping[str, Entry]:
        parts = [store.entries for store in self._all]
        if any(map(operator.is_not, parts, self._entries.parts)):
            self._entries = _Entries(parts, len(self._local))
        return self._entries

    @property
    def reloads(self) -> Mapping[str, int]:
        return self._vault.reloads if self._vault else {}

    @property
    def refreshes(self) -> Mapping[str, int]:
        return sum((Counter(store.refreshes) for store in self._all), Counter())

    async def find(self, entry_id: str) -> Entry | None:
        if self._vault and (entry := await self._vault.find(entry_id)):
            return entry
        store = self._store_of(entry_id)
        if store is None:
            raise CredentialAbsent(
                "which is not in the configuration file and begins with the name of no store, "
                "and the host has no vault"
            )
        return None if store is self._vault else await store.find(entry_id)

    def needs_refresh(self, entry: Entry) -> bool:
        store = self._store_of(entry.id)
        return store is not None and store.needs_refresh(entry)

    async def refresh(self, entry_id: str) -> Entry:
        if store := self._store_of(entry_id):
            return await store.refresh(entry_id)
        raise CredentialExpired(f'credential "{entry_id}" was removed')

    async def put(self, entry: Entry) -> None:
        await (await self._store_to_write(entry.id)).put(entry)

    async def delete(self, entry_id: str) -> bool:
        return await (await self._store_to_write(entry_id)).delete(entry_id)

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as group:
            for store in self._all:
                group.create_task(store.watch())

    async def close(self) -> None:
        await asyncio.gather(*(store.close() for store in self._all))

    def _store_of(self, entry_id: str) -> SecretStore | None:
        for store in self._local:
            if entry_id in store.entries:
                return store
        name, colon, _ = entry_id.partition(":")
        return self._named.get(name, self._vault) if colon else self._vault

    async def _store_to_write(self, entry_id: str) -> SecretStore:
        if self._vault and self._store_of(entry_id) is not self._vault:
            await self._vault.find(entry_id)  # The file may have gained the id a moment ago.
        if store := self._store_of(entry_id):
            return store
        prefixes = " or ".join(f'"{name}:"' for name in self._named)
        hint = f"begin the id with {prefixes}, or " if prefixes else ""
        raise UserError("the host has no vault", f"{hint}start the host with --vault")


class _Entries(Mapping[str, Entry]):
    """Finds an id in the first part that has it, and iterates over the first `listed` parts.

    A named store has in memory only what was used lately, which would make a misleading listing.
    """

    def __init__(self, parts: Sequence[Mapping[str, Entry]], listed: int) -> None:
        self.parts = parts
        self._listed = parts[:listed]

    def __getitem__(self, entry_id: str) -> Entry:
        for part in self.parts:
            if entry := part.get(entry_id):
                return entry
        raise KeyError(entry_id)

    def __iter__(self) -> Iterator[str]:
        return iter({entry_id: None for part in self._listed for entry_id in part})

    def __len__(self) -> int:
        return sum(1 for _ in self)
