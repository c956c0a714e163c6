"""A batch with an idempotency key. Item N is the keyed run `KEY/N`."""

import asyncio
import logging
from collections.abc import Sequence
from time import monotonic

from msgspec.structs import replace

from blockhost.host.admission import Slots
from blockhost.host.batch import log_batch
from blockhost.host.keyed.follower import Follower
from blockhost.host.keyed.requests import is_same
from blockhost.host.keyed.runs import STORE_DOWN, KeyedRuns, conflict, stored_key
from blockhost.host.run import Admitted, Shared
from blockhost.host.sink import KeyedSink
from blockhost.model.outcome import HOST_FAILED
from blockhost.model.run import Input, Refusal, RefusalReason
from blockhost.storage.runs import tables
from blockhost.storage.runs.database import StoreUnavailable

_CHECKED_AT_ONCE = 500
_LEAVING = "the host is shutting down"


async def check_items(runs: KeyedRuns, call: Admitted, inputs: Sequence[Input]) -> Refusal | None:
    """Refuses a batch in which the key of any item belongs to another request."""
    spec = call.spec
    for start in range(0, len(inputs), _CHECKED_AT_ONCE):
        indexes = range(start, min(len(inputs), start + _CHECKED_AT_ONCE))
        keys = {stored_key(spec.caller, f"{spec.idempotency_key}/{n}"): n for n in indexes}
        try:
            found = {run.key: run for run in await runs.store.call(tables.find, list(keys))}
        except StoreUnavailable:
            return STORE_DOWN
        if len(found) < len(keys) and not runs.store.takes_keys:
            return Refusal(RefusalReason.RESOURCE_EXHAUSTED, runs.store.no_room)
        for key, n in keys.items():
            if run := found.get(key):
                request = await runs.requests.hash(call.block, key, spec, inputs[n])
                if not is_same(run.request, request):
                    return conflict(f"{spec.idempotency_key}/{n}")
    return None


class KeyedBatch:
    """A `BatchHandle` whose items outlive its call. Once the call has ended, no more begin.

    An item that this host can neither begin nor follow may have run elsewhere, so it gets no final
    frame. The call is interrupted instead, once the items in progress have ended.
    """

    index = None

    def __init__(
        self,
        runs: KeyedRuns,
        shared: Shared,
        call: Admitted,
        inputs: Sequence[Input],
        sink: KeyedSink,
        slots: Slots,
        granted: int,
    ) -> None:
        self._runs, self._shared, self._call, self._sink = runs, shared, call, sink
        self._inputs, self._slots, self._concurrency = inputs, slots, granted
        self._open: dict[int, Follower | asyncio.Task[None]] = {}
        self._running = self._next = self._finished = 0
        self._is_closed = False
        self._obstacle: Refusal | None = None
        self._release_files = shared.files.hold(call.block, inputs)
        self._began = monotonic()

    @property
    def is_finished(self) -> bool:
        return self._finished == len(self._inputs)

    def advance(self) -> None:
        if self._shared.stop_reason and self._next < len(self._inputs):
            self._obstacle = self._obstacle or Refusal(RefusalReason.UNAVAILABLE, _LEAVING)
        if self._obstacle:
            if not self._open:
                advice = "; send the batch again to run the items that had not begun"
                reason = self._obstacle._replace(message=self._obstacle.message + advice)
                self._sink.on_interrupted(self, reason)
            return
        while len(self._open) < self._concurrency and self._next < len(self._inputs):
            self._open[self._next] = asyncio.create_task(self._start(self._next))
            self._next += 1

    async def _start(self, index: int) -> None:
        def on_close() -> None:
            self._finished += 1
            self._open.pop(index, None)

        spec = self._call.spec
        item = replace(spec, idempotency_key=f"{spec.idempotency_key}/{index}")
        call, input = replace(self._call, spec=item), self._inputs[index]
        self._running += 1
        try:
            started = await self._runs.start(call, input, self._sink, self._free, index, on_close)
        except Exception:
            logging.getLogger("blockhost").exception("could not begin a run")
            started = Refusal(RefusalReason.UNAVAILABLE, HOST_FAILED.message)
        if isinstance(started, Refusal):
            del self._open[index]
            self._obstacle = self._obstacle or started
            self.advance()
        elif index in self._open:
            self._open[index] = started

    def _free(self) -> None:
        self._running -= 1
        if self._is_closed:
            self._slots.give_back(1)

    def acknowledge(self, size: int) -> None:
        """The batch has no frames of its own."""

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._slots.give_back(self._concurrency - self._running)
        if self._release_files:
            self._release_files()
        log_batch(self._shared, self._call, len(self._inputs), self._finished, self._began)
        for item in list(self._open.values()):
            if isinstance(item, Follower):
                item.close()
            else:
                item.cancel()
