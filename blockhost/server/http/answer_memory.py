"""Bounds the outputs that the front collects for all answers together.

When they fill their room, the blocks that want to add more are paused. One is let through until its
answer has been sent, since answers that are all half collected would otherwise never free any room.
"""

from blockhost.host.sink import RunHandle

_ROOM_BYTES = 256 * 2**20


class AnswerMemory:
    def __init__(self, room: int = _ROOM_BYTES) -> None:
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
