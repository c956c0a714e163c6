"""Feeds a batch's inputs to the pool, no faster than the caller takes the results."""

import logging
from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING

from blockhost.server.refusal import Context
from blockhost.server.request import Request
from blockhost.server.run import Run
from blockhost.server.stream import Stream

if TYPE_CHECKING:
    from blockhost.server.host import Host

MAX_INPUTS = 100_000
DEFAULT_CONCURRENCY = 128


class Batch:
    def __init__(self, host: "Host", request: Request, inputs: Sequence[str], slots: int) -> None:
        self._host = host
        self._request = request
        self._inputs = inputs
        self._slots = slots
        self._stream = Stream(batched=True)
        # An item keeps its slot until its last frame has left, so unread results cannot pile up.
        self._unsent: set[Run] = set()
        self._next = 0

    async def serve(self, context: Context) -> bytes:
        """Writes every response but the last, which it returns."""
        began = monotonic()
        try:
            self._fill()
            while True:
                response = await self._stream.next()
                self._fill()
                if not self._unsent:
                    return response
                await context.write(response)
        finally:
            self._stream.close()
            for run in self._unsent:
                run.abandon()
            self._log(monotonic() - began)

    def _fill(self) -> None:
        # Once the host has stopped, the rest only need their final frames, and quickly.
        limit = 1024 if self._host.stop_reason else self._slots
        stop = min(len(self._inputs), self._next + limit - len(self._unsent))
        for index in range(self._next, stop):
            run = Run(self._host, self._request, self._stream, batched=True)
            run.index, run.on_sent = index, self._unsent.discard
            self._unsent.add(run)
            self._next = index + 1
            run.begin(self._inputs[index])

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
