"""Collects a run's outputs into one JSON answer."""

import asyncio
from time import monotonic

import msgspec
from aiohttp import HttpVersion11

from blockhost.host.sink import RunHandle
from blockhost.ipc import frame_reading
from blockhost.ipc import frames as wire
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.model.run import Refusal
from blockhost.server.http.answer_memory import NO_ROOM_FOR_REPEAT, AnswerMemory
from blockhost.server.http.call import COMMON_HEADERS, Answer, Call, encode
from blockhost.server.http.frames import (
    UsageObject,
    error_object,
    output_piece,
    parsed,
    usage_object,
)
from blockhost.server.http.quick_response import QuickResponse

# An answer up to this size fits in the connection's buffer, so sending it never waits.
_SENT_AT_ONCE_BYTES = 64 * 1024
# A larger one leaves in pieces, because the connection keeps a copy of what it cannot send yet.
_PIECE_BYTES = 1024 * 1024
# Frames are counted in steps of at least this size, which is far less than pauses a block.
_COUNTED_BYTES = 32 * 1024
_DONE = b'],"error":null,"usage":%b}'


class Collected(msgspec.Struct):
    """The `Sink` of a call that wants one answer."""

    _limit: int
    _memory: AnswerMemory
    _end: "asyncio.Future[bytes | Refusal]"
    """A new future, which gets the final frame or the reason why there is none."""
    _began: float = msgspec.field(default_factory=monotonic)
    _body: bytearray = bytearray()
    _run_id: str = ""
    _is_repeat: bool = False
    _uncounted: int = 0
    _count: int = 0
    """How many whole outputs the body has."""
    _whole: int = 0
    """Where the last of them ends."""

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        self._run_id, self._is_repeat = frame_reading.started(frame)
        self._body += b'{"run_id":%b,"outputs":[' % encode(self._run_id)
        self._whole = len(self._body)

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        if self._end.done():
            return
        body, size, count, whole = self._body, self._uncounted, self._count, self._whole
        for frame in frames:
            size += len(frame) + 1
            if piece := output_piece(frame):
                before, value, after = piece
                if len(body) == whole:
                    body += b"," + before if count else before
                body += value
                body += after
                if len(body) > self._limit:
                    break
                if after:
                    count, whole = count + 1, len(body)
        self._uncounted, self._count, self._whole = size, count, whole
        if len(body) > self._limit and len(body) > whole:
            self._finish(self._too_large())
        elif size >= _COUNTED_BYTES:
            self._count_against_room(run)

    def _count_against_room(self, run: RunHandle) -> None:
        size, self._uncounted = self._uncounted, 0
        if not self._is_repeat:
            self._memory.add(run, size)
        elif len(self._body) <= _SENT_AT_ONCE_BYTES:
            # A connection's buffer holds this much anyway.
            run.acknowledge(size)
        elif not self._memory.add_if_room(run, size):
            self._finish(NO_ROOM_FOR_REPEAT)
            self._body.clear()
            self._memory.release(run)  # The other answers get its room at once.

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
            self._body = bytearray()  # A run that is still stopping refers to this sink.
            self._memory.release(run)

    def _complete(self, ending: bytes) -> int:
        """Adds the final frame to the body, and returns the answer's status."""
        body = self._body
        del body[self._whole :]
        if plain := frame_reading.plain_done(ending):
            body += _DONE % encode(UsageObject(*plain))
            return 200
        final = parsed(ending)
        if final.HasField("done"):
            body += _DONE % encode(usage_object(final.done.usage))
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
