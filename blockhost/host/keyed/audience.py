"""Tells the followers of each run what has been stored, whichever host runs it."""

import asyncio
import contextlib
from collections.abc import Container, Iterable

from blockhost.host.keyed.follower import GONE, Follower
from blockhost.ipc import frames
from blockhost.model.keyed import RunState
from blockhost.model.outcome import ErrorCode, Failure, Usage
from blockhost.model.run import Refusal
from blockhost.storage.runs import tables
from blockhost.storage.runs.database import StoreUnavailable
from blockhost.storage.runs.records import Chunk, StoredRun
from blockhost.storage.runs.store import RunStore

HOST_LOST = Failure(
    ErrorCode.HOST_LOST,
    "the host of this run died, or lost its run store; the block may have done some or all of its "
    "work, and never runs again under this key",
)
# One query asks about all the runs of other hosts. The more there are, the rarer it is.
_POLL_SECONDS, _POLL_SECONDS_FOR_EACH = 0.05, 0.0002


def final_frame(run: StoredRun) -> bytes:
    """Returns the run's final frame, or nothing if it has not ended."""
    if run.final or run.state == RunState.RUNNING:
        return run.final or b""
    return frames.error(HOST_LOST, True, frames.usage(Usage(0.0, run.outputs)))


class Audience:
    def __init__(self, store: RunStore, own_runs: Container[int]) -> None:
        self.count = 0
        self._store, self._own_runs = store, own_runs
        self._followers: dict[int, set[Follower]] = {}
        self._polling: asyncio.Task[None] | None = None

    def add(self, follower: Follower) -> None:
        self.count += 1
        self._followers.setdefault(follower.run, set()).add(follower)
        if follower.run not in self._own_runs:
            self.watch_store()

    def remove(self, follower: Follower) -> None:
        self.count -= 1
        followers = self._followers[follower.run]
        followers.remove(follower)
        if not followers:
            del self._followers[follower.run]

    def of(self, run: int) -> Iterable[Follower]:
        return tuple(self._followers.get(run, ()))  # A sink may close its handle at once.

    def on_chunk(self, chunk: Chunk, size: int) -> None:
        for follower in self.of(chunk.run):
            follower.on_chunk(chunk, size)

    def on_logs(self, run: int, logs: list[bytes]) -> None:
        for follower in self.of(run):
            follower.on_logs(logs)

    def interrupt(self, reason: Refusal) -> None:
        for run in list(self._followers):
            for follower in self.of(run):
                follower.interrupt(reason)

    @property
    def has_ended_runs(self) -> bool:
        """Whether a caller is still reading a run that has ended."""
        return any(each.final for followers in self._followers.values() for each in followers)

    def watch_store(self) -> None:
        """Polls the store for as long as a follower waits for a run that is not this host's."""
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())

    def close(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def _poll(self) -> None:
        runs: list[int] = []
        while True:
            await asyncio.sleep(_POLL_SECONDS + _POLL_SECONDS_FOR_EACH * len(runs))
            runs = [
                run
                for run, followers in self._followers.items()
                if run not in self._own_runs and not all(each.final for each in followers)
            ]
            if not runs:
                return
            with contextlib.suppress(StoreUnavailable):  # A long outage interrupts the followers.
                found = {run.id: run for run in await self._store.call(tables.find_by_id, runs)}
                for run in runs:
                    self._tell(run, found.get(run))

    def _tell(self, run: int, stored: StoredRun | None) -> None:
        for follower in self.of(run):
            if stored:
                follower.learn(stored.size, final_frame(stored))
            else:
                follower.interrupt(GONE)
