"""Collects a run's outputs into one JSON answer."""

import asyncio
from time import monotonic

from aiohttp import HttpVersion11

from blockhost.host.sink import RunHandle
from blockhost.ipc import frames as wire
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.http.answer_memory import AnswerMemory
from blockhost.server.http.call import COMMON_HEADERS, Answer, Call, encode
from blockhost.server.http.frames import error_object, output_piece, parsed, usage_object
from blockhost.server.http.quick_response import QuickResponse

# An answer up to this size fits in the connection's buffer, so sending it never waits.
_SENT_AT_ONCE_BYTES = 64 * 1024
# A larger one leaves in pieces, because the connection keeps a copy of what it cannot send yet.
_PIECE_BYTES = 1024 * 1024
# Frames are counted in steps of at least this size, which is far less than pauses a block.
_COUNTED_BYTES = 32 * 1024
_ANSWERS_IN_ROOM, _MIN_ROOM_BYTES = 4, 1024 * 1024


class RoomForRepeats:
    """Bounds the answers to requests that attach to a keyed run, since those hold no slot."""

    def __init__(self, answer_limit: int) -> None:
        self.free = max(_ANSWERS_IN_ROOM * answer_limit, _MIN_ROOM_BYTES)
        self.refusal = Refusal(
            RefusalReason.UNAVAILABLE,
            f"the answers to repeated requests already hold {self.free:,} bytes; send the request "
            'again, or send "Accept: text/event-stream", which needs no such room',
        )


class Collected:
    """The `Sink` of a call that wants one answer."""

    _run_id = ""
    _uncounted = 0
    _count = _whole = 0
    """How many whole outputs the body has, and where the last of them ends."""
    _is_repeat = False
    _taken = 0
    """How much of the room for repeats the body has taken."""

    def __init__(
        self,
        limit: int,
        memory: AnswerMemory,
        room: RoomForRepeats,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._limit, self._memory, self._room = limit, memory, room
        self._body = bytearray()
        self._began = monotonic()
        self._end: asyncio.Future[bytes | Refusal] = loop.create_future()

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        started = parsed(frame).started
        self._run_id, self._is_repeat = started.run_id, started.attached
        self._body += b'{"run_id":%b,"outputs":[' % encode(self._run_id)
        self._whole = len(self._body)

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        if self._end.done():
            return
        body, size = self._body, self._uncounted
        for frame in frames:
            size += len(frame) + 1
            if piece := output_piece(frame):
                before, value, after = piece
                if len(body) == self._whole:
                    body += b"," + before if self._count else before
                body += value
                body += after
                if len(body) > self._limit:
                    return self._finish(self._too_large())
                if after:
                    self._count += 1
                    self._whole = len(body)
        if self._is_repeat:
            if not self._take_room():
                return self._finish(self._room.refusal)
            run.acknowledge(size)
        elif size < _COUNTED_BYTES:
            self._uncounted = size
        else:
            self._uncounted = 0
            self._memory.add(run, size)

    def _take_room(self) -> bool:
        """Returns whether the body fits. If not, its room goes to the other answers at once."""
        needed = max(0, len(self._body) - _SENT_AT_ONCE_BYTES) - self._taken
        if needed > self._room.free:
            self._body.clear()
            self._free_room()
            return False
        self._room.free -= needed
        self._taken += needed
        return True

    def _free_room(self) -> None:
        self._room.free += self._taken
        self._taken = 0

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        self._finish(frame)

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        self._finish(reason)

    def backlog(self, run: RunHandle) -> int:
        return 0

    def _finish(self, ending: bytes | Refusal) -> None:
        if not self._end.done():
            self._end.set_result(ending)

    def _too_large(self) -> bytes:
        message = (
            f"the outputs are larger than --max-answer-size ({self._limit:,} bytes); send "
            '"Accept: text/event-stream" to get them as an event stream, which has no such limit'
        )
        usage = wire.usage(Usage(monotonic() - self._began, self._count))
        return wire.error(Failure(ErrorCode.RESOURCE_LIMIT, message), True, usage)

    async def answer(self, call: Call, run: RunHandle) -> Answer:
        """Waits for the run's end and answers the call. It closes the handle, even if cancelled."""
        try:
            ending = await self._end
            if isinstance(ending, Refusal):
                return ending
            status, body = self._complete(ending), self._body
            if len(body) > _SENT_AT_ONCE_BYTES:
                # Keeping the slot meanwhile bounds the answers that wait for slow readers.
                return await _send_in_pieces(call, body, status)
            is_usual = call.headers is COMMON_HEADERS and call.request.version == HttpVersion11
            if status == 200 and is_usual and not call.is_last:
                return QuickResponse(body)
            return call.answer(body, status)
        finally:
            run.close()
            if self._taken:
                self._free_room()
            self._body = bytearray()  # A run that is still stopping refers to this sink.
            self._memory.release(run)

    def _complete(self, ending: bytes) -> int:
        """Adds the final frame to the body, and returns the answer's status."""
        body, final = self._body, parsed(ending)
        del body[self._whole :]
        if final.HasField("done"):
            body += b'],"error":null,"usage":%b}' % encode(usage_object(final.done.usage))
            return 200
        error = error_object(final.error, self._run_id)
        body += b'],"error":%b,"usage":%b}' % (encode(error), encode(error["usage"]))
        return 500 if final.error.block_started else 422


async def _send_in_pieces(call: Call, body: bytearray, status: int) -> Answer:
    response = await call.begin_stream({"Content-Length": str(len(body))}, status)
    for at in range(0, len(body), _PIECE_BYTES):
        await response.write(body[at : at + _PIECE_BYTES])
    await response.write_eof()
    return response
