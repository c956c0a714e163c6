"""Estimates how long a block's run holds the event loop at a time."""

_RUNS_REMEMBERED = 5


class Holds(dict[int, float]):
    """The longest hold of each of the block's last few runs, by ticket.

    It is empty for a block whose holds are too short for workers to report.
    """

    def note(self, ticket: int, seconds: float) -> float:
        """Records a run's hold, and returns the typical one.

        That is the median, so that neither a single stall nor a garbage collection changes it.
        """
        self[ticket] = seconds
        if len(self) > _RUNS_REMEMBERED:
            del self[next(iter(self))]
        longest_first = sorted(self.values(), reverse=True)
        if not longest_first[0]:
            self.clear()
        middle = _RUNS_REMEMBERED // 2
        return longest_first[middle] if len(longest_first) > middle else 0.0
