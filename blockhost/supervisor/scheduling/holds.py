"""Estimates how long a block's run holds the event loop at a time."""

_RUNS_REMEMBERED = 5


class Holds(dict[int, float]):
    """The longest hold of each of the block's last few runs, by ticket.

    It is empty for a block whose holds are too short for workers to report.
    """

    typical = 0.0

    def note(self, ticket: int, seconds: float) -> float:
        """Records a run's hold, and returns the typical one.

        That is 0 until most runs hold the loop, so that a single stall changes nothing. It is 0
        again only when none of them does. A hold is reported after its run's end, and if the
        estimate dropped in between, the whole backlog would go to a few workers.
        """
        self[ticket] = seconds
        if len(self) > _RUNS_REMEMBERED:
            del self[next(iter(self))]
        longest_first = sorted(self.values(), reverse=True)
        middle = _RUNS_REMEMBERED // 2
        if not longest_first[0]:
            self.clear()
            self.typical = 0.0
        elif len(longest_first) > middle and longest_first[middle]:
            self.typical = longest_first[middle]
        return self.typical
