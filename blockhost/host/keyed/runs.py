"""Starts, follows, inspects and cancels keyed runs."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from time import monotonic

from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.host.keyed.audience import HOST_LOST, Audience, final_frame
from blockhost.host.keyed.follower import OUT_OF_REACH, Follower
from blockhost.host.keyed.recorder import Recorder
from blockhost.host.keyed.requests import Requests, is_same
from blockhost.host.run import Admitted, Run, Shared
from blockhost.host.sink import KeyedSink
from blockhost.ipc import frames
from blockhost.model.callers import Caller
from blockhost.model.catalog import BlockDescription
from blockhost.model.keyed import RunState, RunStatus, StoreSettings
from blockhost.model.outcome import ErrorCode, Failure
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.storage.runs import tables
from blockhost.storage.runs.database import StoreUnavailable, StoreUnusable
from blockhost.storage.runs.opening import database_for
from blockhost.storage.runs.records import Chunk, Claim, Ending, StoredRun, StoreFull
from blockhost.storage.runs.state import StoredState
from blockhost.storage.runs.store import RunStore

STORE_DOWN = Refusal(
    RefusalReason.UNAVAILABLE, "the run store is unavailable; the host's log says why"
)
_LEAVING = Refusal(
    RefusalReason.UNAVAILABLE, "the host is shutting down; send the request again to follow the run"
)
_CANCELLED = Failure(ErrorCode.CANCELLED, "a caller cancelled the run")
_NOT_BEGUN = Failure(
    ErrorCode.INTERNAL, "the run store failed before the block began", retryable=True
)
_CANCEL_WAIT_SECONDS, _CANCEL_POLL_SECONDS = 5.0, 0.025
# Followers take no slot, but each may hold a window of frames.
_FOLLOWERS_FOR_EACH_SLOT, _MIN_FOLLOWERS = 4, 1024


def stored_key(caller: Caller, key: str) -> bytes:
    # No UTF-8 text has this byte.
    return caller.name.encode() + b"\xff" + key.encode()


def conflict(key: str) -> Refusal:
    return Refusal(
        RefusalReason.ALREADY_EXISTS,
        f'the idempotency key "{key}" belongs to a request with another block, input, '
        "credentials or user_id; use a new key for new work, or attach to the run by its key",
    )


class KeyedRuns:
    """Starts and follows keyed runs, as the store's `Listener`. The host has checked each call."""

    def __init__(self, settings: StoreSettings, shared: Shared, max_runs: int) -> None:
        self._database = database_for(settings)
        self.store = RunStore(self._database, settings, self)
        self.state = StoredState(self.store)
        self.calls: Counter[str] = Counter()
        self._shared = shared
        self._recorders: dict[int, Recorder] = {}
        """This host's runs whose endings have not been committed."""
        self._claims = 0
        self.audience = Audience(self.store, self._recorders)
        self._max_followers = max(_MIN_FOLLOWERS, _FOLLOWERS_FOR_EACH_SLOT * max_runs)
        self._crowded = Refusal(
            RefusalReason.UNAVAILABLE,
            f"{self._max_followers:,} calls are following keyed runs, which is the most; read "
            "them to their end or cancel them, or raise --max-runs",
        )
        self.requests = Requests(shared.files)

    async def open(self) -> None:
        """Connects to the store that the operator has named. Raises ConfigError."""
        try:
            await self.store.open()
        except StoreUnusable as error:
            message = f"cannot use the run store {self._database.name}: {error}"
            raise ConfigError(message, error.hint) from None

    async def close(self) -> None:
        self.audience.close()
        self.requests.close()
        await self.store.close()

    @property
    def is_busy(self) -> bool:
        """Whether a run's ending has yet to be stored, or to reach a caller who is reading."""
        if self.store.is_given_up:
            return False
        return bool(self._claims or self._recorders) or self.audience.has_ended_runs

    @property
    def has_runs(self) -> bool:
        return bool(self._recorders)

    def interrupt_followers(self) -> None:
        self.audience.interrupt(_LEAVING)

    # Starting and attaching.

    async def start(
        self,
        call: Admitted,
        input: Input,
        sink: KeyedSink,
        free_slot: Callable[[], None],
        index: int | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> Follower | Refusal:
        """Begins the run unless its key has one, and follows whichever it is.

        The caller has taken a slot. `free_slot` is called once, when no run needs it any more.
        """
        if self.audience.count >= self._max_followers:  # A follower may outlast its run's slot.
            free_slot()
            return self._crowded
        spec, block = call.spec, call.block
        recorder = Recorder(self.store, self.audience, free_slot)
        key = stored_key(spec.caller, spec.idempotency_key)
        try:
            request = await self.requests.hash(block, key, spec, input)
            claim, answer = self._claim(call, input, index, recorder, key, request)
        except BaseException as error:
            recorder.release()
            if isinstance(error, StoreFull):
                full = Refusal(RefusalReason.RESOURCE_EXHAUSTED, str(error))
                return await self.repeat(block, spec, input, sink, full, index, on_close)
            if isinstance(error, StoreUnavailable):
                return STORE_DOWN
            raise
        found = await answer
        if isinstance(found, Exception):
            return STORE_DOWN
        if found:
            if not is_same(found.request, request):
                return conflict(spec.idempotency_key)
            return self.attach(found, spec, sink, index, on_close)
        self.calls["started"] += 1
        follower = self._follow(claim.id, spec, sink, index, on_close)
        follower.begin(frames.started(claim.run_id, block.id))
        follower.learn(recorder.size, b"")
        return follower

    def _claim(
        self,
        call: Admitted,
        input: Input,
        index: int | None,
        recorder: Recorder,
        key: bytes,
        request: bytes,
    ) -> "tuple[Claim, asyncio.Future[StoredRun | Exception | None]]":
        """Asks for the key. If it is granted the run begins, even if its caller has left."""
        shared = self._shared
        spec = (
            replace(call.spec, heartbeat_interval=0.0)
            if call.spec.heartbeat_interval
            else call.spec
        )
        own = Admitted(spec, call.block, call.pool, recorder, store=self.store)
        run = Run(shared, own, index, _ignore)
        answer: asyncio.Future[StoredRun | Exception | None] = shared.loop.create_future()

        def on_answer(found: StoredRun | Exception | None) -> None:
            self._claims -= 1
            del claim.on_answer  # The cycle would keep a large input until the next collection.
            if not answer.done():
                answer.set_result(found)
            if found:
                return recorder.release()
            recorder.id, recorder.run = claim.id, run
            self._recorders[claim.id] = recorder
            own.state = StoredState(self.store, self.store.host)
            run.begin(input)
            if shared.stop_reason:
                run.stop(shared.stop_reason)

        claim = Claim(key, request, run.id, call.block.id, on_answer)
        self.store.claim(claim)
        self._claims += 1
        return claim, answer

    async def repeat(
        self,
        block: BlockDescription,
        spec: RunSpec,
        input: Input,
        sink: KeyedSink,
        otherwise: Refusal,
        index: int | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> Follower | Refusal:
        """Attaches a request that cannot begin a run just now, if it has begun one before."""
        found = await self.find(spec.caller, spec.idempotency_key)
        if isinstance(found, Refusal):
            return otherwise
        key = stored_key(spec.caller, spec.idempotency_key)
        if not is_same(found.request, await self.requests.hash(block, key, spec, input)):
            return conflict(spec.idempotency_key)
        return self.attach(found, spec, sink, index, on_close)

    def attach(
        self,
        run: StoredRun,
        spec: RunSpec,
        sink: KeyedSink,
        index: int | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> Follower | Refusal:
        if self.audience.count >= self._max_followers:
            return self._crowded
        self.calls["attached"] += 1
        if (log := self._shared.telemetry.log).level <= logging.DEBUG:
            fields = {"run_id": run.run_id, "idempotency_key": spec.idempotency_key}
            log.write(logging.DEBUG, "attached to a run", fields | spec.caller.log_fields())
        follower = self._follow(run.id, spec, sink, index, on_close)
        follower.begin(frames.attached(run.run_id, run.block_id))
        recorder = self._recorders.get(run.id)
        # A reader may see a commit before the recorder hears of it, or the other way round.
        follower.learn(max(run.size, recorder.size if recorder else 0), final_frame(run))
        return follower

    def _follow(
        self,
        run: int,
        spec: RunSpec,
        sink: KeyedSink,
        index: int | None,
        on_close: Callable[[], None] | None,
    ) -> Follower:
        def leave(follower: Follower) -> None:
            self.audience.remove(follower)
            if on_close:
                on_close()

        follower = Follower(self.store, run, spec, sink, index, leave)
        self.audience.add(follower)
        return follower

    # Inspecting and cancelling.

    async def find(self, caller: Caller, key: str) -> StoredRun | Refusal:
        try:
            found = await self.store.call(tables.find, [stored_key(caller, key)])
        except StoreUnavailable:
            return STORE_DOWN
        if found:
            return found[0]
        message = (
            f'no run has the idempotency key "{key}"; it may have expired (--keep-runs), '
            "or have ended before its block began"
        )
        return Refusal(RefusalReason.NOT_FOUND, message)

    def status_of(self, run: StoredRun) -> RunStatus:
        state = RunState(run.state)
        return RunStatus(run.run_id, run.block_id, state, run.outputs, final_frame(run))

    async def cancel(self, run: StoredRun, caller: Caller, key: str) -> RunStatus | Refusal:
        """Stops the run, and returns its status once it has ended, or after a few seconds."""
        if run.state != RunState.RUNNING:
            return self.status_of(run)
        if run.id in self._recorders:
            self.on_cancel(run.id)
        else:
            try:
                await self.store.call(tables.ask_to_cancel, run.id)
            except StoreUnavailable:
                return STORE_DOWN
        fields = {"run_id": run.run_id, "idempotency_key": key, **caller.log_fields()}
        if (log := self._shared.telemetry.log).level <= logging.INFO:
            log.write(logging.INFO, "asked to cancel a run", fields)
        give_up_at, pause = monotonic() + _CANCEL_WAIT_SECONDS, _CANCEL_POLL_SECONDS / 4
        with contextlib.suppress(StoreUnavailable):
            while run.state == RunState.RUNNING and monotonic() < give_up_at:
                await asyncio.sleep(pause := min(2 * pause, 4 * _CANCEL_POLL_SECONDS))
                run = (await self.store.call(tables.find_by_id, [run.id]) or [run])[0]
        return self.status_of(run)

    # Events from the store.

    def on_stored(self, records: Sequence[Chunk | Ending]) -> None:
        for record in records:
            if isinstance(record, Chunk):
                self._recorders[record.run].on_stored(record)
            elif recorder := self._recorders.pop(record.run, None):
                recorder.release()
                for follower in self.audience.of(record.run):
                    follower.learn(recorder.size, recorder.final)
                del recorder.run  # The two refer to each other.

    def on_cancel(self, run: int) -> None:
        if recorder := self._recorders.get(run):
            recorder.run.stop(_CANCELLED)

    def on_declared_lost(self) -> None:
        recorders = list(self._recorders.values())
        self._recorders.clear()
        for recorder in recorders:
            recorder.drop(HOST_LOST)
        self.audience.watch_store()

    def on_long_outage(self) -> None:
        for recorder in self._recorders.values():
            recorder.run.stop(HOST_LOST)
            if recorder.final:  # Its ending waits for the store, but other runs need its slot.
                recorder.release()
        self.audience.interrupt(OUT_OF_REACH)

    def unbegun(self, run: int) -> Ending:
        return Ending(run, RunState.FAILED, frames.error(_NOT_BEGUN, False, b""), frees_key=True)


def _ignore(run: Run) -> None:
    pass
