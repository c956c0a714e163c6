"""The credentials of the configuration file, whose secrets lie in variables and files."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping

from blockhost._errors import ConfigError, UserError
from blockhost.model.credentials import Entry
from blockhost.model.secret_sources import CredentialSpec
from blockhost.secrets.documents import entry_from
from blockhost.secrets.errors import CredentialExpired
from blockhost.secrets.sources import read_source

log = logging.getLogger("blockhost.vault")

POLL_SECONDS = 0.5


class ConfiguredStore:
    """Implements `SecretStore`. It cannot be written, so it refreshes no token."""

    def __init__(self, specs: Iterable[CredentialSpec]) -> None:
        """Reads every secret, or raises ConfigError."""
        self.reloads: Mapping[str, int] = {}
        self.refreshes: Mapping[str, int] = {}
        self._specs = list(specs)
        self._problems: dict[str, str] = {}
        self.entries: Mapping[str, Entry] = {spec.id: _read(spec) for spec in self._specs}

    async def find(self, entry_id: str) -> Entry | None:
        return self.entries.get(entry_id)

    def needs_refresh(self, entry: Entry) -> bool:
        return entry.has_expired(time.time())

    async def refresh(self, entry_id: str) -> Entry:
        entry = self.entries[entry_id]
        if self.needs_refresh(entry):
            advice = "give it a new secret and expiry in the configuration file, and restart"
            raise CredentialExpired(f'credential "{entry_id}" has expired; {advice}')
        return entry

    async def put(self, entry: Entry) -> None:
        raise _read_only(entry.id)

    async def delete(self, entry_id: str) -> bool:
        raise _read_only(entry_id)

    async def watch(self) -> None:
        with_files = [spec for spec in self._specs if any(s.file for s in spec.sources())]
        while with_files:
            await asyncio.sleep(POLL_SECONDS)
            if changed := await asyncio.to_thread(self._changes, with_files):
                self.entries = {**self.entries, **changed}
                for entry_id in changed:
                    log.info('took up the changed file of credential "%s"', entry_id)

    async def close(self) -> None:
        pass

    def _changes(self, specs: list[CredentialSpec]) -> dict[str, Entry]:
        changed = {}
        for spec in specs:
            try:
                entry = _read(spec)
                # Files may be replaced between our reads of a user name and of its password.
                if entry != self.entries[spec.id] and entry == _read(spec):
                    changed[spec.id] = entry
                self._problems.pop(spec.id, None)
            except ConfigError as error:
                if self._problems.get(spec.id) != error.message:
                    self._problems[spec.id] = error.message
                    log.error("%s; keeping the last good value", error.message)
        return changed


def _read(spec: CredentialSpec) -> Entry:
    try:
        return entry_from(spec.id, spec.filled(read_source))
    except UserError as error:
        message = f'credential "{spec.id}" of the configuration file: {error.message}'
        raise ConfigError(message, error.hint) from None


def _read_only(entry_id: str) -> UserError:
    message = f'credential "{entry_id}" comes from the configuration file'
    return UserError(message, "change its variable or its file, or choose another id")
