"""One Session call on the soak's own connection, which joins commands and returns credit."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from blockhost.v1 import blockhost_pb2 as pb
from tests.support.session import cancel, credit, is_final

_CREDIT_STEP = 64 * 1024


@dataclass(slots=True)
class SessionRun:
    id: int
    on_frames: Callable[[list], None]
    status: asyncio.Future
    """Becomes "OK", "CANCELLED", or a description of another ending."""
    owed: int = 0


class Session:
    def __init__(self, connection):
        self._connection, self._loop = connection, asyncio.get_running_loop()
        self._runs, self._commands = {}, []
        self._ids = itertools.count()
        self._call = connection.start("Session", None, self._on_message)
        self._call.status.add_done_callback(self._on_lost)
        self.strays = []
        """The ids that had an event after their ending."""

    def start(self, request, on_frames):
        run = SessionRun(next(self._ids), on_frames, self._loop.create_future())
        self._runs[run.id] = run
        self._send(pb.SessionCommand(id=run.id, start=request))
        if self._call.status.done():
            self._on_lost(self._call.status)
        return run

    def cancel(self, run):
        self._send(cancel(run.id))

    def _send(self, command):
        if not self._commands:
            self._loop.call_soon(self._flush)
        self._commands.append(command)

    def _flush(self):
        self._connection.write(self._call, pb.SessionRequest(commands=self._commands))
        self._commands = []

    def _on_message(self, message):
        for event in pb.SessionResponse.FromString(message).events:
            if (run := self._runs.get(event.id)) is None:
                self.strays.append(event.id)
            elif event.HasField("refusal"):
                self._end(run, f"the refusal {event.refusal}")
            elif event.frames[-1].error.code == pb.ERROR_CODE_CANCELLED:
                self._end(run, "CANCELLED")
            else:
                self._on_frames(run, event.frames)

    def _on_frames(self, run, frames):
        run.on_frames(frames)
        run.owed += sum(frame.ByteSize() for frame in frames)
        if is_final(frames[-1]):
            self._end(run, "OK")
        elif run.owed >= _CREDIT_STEP:
            self._send(credit(run.id, run.owed))
            run.owed = 0

    def _on_lost(self, status):
        for run in list(self._runs.values()):
            self._end(run, f"its session, which ended with {status.result()}")

    def _end(self, run, status):
        del self._runs[run.id]
        if not run.status.done():
            run.status.set_result(status)
