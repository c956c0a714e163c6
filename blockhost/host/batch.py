"""Feeds a batch's inputs to the pool, no faster than the caller takes the results."""

import logging
from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING

from blockhost.host.request import Request
from blockhost.host.run import Run
from blockhost.ipc import frames
from blockhost.model.outcome import Failure
from blockhost.server.grpc.refusal import Context
from blockhost.server.grpc.stream import Stream

if TYPE_CHECKING:
    from blockhost.host.host import Host

DEFAULT_CONCURRENCY = 128
_GIVEN_UP_AT_ONCE = 10_000


class _Unbegun:
    """The frames of an item that will never run."""

    def __init__(self, index: int) -> None:
        self.index, self.size = index, 0
        self.frames: list[bytes] = []

    def on_taken(self, size: int) -> None:
        pass


class Batch:
    def __init__(self, host: "Host", request: Request, inputs: Sequence[str], slots: int) -> None:
        self._host = host
        self._request = request
        self._inputs = inputs
        self.slots = slots
        # Half the items keep the workers busy while the other half are sent and replaced.
        self._stream = Stream(batched=True, quorum=slots // 2)
        # An item keeps its slot until its last frame has left, so unread results cannot pile up.
        self._unsent: set[Run] = set()
        self._next = 0

    async def serve(self, context: Context) -> bytes:
        """Writes every response but the last, which it returns."""
        if not self._inputs:
            return b""
        began = monotonic()
        try:
            self._fill()
            while True:
                response = await self._stream.next()
                self._fill()
                if not (self._unsent or self._stream.sources):
                    return response
                await context.write(response)
        finally:
            self._stream.close()
            for run in self._unsent:
                run.abandon()
            self._log(monotonic() - began)

    def _fill(self) -> None:
        if self._host.stop_reason:
            return self._give_up(self._host.stop_reason)
        stop = min(len(self._inputs), self._next + self.slots - len(self._unsent))
        for index in range(self._next, stop):
            run = Run(self._host, self._request, self._stream, batched=True)
            run.index, run.on_sent = index, self._unsent.discard
            self._unsent.add(run)
            self._next = index + 1
            run.begin(self._inputs[index])

    def _give_up(self, reason: Failure) -> None:
        """The host is about to exit, and the rest need only their frames, as fast as can be."""
        block = self._request.block
        final = frames.error(reason, False, b"")
        stop = min(len(self._inputs), self._next + _GIVEN_UP_AT_ONCE - len(self._stream.sources))
        for index in range(self._next, stop):
            started = frames.started(self._request.new_ids()[0], block.id)
            self._stream.add(_Unbegun(index), [started, final], 0)
            self._next = index + 1
            if self._host.metrics:
                self._host.metrics.count_run(block.name, reason.code.name, 0)

    def _log(self, seconds: float) -> None:
        log = self._host.log
        if log.level <= logging.INFO:
            fields = {
                "block": self._request.block.name,
                **self._request.given_ids(),
                "inputs": len(self._inputs),
                "finished": self._next - len(self._unsent),
                "ms": round(seconds * 1000, 1),
            }
            log.write(logging.INFO, "batch ended", fields)
