"""Holds runs back until a limit on their concurrency or rate lets them go, in order of arrival.

This file has no timer and reads no clock. `limiter` tells it the time.
"""

import heapq
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from blockhost.model.limits import Limits

Waiter = TypeVar("Waiter", bound=Hashable)


class Turnstile(Generic[Waiter]):
    """A run that has passed may not start for a while, as when its worker is still importing.

    Counting it from when it passed would let such runs start together with later ones. So it
    fills a place in every window until `count` says when it really started.
    """

    def __init__(self, limits: Limits) -> None:
        self.waiting: OrderedDict[Waiter, None] = OrderedDict()
        self._running: set[Waiter] = set()
        self._uncounted: set[Waiter] = set()
        self._starts: list[float] = []
        """A heap of the times of the counted starts that are still in the window."""
        self.use(limits)

    def use(self, limits: Limits) -> None:
        self._concurrency, self._rate = limits.concurrency, limits.parsed_rate()
        self._window = self._rate.seconds if self._rate else 0.0

    def has_room(self, now: float) -> bool:
        while self._starts and self._starts[0] + self._window <= now:
            heapq.heappop(self._starts)
        if self._concurrency and len(self._running) >= self._concurrency:
            return False
        return not self._rate or len(self._uncounted) + len(self._starts) < self._rate.starts

    def let_pass(self, now: float) -> Waiter | None:
        """Returns the run that has waited longest, if there is room for it."""
        if not (self.has_room(now) and self.waiting):
            return None
        waiter, _ = self.waiting.popitem(last=False)
        self._running.add(waiter)
        if self._rate:
            self._uncounted.add(waiter)
        return waiter

    def is_uncounted(self, waiter: Waiter) -> bool:
        return waiter in self._uncounted

    def count(self, waiter: Waiter, started_at: float) -> None:
        """Counts the run's start towards the rate. Only the first call for a run has an effect."""
        if waiter in self._uncounted:
            self._uncounted.remove(waiter)
            heapq.heappush(self._starts, started_at)

    def leave(self, waiter: Waiter) -> None:
        """Forgets a run that has ended. If it was not counted, it did not use up the rate."""
        self.waiting.pop(waiter, None)
        self._running.discard(waiter)
        self._uncounted.discard(waiter)

    @property
    def next_expiry(self) -> float | None:
        return self._starts[0] + self._window if self._starts else None

    @property
    def is_unused(self) -> bool:
        return not (self.waiting or self._running or self._starts)
