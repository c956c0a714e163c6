"""The run store as the event loop sees it. Writes are gathered, and committed in groups."""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from blockhost.model.keyed import StoreSettings
from blockhost.storage.runs import tables
from blockhost.storage.runs.database import Connection, Database, StoreUnavailable, StoreUnusable
from blockhost.storage.runs.records import Chunk, Claim, DeclaredLost, Ending, StoredRun, StoreFull
from blockhost.storage.runs.threads import Threads

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("blockhost.store")

_GROUP_BYTES, _GROUP_RECORDS = 8 << 20, 2000
_RETRY_SECONDS = 0.2
_CANCELS_SECONDS, _UPKEEP_SECONDS = 0.25, 1.0
_CLOSE_SECONDS = 2.0


class Listener(Protocol):
    @property
    def has_runs(self) -> bool: ...

    def on_stored(self, records: Sequence[Chunk | Ending]) -> None:
        """These have been committed. They come in the order in which they were given."""

    def on_cancel(self, run: int) -> None:
        """Another host asks for this run to be cancelled. It may ask again."""

    def on_declared_lost(self) -> None:
        """The store has ended all of this host's runs, and what was not committed is dropped."""

    def on_long_outage(self) -> None:
        """The store has been out of reach for so long that nobody should wait for it."""

    def unbegun(self, run: int) -> Ending:
        """Returns the ending for a claim that was refused, but may have been committed."""


