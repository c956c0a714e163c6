"""The runs that wait for a worker."""

from collections import OrderedDict

from blockhost.supervisor.scheduling.states import BlockState, RunState

Key = tuple[BlockState, int]
Queue = OrderedDict[int, RunState]


class Queues(dict[Key, Queue]):
    """One queue for each block and lane. None is ever empty.

    The queues are served in turn, so that neither a busy block nor a batch can starve the rest.
    """

    def append(self, run: RunState) -> None:
        self.setdefault((run.block, run.lane), OrderedDict())[run.ticket] = run

    def put_back(self, runs: list[RunState]) -> None:
        """Returns runs to the heads of their queues, in the order given."""
        for run in reversed(runs):
            self.append(run)
            self[run.block, run.lane].move_to_end(run.ticket, last=False)

    def remove(self, run: RunState) -> None:
        key = (run.block, run.lane)
        if (queue := self.get(key)) and queue.pop(run.ticket, None) and not queue:
            del self[key]

    def take_all(self, block: BlockState | None = None) -> list[RunState]:
        """Removes and returns the runs of this block, or of all blocks."""
        keys = [key for key in self if block in (None, key[0])]
        return [run for key in keys for run in self.pop(key).values()]

    def pass_turn(self, key: Key) -> None:
        """Moves a queue that has just been served behind the others, or drops it if it is empty."""
        if queue := self.pop(key):
            self[key] = queue


def head(queue: Queue) -> RunState:
    return next(iter(queue.values()))
