"""Collects a run's outputs into one JSON answer."""

import asyncio
from time import monotonic

from aiohttp import HttpVersion11, web

from blockhost.host.sink import RunHandle
from blockhost.ipc import frames as wire
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.http.call import COMMON_HEADERS, Answer, Call, encode
from blockhost.server.http.frames import error_object, output_piece, parsed, usage_object
from blockhost.server.http.quick_response import QuickResponse

# An answer up to this size fits in the connection's buffer, so sending it never waits.
_SENT_AT_ONCE_BYTES = 64 * 1024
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
    _count = _whole = 0
    """How many whole outputs the body has, and where the last of them ends."""
    _is_repeat = False
    _taken = 0
    """How much of the room for repeats the body has taken."""

    def __init__(self, limit: int, room: RoomForRepeats, loop: asyncio.AbstractEventLoop) -> None:
        self._limit, self._room = limit, room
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
        body, size = self._body, 0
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
        if self._is_repeat and not self._take_room():
            return self._finish(self._room.refusal)
        run.acknowledge(size)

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
            response = self._response(call, ending)
            if len(self._body) > _SENT_AT_ONCE_BYTES:
                # Keeping the slot meanwhile bounds the answers that wait for slow readers.
                await response.prepare(call.request)
                await response.write_eof()
            return response
        finally:
            run.close()
            if self._taken:
                self._free_room()

    def _response(self, call: Call, ending: bytes) -> web.StreamResponse:
        body, final = self._body, parsed(ending)
        del body[self._whole :]
        if final.HasField("done"):
            body += b'],"error":null,"usage":%b}' % encode(usage_object(final.done.usage))
            is_usual = call.headers is COMMON_HEADERS and call.request.version == HttpVersion11
            if is_usual and not call.is_last and len(body) <= _SENT_AT_ONCE_BYTES:
                return QuickResponse(body)
            return call.answer(body)
        error = error_object(final.error, self._run_id)
        body += b'],"error":%b,"usage":%b}' % (encode(error), encode(error["usage"]))
        return call.answer(body, 500 if final.error.block_started else 422)
