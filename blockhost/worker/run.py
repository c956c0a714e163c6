"""One job inside a worker: the engine's events become records, at the pace the client reads."""

import asyncio
import functools
import pickle
from collections.abc import Awaitable
from time import monotonic

from blockhost.engine.execution import Arguments, Execution
from blockhost.ipc import frames, protocol
from blockhost.ipc.protocol import CREDIT_BYTES, HEADER, TICKET
from blockhost.model.policy import Policy
from blockhost.model.redaction import Redactor
from blockhost.sdk.block import Block
from blockhost.worker.attribution import Owner
from blockhost.worker.uplink import Uplink

# A block that yields without ever awaiting still lets its neighbours run this often.
_TURN_SECONDS = 0.002
# From this size on, a value is written where it lies instead of being copied behind its header.
LARGE_BYTES = 32 * 1024
# The front drops a record's header and adds a tag, and gives credit for what it sends.
_NOT_FORWARDED = HEADER.size - 1
# Enough for a private key.
_SHARED_SECRET_CHARACTERS = 8192


@functools.lru_cache(maxsize=4096)
def _between(name: str, size: int, redacted: bool) -> bytes:
    """What an output's record has between the job id and the value."""
    head = frames.output_head(name, size, False, redacted)
    return HEADER.pack(0, protocol.OUTPUT, len(head) + size)[TICKET.size :] + head


class ChildRun(Execution):
    had_large_value = False

    def __init__(self, job_id: int, uplink: Uplink, policy: Policy) -> None:
        super().__init__(policy)
        self.owner = Owner(job_id)
        self.task: asyncio.Task[None] | None = None
        self._id = job_id
        self._uplink = uplink
        self._send = uplink.send_record
        self._id_bytes = TICKET.pack(job_id)
        self._untaken = 0
        self._credit: asyncio.Future[None] | None = None
        self._turn_ends = 0.0

    def cancel(self) -> None:
        self.cancelled = True
        if self.task:
            self.task.cancel()

    def credit(self, taken: int) -> None:
        self._untaken = max(0, self._untaken - taken)
        if self._credit and not self._credit.done() and self._untaken < CREDIT_BYTES:
            self._credit.set_result(None)

    async def perform(self, block: type[Block], call: Arguments) -> None:
        self._turn_ends = monotonic() + _TURN_SECONDS
        await self.execute(block, call)
        if self.cancelled:
            self._clear_away()
        elif self.out_of_memory:
            self._uplink.send_data(protocol.RETIRE, self._id, protocol.RAN_OUT_OF_MEMORY)

    def report(self) -> None:
        usage = frames.usage(self.usage)
        if self.failure is None:
            self._uplink.send(protocol.DONE, self._id, usage)
        else:
            outcome = (self.failure, self.block_started, usage)
            self._uplink.send(protocol.FAILED, self._id, pickle.dumps(outcome))

    def _clear_away(self) -> None:
        self.owner.kill_processes()
        # Only the end of the worker stops a thread, or finds what a shell left in the background.
        if self.owner.children or self.owner.has_threads():
            reason = "was cancelled after it had started a thread or a process"
            self._uplink.send_data(protocol.RETIRE, self._id, reason)

    def on_secret_inputs(self, secrets: tuple[str, ...]) -> None:
        self.owner.redactor = Redactor(secrets)
        # The front searches lines for these on its event loop, so it gets only a few.
        few = sorted(secrets, key=len)[:8]
        while sum(map(len, few)) > _SHARED_SECRET_CHARACTERS:
            few.pop()
        if few:
            self._uplink.send_data(protocol.SECRETS, self._id, tuple(few))

    def on_output(
        self, name: str, value: object, encoded: bytes, redacted: bool
    ) -> Awaitable[None] | None:
        size = len(encoded)
        if size >= LARGE_BYTES:
            return self._send_large(name, encoded, redacted)
        record = self._id_bytes + _between(name, size, redacted) + encoded
        self._send(record)
        self._untaken = untaken = self._untaken + len(record) - _NOT_FORWARDED
        if untaken >= CREDIT_BYTES or monotonic() > self._turn_ends:
            return self._pause()
        return None

    async def _send_large(self, name: str, encoded: bytes, redacted: bool) -> None:
        self.had_large_value = True
        self.usage.output_count -= 1  # It counts once its last piece is sent.
        for piece, partial in frames.pieces(encoded):
            head = frames.output_head(name, len(piece), partial, redacted)
            kind = protocol.PIECE if partial else protocol.OUTPUT
            self._uplink.send_large(kind, self._id, head, piece)
            self._untaken += len(head) + len(piece)
            self.usage.output_count += not partial
            await self._pause()

    async def _pause(self) -> None:
        """Waits for the client, or at least for one turn of the loop."""
        assert self.task
        interruptions = 0
        while True:
            try:
                if self._untaken >= CREDIT_BYTES:
                    self._credit = asyncio.get_running_loop().create_future()
                    await self._credit
                else:
                    await asyncio.sleep(0)
                break
            except asyncio.CancelledError:
                if self.cancelled:
                    raise
                interruptions += 1
        if interruptions:
            # The block's own `asyncio.timeout` fired around a yield. That is for the block to
            # handle, at its next await.
            self.task.uncancel()
            self.task.cancel()
        self._turn_ends = monotonic() + _TURN_SECONDS
