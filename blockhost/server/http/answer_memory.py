"""Bounds the outputs that the front collects for all answers together.

When they fill their room, the blocks that want to add more are paused. One is let through until its
answer has been sent, since answers that are all half collected would otherwise never free any room.

A request that attaches to a keyed run holds no slot, so there may be any number of them. Such an
answer is refused instead of paused.
"""

from blockhost.host.sink import RunHandle
from blockhost.model.run import Refusal, RefusalReason

_ANSWERS_IN_ROOM, _MIN_ROOM_BYTES = 4, 16 * 2**20
NO_ROOM_FOR_REPEAT = Refusal(
    RefusalReason.UNAVAILABLE,
    "other answers hold the room that the answer to this repeated request needs; send the request "
    'again, or send "Accept: text/event-stream", which needs no such room',
)


def room_for(answer_limit: int) -> int:
    return max(_ANSWERS_IN_ROOM * answer_limit, _MIN_ROOM_BYTES)


class AnswerMemory:
    def __init__(self, room: int) -> None:
        self._free = room
        self._held: dict[RunHandle, int] = {}
        self._paused: dict[RunHandle, int] = {}
        """The bytes that have not been acknowledged, by run, with the longest wait first."""
        self._let_through: RunHandle | None = None

    def add(self, run: RunHandle, size: int) -> None:
        """Counts frames that have been collected, and acknowledges them once there is room."""
        self._free -= size
        self._held[run] = self._held.get(run, 0) + size
        self._paused[run] = self._paused.get(run, 0) + size
        self._resume_if_allowed(run)

    def add_if_room(self, run: RunHandle, size: int) -> bool:
        """Counts and acknowledges frames of a repeat, if they fit."""
        if size > self._free:
            return False
        self._free -= size
        self._held[run] = self._held.get(run, 0) + size
        run.acknowledge(size)
        return True

    def release(self, run: RunHandle) -> None:
        """Frees the room of an answer that has been sent, or whose caller has gone."""
        if run not in self._held:
            return
        self._free += self._held.pop(run)
        self._paused.pop(run, None)
        if self._let_through is run:
            self._let_through = None
        for paused in list(self._paused):
            self._resume_if_allowed(paused)

    def _resume_if_allowed(self, run: RunHandle) -> None:
        if self._free < 0 and self._let_through is None:
            self._let_through = run
        if self._free >= 0 or self._let_through is run:
            run.acknowledge(self._paused.pop(run))
