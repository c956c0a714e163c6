"""Sends a run's frames as server-sent events, as fast as the caller takes them."""

import asyncio

from blockhost.host.sink import RunHandle
from blockhost.ipc import frame_reading
from blockhost.model.run import Refusal
from blockhost.server.http.call import EVENT_STREAM, Answer, Call, encode
from blockhost.server.http.frames import event_object, output_piece, parsed

# Without the last one, nginx would hold events back until it has a buffer full.
_HEADERS = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
# The pieces of a large value leave as they come, so that the front never holds all of it. If the
# rest never comes, the event is given another name: of several `event` lines, the last one counts.
_DISCARD = b"\nevent: discarded\n\n"


class Events:
    """The `Sink` of a call that wants an event stream."""

    _run_id = ""
    _in_value = _has_ended = False
    _unsent = 0
    """The size of the frames that have not left, as `RunHandle.acknowledge` counts it."""

    def __init__(self) -> None:
        self._parts: list[bytes | memoryview] = []
        self._due = asyncio.Event()

    def on_started(self, run: RunHandle, frame: bytes) -> None:
        self._run_id, _ = frame_reading.started(frame)
        self.on_frames(run, [frame])

    def on_frames(self, run: RunHandle, frames: list[bytes]) -> None:
        parts = self._parts
        for frame in frames:
            self._unsent += len(frame) + 1
            if piece := output_piece(frame):
                before, value, after = piece
                if not self._in_value:
                    parts += (b"event: output\ndata: ", before)
                parts += (value, after, b"\n\n") if after else (value,)
                self._in_value = not after
            else:
                message = parsed(frame)
                if kind := message.WhichOneof("kind"):
                    data = encode(event_object(kind, message, self._run_id))
                    parts.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))
        self._due.set()

    def on_final(self, run: RunHandle, frame: bytes) -> None:
        self._end()
        self.on_frames(run, [frame])

    def on_interrupted(self, run: RunHandle, reason: Refusal) -> None:
        self._end()

    def _end(self) -> None:
        if self._in_value:
            self._parts.append(_DISCARD)
        self._has_ended = True
        self._due.set()

    def backlog(self, run: RunHandle) -> int:
        return self._unsent

    async def answer(self, call: Call, run: RunHandle) -> Answer:
        """Sends events until the run ends. It closes the handle, even if cancelled."""
        try:
            response = await call.begin_stream(_HEADERS)
            while True:
                await self._due.wait()
                self._due.clear()
                data, size = b"".join(self._parts), self._unsent
                self._parts.clear()
                if self._has_ended:
                    await response.write_eof(data)
                    return response
                await response.write(data)
                self._unsent -= size
                run.acknowledge(size)
        finally:
            run.close()
