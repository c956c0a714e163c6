"""Starts the items of a batch, no faster than the caller takes their results."""

import logging
from collections.abc import Sequence
from time import monotonic

from blockhost.host.admission import Slots
from blockhost.host.run import Admitted, Run, Shared
from blockhost.ipc import frames
from blockhost.model.ids import new_id_stem
from blockhost.model.outcome import Failure
from blockhost.model.run import Input

_GIVEN_UP_AT_ONCE = 10_000


class Batch:
    """The transport closes each item's handle once its final frame has left, and then calls
    `advance`. An item keeps its slot until then, so that unread results cannot pile up."""

    def __init__(
        self, shared: Shared, call: Admitted, inputs: Sequence[Input], slots: Slots, granted: int
    ) -> None:
        self._concurrency = granted
        self._shared = shared
        self._call = call
        self._inputs = inputs
        self._slots = slots
        self._open: set[Run | _Unbegun] = set()
        self._next = 0
        self._release_files = shared.files.hold(call.block, inputs)
        self._began = monotonic()

    @property
    def is_finished(self) -> bool:
        """Whether the final frame of every item has left."""
        return not self._open and self._next == len(self._inputs)

    def advance(self) -> None:
        """Starts as many items as there is room for. The first call starts the batch."""
        if self._shared.stop_reason:
            return self._give_up(self._shared.stop_reason)
        for index in self._take_indexes(self._concurrency):
            run = Run(self._shared, self._call, index, self._open.discard)
            self._open.add(run)
            run.begin(self._inputs[index])

    def close(self) -> None:
        """Cancels the items that have not ended, and frees the batch's slots. Call it once."""
        self._slots.give_back(self._concurrency)
        if self._release_files:
            self._release_files()
        finished = self._next - len(self._open)
        for run in list(self._open):
            run.close()
        log_batch(self._shared, self._call, len(self._inputs), finished, self._began)

    def _take_indexes(self, most_open: int) -> range:
        room = max(0, most_open - len(self._open))
        indexes = range(self._next, min(len(self._inputs), self._next + room))
        self._next = indexes.stop
        return indexes

    def _give_up(self, reason: Failure) -> None:
        """Sends the remaining items only their frames, because the host is about to exit."""
        block, sink, counts = self._call.block, self._call.sink, self._shared.telemetry.counts
        final = frames.error(reason, False, b"")
        for index in self._take_indexes(_GIVEN_UP_AT_ONCE):
            item = _Unbegun(index, self._open)
            sink.on_started(item, frames.started(new_id_stem() + "0", block.id))
            sink.on_final(item, final)
            if counts:
                counts.add_run(block.name, reason.code.name, 0)


def log_batch(shared: Shared, call: Admitted, inputs: int, finished: int, began: float) -> None:
    log, spec = shared.telemetry.log, call.spec
    if inputs and log.level <= logging.INFO:
        fields = {
            "block": call.block.name,
            **spec.caller.log_fields(),
            **({"idempotency_key": spec.idempotency_key} if spec.idempotency_key else {}),
            **spec.context.ids(),
            "inputs": inputs,
            "finished": finished,
            "ms": round((monotonic() - began) * 1000, 1),
        }
        log.write(logging.INFO, "batch ended", fields)


class _Unbegun:
    """The handle of an item that will never run."""

    def __init__(self, index: int, open_items: "set[Run | _Unbegun]") -> None:
        self.index = index
        self._open_items = open_items
        open_items.add(self)

    def acknowledge(self, size: int) -> None:
        pass

    def close(self) -> None:
        self._open_items.discard(self)
