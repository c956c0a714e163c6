"""Enforces the limits on concurrency and rate for the whole host, across reloads."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from time import monotonic

from blockhost.host.turnstile import Turnstile
from blockhost.model.catalog import BlockDescription
from blockhost.model.limits import Limits

_Scope = tuple[bool, str]
"""Whether the limits are a group's, and the name of that group or else of the block."""
_Key = tuple[_Scope, tuple[str, ...]]
"""A scope, and the ids of the credentials if it counts for each separately."""


class Turn:
    """One run's place in the queue of a limit, and then its share of that limit."""

    __slots__ = ("block", "key", "on_turn")

    def __init__(self, block: BlockDescription, key: _Key, on_turn: Callable[[], None]) -> None:
        self.block = block
        self.key = key
        self.on_turn = on_turn


class Limiter:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.waiting: Counter[str] = Counter()
        """How many runs wait for their turn, by block."""
        self._waiting_in: Counter[_Scope] = Counter()
        self._loop = loop
        self._turnstiles: dict[_Key, Turnstile[Turn]] = {}
        self._timers: dict[_Key, asyncio.Handle] = {}
        self._limits: dict[_Scope, Limits] = {}

    def use(self, blocks: Iterable[BlockDescription]) -> None:
        """Applies these blocks' limits from now on, also to calls that were accepted earlier."""
        self._limits = {_scope(block): block.limits for block in blocks}
        for key, turnstile in self._turnstiles.items():
            if limits := self._limits.get(key[0]):
                turnstile.use(limits)
                self._review_soon(key)

    def waiting_beside(self, block: BlockDescription) -> int:
        """Returns how many runs wait under the same limits as this block's would."""
        return self._waiting_in[_scope(block)]

    def would_wait(self, block: BlockDescription, credentials: tuple[str, ...]) -> bool:
        turnstile = self._turnstiles.get(_key(block, credentials))
        return bool(turnstile and (turnstile.waiting or not turnstile.has_room(monotonic())))

    def enter(
        self, block: BlockDescription, credentials: tuple[str, ...], on_turn: Callable[[], None]
    ) -> tuple[Turn, bool]:
        """Queues a run, and returns its turn and whether that has come already.

        If it has not, `on_turn` is called when it does. Call `leave` when the run has ended.
        """
        turn = Turn(block, _key(block, credentials), on_turn)
        if (turnstile := self._turnstiles.get(turn.key)) is None:
            limits = self._limits.get(turn.key[0], block.limits)
            turnstile = self._turnstiles[turn.key] = Turnstile(limits)
        turnstile.waiting[turn] = None
        if len(turnstile.waiting) == 1 and turnstile.let_pass(monotonic()):
            turn.on_turn = _nothing
            return turn, True
        self._note_waiting(turn, 1)
        if turn.key not in self._timers:
            self._review_soon(turn.key)
        return turn, False

    def is_uncounted(self, turn: Turn) -> bool:
        """Returns whether the run has had its turn under a rate, and `count` is still due."""
        return self._turnstiles[turn.key].is_uncounted(turn)

    def count(self, turn: Turn, started_at: float) -> None:
        self._turnstiles[turn.key].count(turn, started_at)
        self._review_soon(turn.key)

    def leave(self, turn: Turn) -> None:
        turnstile = self._turnstiles[turn.key]
        if turn in turnstile.waiting:
            self._note_waiting(turn, -1)
        turnstile.leave(turn)
        self._review_soon(turn.key)

    def _review_soon(self, key: _Key) -> None:
        # This is deferred because the runs of a cancelled batch end one by one, and none may start.
        if timer := self._timers.get(key):
            timer.cancel()
        self._timers[key] = self._loop.call_soon(self._review, key)

    def _review(self, key: _Key) -> None:
        """Lets runs pass while there is room, and plans to look again when the rate makes more."""
        del self._timers[key]
        turnstile = self._turnstiles[key]
        while turn := turnstile.let_pass(monotonic()):
            self._note_waiting(turn, -1)
            on_turn, turn.on_turn = turn.on_turn, _nothing  # It holds the run's input.
            on_turn()
        if key in self._timers:  # One of those runs has ended already.
            return
        if turnstile.is_unused:
            del self._turnstiles[key]
        elif expiry := turnstile.next_expiry:
            self._timers[key] = self._loop.call_later(expiry - monotonic(), self._review, key)

    def _note_waiting(self, turn: Turn, change: int) -> None:
        self.waiting[turn.block.name] += change
        self._waiting_in[turn.key[0]] += change


def _nothing() -> None:
    pass


def is_limited(block: BlockDescription) -> bool:
    """Returns whether the block's runs have to pass the limiter."""
    return bool(block.limits.concurrency or block.limits.rate)


def _scope(block: BlockDescription) -> _Scope:
    return bool(block.limits.group), block.limits.group or block.name


def _key(block: BlockDescription, credentials: tuple[str, ...]) -> _Key:
    return _scope(block), credentials if block.limits.per == "credential" else ()
