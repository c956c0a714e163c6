"""One `[stores.NAME]` of the kind `hashicorp`, as a `SecretStore`."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from time import monotonic
from typing import Any

from blockhost._errors import ConfigError, UserError
from blockhost.model.credentials import Entry
from blockhost.model.secret_sources import HashiCorpSpec
from blockhost.secrets.documents import document_of
from blockhost.secrets.errors import (
    CredentialAbsent,
    CredentialExpired,
    CredentialMalformed,
    CredentialUnavailable,
    UnfitId,
)
from blockhost.secrets.hashicorp.cache import Answer, Cache
from blockhost.secrets.hashicorp.connection import Connection
from blockhost.secrets.hashicorp.kv import Denied, KeyValues
from blockhost.secrets.hashicorp.layout import entry_of
from blockhost.secrets.hashicorp.login import Login
from blockhost.secrets.hashicorp.paths import PATH_RULE, is_plain_path, path_of
from blockhost.secrets.hashicorp.refresh import SharedRefresher
from blockhost.secrets.sources import read_source

# A waiting run holds a slot. So once the server has been silent for this long, only so many runs
# go on waiting for it.
SILENCE_SECONDS = 2.0
MAX_WAITING_IN_SILENCE = 64


class HashiCorpStore:
    def __init__(self, spec: HashiCorpSpec) -> None:
        """Raises ConfigError. It does not contact the server, which may come up after the host."""
        try:
            self._connection = Connection(spec)
            # A file may yet be written by an agent beside the host, but a variable cannot appear.
            for source in spec.sources():
                if source.env:
                    read_source(source)
        except ConfigError as error:
            raise ConfigError(f'store "{spec.name}": {error.message}', error.hint) from None
        self._login = Login(spec.login, self._connection)
        self._kv = KeyValues(spec, self._connection, self._login)
        self._cache = Cache(spec.cache_seconds)
        self._refresher = SharedRefresher(self._kv, self._take_up, self._current)
        self.reloads: Mapping[str, int] = {}
        self.refreshes = self._refresher.refreshes
        self._reads: dict[str, asyncio.Task[Answer]] = {}
        self._waiting_in_silence = 0
        # A refresh may outlast the cache, so the latest answers about these ids are kept here.
        self._refreshing: Counter[str] = Counter()
        self._latest: dict[str, Answer] = {}

    @property
    def entries(self) -> Mapping[str, Entry]:
        return self._cache.entries

    async def find(self, entry_id: str) -> Entry:
        if not is_plain_path(path_of(entry_id)):
            raise CredentialAbsent(f"which cannot be in {self._connection.name}: {PATH_RULE}")
        answer = self._cache.get(entry_id) or await self._wait_for_read(entry_id)
        if isinstance(answer, Exception):
            # Raising the same object again and again would make its traceback grow.
            raise type(answer)(*answer.args)
        return answer

    def needs_refresh(self, entry: Entry) -> bool:
        return self._refresher.needs_refresh(entry)

    async def refresh(self, entry_id: str) -> Entry:
        try:
            entry = await self.find(entry_id)
        except (CredentialAbsent, CredentialMalformed):
            raise self._removed(entry_id) from None
        self._refreshing[entry_id] += 1
        self._latest.setdefault(entry_id, entry)
        try:
            return await self._refresher.refresh(entry_id)
        finally:
            self._refreshing[entry_id] -= 1
            if not self._refreshing[entry_id]:
                del self._refreshing[entry_id], self._latest[entry_id]

    async def put(self, entry: Entry) -> None:
        async with self._writing(entry.id) as path:
            await self._kv.write(path, document_of(entry))

    async def delete(self, entry_id: str) -> bool:
        async with self._writing(entry_id) as path:
            # If only the latest version was deleted, the earlier ones still hold secrets.
            if not (await self._kv.read(path)).number:
                return False
            await self._kv.destroy(path)
            return True

    async def watch(self) -> None:
        await self._login.keep_alive()

    async def close(self) -> None:
        await self._refresher.close()
        for read in self._reads.values():
            read.cancel()
        await self._login.close()
        await self._connection.close()

    async def _wait_for_read(self, entry_id: str) -> Answer:
        """Waits for the one read that all callers of this id share."""
        self._refuse_a_crowd()
        read = self._reads.get(entry_id)
        if read is None:
            read = self._reads[entry_id] = asyncio.create_task(self._read(entry_id))
        await asyncio.wait([read], timeout=SILENCE_SECONDS)
        if read.done():
            return read.result()
        self._refuse_a_crowd()
        self._waiting_in_silence += 1
        try:
            return await asyncio.shield(read)
        finally:
            self._waiting_in_silence -= 1

    def _refuse_a_crowd(self) -> None:
        is_silent = monotonic() - self._connection.last_reply_at >= SILENCE_SECONDS
        if is_silent and self._waiting_in_silence >= MAX_WAITING_IN_SILENCE:
            raise CredentialUnavailable(f"{self._connection.name} is not answering")

    async def _read(self, entry_id: str) -> Answer:
        answer: Answer
        try:
            answer = self._answer(entry_id, (await self._kv.read(path_of(entry_id))).data)
        except CredentialUnavailable as error:
            answer = error
        finally:
            # A write in the meantime has taken this read out, because its answer may be older.
            is_latest = self._reads.get(entry_id) is asyncio.current_task()
            if is_latest:
                del self._reads[entry_id]
        if is_latest and type(answer) is not CredentialUnavailable:
            self._remember(entry_id, answer)
        return answer

    def _answer(self, entry_id: str, data: dict[str, Any] | None) -> Answer:
        if data is None:
            location = self._kv.location(path_of(entry_id))
            return CredentialAbsent(f"but {self._connection.name} has no secret {location}")
        try:
            return entry_of(entry_id, data)
        except CredentialMalformed as error:
            return CredentialMalformed(str(error))  # Its traceback would keep the secret alive.

    def _remember(self, entry_id: str, answer: Answer) -> None:
        self._reads.pop(entry_id, None)
        self._cache.set(entry_id, answer)
        if entry_id in self._refreshing:
            self._latest[entry_id] = answer

    def _take_up(self, entry_id: str, data: dict[str, Any] | None) -> Entry | None:
        self._remember(entry_id, answer := self._answer(entry_id, data))
        return answer if isinstance(answer, Entry) else None

    def _current(self, entry_id: str) -> Entry:
        answer = self._latest[entry_id]
        if isinstance(answer, Entry):
            return answer
        raise Denied(*answer.args) if isinstance(answer, Denied) else self._removed(entry_id)

    def _removed(self, entry_id: str) -> CredentialExpired:
        return CredentialExpired(f'credential "{entry_id}" is no longer in {self._connection.name}')

    @contextlib.asynccontextmanager
    async def _writing(self, entry_id: str) -> AsyncIterator[str]:
        """Yields the id's path, and then forgets the id, since even a failed write may count."""
        path = path_of(entry_id)
        if not is_plain_path(path):
            raise UnfitId(f"{self._connection.name} cannot have this id", PATH_RULE)
        try:
            async with self._refresher.lock(entry_id):
                yield path
        except Denied as error:
            raise UserError(str(error)) from None
        finally:
            self._reads.pop(entry_id, None)
            self._cache.forget(entry_id)
