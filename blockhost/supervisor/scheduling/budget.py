"""Divides `--max-workers` among the pools of several environments.

Each pool has a *share*: the number of workers that it may keep now. Workers that runs need are
shared out first, evenly among the pools that need them, and idle workers get what is left. A pool
that is above its share retires a worker, whose place is free once its runs have ended.

Since a run may never end, each pool's first place is never lent to another. If there are fewer
places than pools, the pools take turns instead.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol


class Demand(NamedTuple):
    staying: int
    """Its workers that are not on their way out."""
    needed: int
    """How many it could keep busy."""
    liked: int
    """How many it would keep if no other pool needed their places."""
    rank: tuple[int, float]
    """Of pools that cannot all have a first worker, the lowest rank goes first."""


class Member(Protocol):
    def count_workers(self) -> tuple[int, int]:
        """Returns how many places it holds, and how many of those workers are staying."""

    def demand(self) -> Demand: ...


class Budget:
    def __init__(self, total: int, pools: int) -> None:
        self.total = total
        self.even_share = total // pools
        self._shares: dict[Member, int] = {}

    def join(self, member: Member) -> None:
        self._shares[member] = 0

    def share(self, member: Member) -> int:
        return self._shares[member]

    def divide(self) -> None:
        """Works the shares out again from what the pools need now."""
        demands = {member: member.demand() for member in self._shares}
        self._shares = dict.fromkeys(demands, min(self.even_share, 1))
        self._deal(demands, lambda demand: demand.needed)
        self._deal(demands, lambda demand: demand.liked)

    def room(self, member: Member, beyond_total: int = 0) -> int:
        """Returns how many workers this pool may start now."""
        free = self.total + beyond_total
        owed: dict[Member, int] = {}
        empty_handed = []
        for each, share in self._shares.items():
            places, staying = each.count_workers()
            free -= places
            owed[each] = max(share - staying, 0)
            if share and not staying:
                empty_handed.append(each)
        own = owed.pop(member)
        # While places that are owed come free one by one, pools without a worker go first.
        first = min(free, 1) if member in empty_handed else 0
        ahead = sum(each is not member for each in empty_handed)
        return max(free - sum(owed.values()), min(own, free - ahead), first, 0)

    def _deal(self, demands: dict[Member, Demand], wish: Callable[[Demand], int]) -> None:
        """Gives out the remaining places one at a time, each to the pool that has the fewest."""
        shares = self._shares

        def order(member: Member) -> tuple[object, ...]:
            share, demand = shares[member], demands[member]
            # Of equals, the pool that already has the worker keeps it.
            return share, demand.staying <= share if share else demand.rank

        for _ in range(self.total - sum(shares.values())):
            wanting = [member for member in shares if shares[member] < wish(demands[member])]
            if not wanting:
                return
            shares[min(wanting, key=order)] += 1