class RunStore:
    def __init__(self, database: Database, settings: StoreSettings, listener: Listener) -> None:
        self.settings = settings
        self.host = 0
        """This host's id in the store, or 0 while it has none."""
        self.problem = ""
        """Why the store is unavailable, or "" if it is not."""
        # Runs outlast a restart of the database, but not for ever, since nobody could cancel them.
        self.longest_outage = 4 * settings.lost_after
        self.used_bytes = 0
        self.runs_declared_lost = 0
        self.no_room = (
            f"the run store is full (--max-state-memory {settings.max_memory:,}); raise that, "
            "lower --keep-runs, or keep the store on disk with --state sqlite:PATH"
        )
        self._database, self._listener = database, listener
        self._capacity = settings.max_memory if settings.is_in_memory else math.inf
        self._lease_ms = int(settings.lost_after * 1000)
        self._keep_ms = int(settings.keep_runs * 1000)
        self._writer = Threads(database, 1)
        self._readers = Threads(database, database.readers) if database.readers else self._writer
        self._claims: list[Claim] = []
        self._records: deque[Chunk | Ending] = deque()
        self._queued_bytes = 0
        self._last_run = 0
        self._has_work = asyncio.Event()
        self._written_at = self._in_touch_since = self._failing_since = monotonic()
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        """Connects for the first time, and starts. Raises StoreUnusable."""
        try:
            await self._register()
        except StoreUnusable:
            raise
        except StoreUnavailable as error:
            self._note_outage(error)
        self.start()

    def start(self) -> None:
        self._has_work.set()
        chores = [self._write(), self._repeat(_UPKEEP_SECONDS, self._expire)]
        if not self.settings.is_in_memory:
            interval = min(_UPKEEP_SECONDS, self.settings.lost_after / 5)
            chores += (
                self._stay_alive(),
                self._repeat(interval, self._find_lost_hosts),
                self._repeat(_CANCELS_SECONDS, self._fetch_cancels),
            )
        self._tasks = list(map(asyncio.create_task, chores))

    async def close(self) -> None:
        """Takes this host out of the store, so that nobody waits for its unended runs."""
        for task in self._tasks:
            task.cancel()
        if self.host and not self.problem:
            with contextlib.suppress(StoreUnavailable, TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._writer.call(tables.leave, self.host, self._keep_ms)
        await asyncio.gather(
            *(each.close(_CLOSE_SECONDS) for each in {self._writer, self._readers})
        )
        self._database.close()

    async def call(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs one of the functions that take a connection. Raises StoreUnavailable."""
        if self.problem:
            raise StoreUnavailable(self.problem)
        try:
            return await self._readers.call(work, *args, **kwargs)
        except StoreUnavailable as error:
            if not self.problem:
                log.warning("a request to the run store failed: %s", error)
            self._has_work.set()  # The next write shows whether the store is down.
            raise

    # Only the store in memory counts its room. New keys stop at three quarters of it, so that
    # the runs that have begun can finish, and outputs leave the last eighth to block state.

    @property
    def takes_keys(self) -> bool:
        return self.used_bytes + self._queued_bytes < self._capacity * 3 / 4

    @property
    def room_for_outputs(self) -> float:
        return self._capacity * 7 / 8 - self.used_bytes - self._queued_bytes

    def take_room_for_state(self, size: int) -> bool:
        """Returns whether a value fits. If so, it counts until the store is next measured."""
        if not self.settings.is_in_memory:
            return True
        self._has_work.set()  # Each write measures the store.
        fits = self.used_bytes + self._queued_bytes + size <= self._capacity
        self.used_bytes += size * fits
        return fits

    # Writes.

    def claim(self, claim: Claim) -> None:
        """Queues a claim, which is answered later. Raises StoreUnavailable or StoreFull."""
        if self.problem:
            raise StoreUnavailable(self.problem)
        if not self.takes_keys:
            raise StoreFull(self.no_room)
        self._claims.append(claim)
        self._has_work.set()

    def append(self, record: Chunk | Ending) -> None:
        """Queues a record. It is tried until it is committed, or this host is declared lost."""
        self._records.append(record)
        self._queued_bytes += _size(record)
        self._has_work.set()

    async def _write(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            try:
                if not self.host:
                    await self._register()
                await self._write_group()
            except DeclaredLost:
                self._start_afresh()
            except Exception as error:
                self._note_outage(error)
                await asyncio.sleep(_RETRY_SECONDS)
            if self._records or self._claims or self.problem or not self.host:
                self._has_work.set()

    async def _register(self) -> None:
        self.host, lost = await self._writer.call(
            tables.register, self._database, self._lease_ms, self._keep_ms
        )
        self._last_run = self.host << tables.RUN_BITS
        self._in_touch_since = monotonic()
        self._note_lost(lost)

    async def _write_group(self) -> None:
        claims, self._claims = self._claims, []
        for claim in claims:
            claim.id = self._last_run = self._last_run + 1
        records, size = self._next_records()
        began = monotonic()
        try:
            holders, used = await self._writer.call(self._commit, self.host, claims, records)
        except Exception:
            for claim in claims:
                self.append(self._listener.unbegun(claim.id))
            self._claims += claims
            raise
        for _ in records:
            self._records.popleft()
        self._queued_bytes -= size
        self.used_bytes = used or self.used_bytes
        self._note_success(began)
        self._listener.on_stored(records)
        for claim in claims:
            holder = holders.get(claim.key)
            if holders and holder is None:
                self._claims.append(claim)
            else:
                claim.on_answer(None if holder is None or holder.id == claim.id else holder)

    def _next_records(self) -> tuple[list[Chunk | Ending], int]:
        records, size = [], 0
        for record in self._records:
            records.append(record)
            size += _size(record)
            if size >= _GROUP_BYTES or len(records) >= _GROUP_RECORDS:
                break
        return records, size

    def _commit(
        self, db: Connection, host: int, claims: list[Claim], records: list[Chunk | Ending]
    ) -> tuple[dict[bytes, StoredRun | None], int]:
        holders = tables.write(db, host, self._lease_ms, self._keep_ms, claims, records)
        return holders, db.used_bytes() if self.settings.is_in_memory else 0

    # Outages.

    @property
    def may_be_lost(self) -> bool:
        """Whether another host may have declared this one lost, as after a pause."""
        is_silent = monotonic() - self._written_at > self.settings.lost_after
        return is_silent and not self.settings.is_in_memory

    async def wait_until_in_touch(self) -> None:
        while self.may_be_lost:
            self._has_work.set()
            await asyncio.sleep(_RETRY_SECONDS)

    @property
    def is_given_up(self) -> bool:
        return bool(self.problem) and monotonic() - self._failing_since > self.longest_outage

    def _note_success(self, began: float) -> None:
        if self.problem:
            log.info("the run store is available again")
        if self.problem or began - self._written_at > self.settings.lost_after / 2:
            self._in_touch_since = monotonic()
        self.problem, self._written_at = "", began

    def _note_outage(self, error: Exception) -> None:
        if not self.problem:
            log.error(
                "the run store (%s) is unavailable, so new keyed runs are refused: %s",
                self._database.name,
                error,
                exc_info=None if isinstance(error, StoreUnavailable) else error,
            )
            self._failing_since = monotonic()
        self.problem = str(error) or type(error).__name__
        self._refuse_claims()
        if self.is_given_up:
            self._listener.on_long_outage()

    def _start_afresh(self) -> None:
        log.error(
            "this host was declared lost, having been silent for longer than --host-lost-after; "
            "its keyed runs have ended with HOST_LOST, and their blocks are being stopped"
        )
        self.host = self._queued_bytes = 0
        self._records.clear()
        self._refuse_claims()
        self._listener.on_declared_lost()

    def _refuse_claims(self) -> None:
        claims, self._claims = self._claims, []
        for claim in claims:
            claim.on_answer(StoreUnavailable())

    def _note_lost(self, runs: int) -> None:
        if runs:
            self.runs_declared_lost += runs
            log.warning("a host was lost; keyed runs that ended with HOST_LOST: %d", runs)

    # Upkeep.

    async def _stay_alive(self) -> None:
        while True:
            await asyncio.sleep(self.settings.lost_after / 5)
            self._has_work.set()  # Any write renews the host's time.

    async def _repeat(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except StoreUnavailable as error:
                log.debug("the run store's upkeep failed: %s", error)
                self._has_work.set()
            except Exception:
                log.exception("the run store's upkeep failed")

    async def _fetch_cancels(self) -> None:
        if self._listener.has_runs:
            for run in await self.call(tables.cancels_for, self.host):
                self._listener.on_cancel(run)

    async def _find_lost_hosts(self) -> None:
        # After an outage or a pause, every host gets time to show that it is alive.
        lease, now = self.settings.lost_after, monotonic()
        is_steady = now - self._in_touch_since > lease / 2 > now - self._written_at
        if is_steady and not self.problem:
            self._note_lost(await self._readers.call(tables.declare_lost, self.host, self._keep_ms))

    async def _expire(self) -> None:
        # This goes on during an outage, whose cause may be a full disk.
        while await self._readers.call(tables.expire):
            pass
        self.used_bytes = await self._readers.call(lambda db: db.used_bytes())


def _size(record: Chunk | Ending) -> int:
    return sum(map(len, record.frames)) if isinstance(record, Chunk) else len(record.final)
