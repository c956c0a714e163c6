"""One run inside a worker. It sends the engine's events at the pace at which the caller reads."""

import asyncio
import functools
from collections.abc import Awaitable
from time import monotonic

from blockhost.engine.execution import Execution
from blockhost.ipc import frames, messages
from blockhost.ipc.board import Board
from blockhost.ipc.messages import DONE, WINDOW_BYTES, Damage, Failed, SecretInputs, Setup
from blockhost.ipc.records import HEADER
from blockhost.ipc.tickets import TICKET
from blockhost.model.redaction import Redactor
from blockhost.sdk.run_thread import RunThread
from blockhost.worker.attribution import Owner
from blockhost.worker.cancelling import Cancellation
from blockhost.worker.thread_queue import start_run_thread
from blockhost.worker.uplink import Uplink

# A block that yields without ever awaiting still lets its neighbours run this often.
_TURN_SECONDS = 0.002
# From this size on, a value is written where it lies instead of being copied behind its header.
LARGE_BYTES = 32 * 1024
# The front drops a record's header and adds a tag, and acknowledges the size of what it sends.
_NOT_FORWARDED = HEADER.size - 1
# The front is told this much of a run's secret inputs. It needs many times that to hide them.
_SHARED_SECRET_CHARACTERS = 128 * 1024
_pack_header, _pack_ticket = HEADER.pack, TICKET.pack


@functools.lru_cache(maxsize=4096)
def _between(name: str, size: int, redacted: bool) -> bytes:
    """Returns what an output's record has between the ticket and the value."""
    head = frames.output_head(name, size, False, redacted)
    return HEADER.pack(0, messages.OUTPUT, len(head) + size)[TICKET.size :] + head


class WorkerRun(Execution):
    # Few runs ever have these.
    _cancellation: Cancellation | None = None
    _room: asyncio.Future[None] | None = None

    def __init__(
        self, owner: Owner, place: int, board: Board, uplink: Uplink, setup: Setup
    ) -> None:
        Execution.__init__(self, setup.policy)
        self.owner = owner
        self.task: asyncio.Task[None] | None = None
        self.had_large_value = False
        self._place = place
        self._board = board
        self._uplink = uplink
        self._setup = setup
        self._packed_ticket = _pack_ticket(owner.ticket)
        self._unacknowledged = 0
        self._turn_ends = 0.0

    def cancel(self) -> None:
        self.cancelled = True
        if self._cancellation:
            return
        if self.block_started:
            self._cancellation = Cancellation(self.owner, self._setup.kill_grace)
        if self.task:
            self.task.cancel()

    def _interrupt(self, error: BaseException) -> None:
        assert self.task
        self._fail(error)
        self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    async def start_thread(self) -> RunThread:
        self._board.note_wait(self._place)
        return await start_run_thread()

    def acknowledge(self, taken: int) -> None:
        self._unacknowledged = max(0, self._unacknowledged - taken)
        if self._room and not self._room.done() and self._unacknowledged < WINDOW_BYTES:
            self._room.set_result(None)

    def take_up(self) -> None:
        """Notes that the worker has claimed the run's ticket, just before `execute`."""
        if not self._board.note_claim(self._place, self.owner.ticket):
            self.cancelled = True
        self.owner.on_interrupt = self._interrupt

    def may_start(self) -> bool:
        if not self._board.note_call(self._place, self.owner.ticket):
            self.cancelled = True
        return not self.cancelled

    def cancellation_to_finish(self) -> Cancellation | None:
        """Returns, after `execute`, what has to stop the leftovers of a cancelled block."""
        # A block that held the loop to its end has not heard of a cancel, but the board shows it.
        if self.block_started and (
            self.cancelled or not self._board.is_wanted(self._place, self.owner.ticket)
        ):
            self._cancellation = self._cancellation or Cancellation(
                self.owner, self._setup.kill_grace
            )
            return self._cancellation
        if self.out_of_memory:
            self.owner.report_damage(Damage.OUT_OF_MEMORY)
        return None

    def report(self) -> None:
        usage = frames.usage(self.usage)
        if self.failure is None:
            self._uplink.send_record(_pack_header(self.owner.ticket, DONE, len(usage)) + usage)
        else:
            self._uplink.send(Failed(self.failure, self.block_started, usage), self.owner.ticket)

    def on_secret_inputs(self, secrets: tuple[str, ...]) -> None:
        self.owner.redactor = Redactor(secrets)
        shared, room = [], _SHARED_SECRET_CHARACTERS
        for secret in sorted(secrets, key=len):
            if (room := room - len(secret)) < 0:
                break
            shared.append(secret)
        if shared:
            self._uplink.send(SecretInputs(tuple(shared)), self.owner.ticket)

    def on_output(
        self, name: str, value: object, encoded: bytes, redacted: bool
    ) -> Awaitable[None] | None:
        size = len(encoded)
        if size >= LARGE_BYTES:
            return self._send_large(name, encoded, redacted)
        record = self._packed_ticket + _between(name, size, redacted) + encoded
        self._uplink.send_record(record)
        self._unacknowledged = waiting = self._unacknowledged + len(record) - _NOT_FORWARDED
        if waiting >= WINDOW_BYTES:
            return self._pause()
        if (now := monotonic()) > self._turn_ends:
            if self._turn_ends:
                return self._pause()
            # The first turn begins with the first output, so a run with only a few never pauses.
            self._turn_ends = now + _TURN_SECONDS
        return None

    async def _send_large(self, name: str, encoded: bytes, redacted: bool) -> None:
        self.had_large_value = True
        self.usage.output_count -= 1  # It counts once its last piece is sent.
        for piece, partial in frames.pieces(encoded):
            head = frames.output_head(name, len(piece), partial, redacted)
            kind = messages.PIECE if partial else messages.OUTPUT
            self._uplink.send_large(kind, self.owner.ticket, head, piece)
            self._unacknowledged += len(head) + len(piece)
            self.usage.output_count += not partial
            await self._pause()

    async def _pause(self) -> None:
        """Waits for the caller, or at least for one turn of the loop."""
        assert self.task
        interruptions = 0
        while True:
            try:
                if self._unacknowledged >= WINDOW_BYTES:
                    self._room = asyncio.get_running_loop().create_future()
                    await self._room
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
