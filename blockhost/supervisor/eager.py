"""Has a worker import each block that has an eager resource, before any caller asks for it.

It submits a run whose input is no object. The block gets to a worker by the same rules as for any
other run, including its limit on workers, and the run then ends before the block is even built.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from blockhost.ipc.messages import StartRun, StateRequest
from blockhost.ipc.tickets import SINGLE_LANE
from blockhost.model.ids import new_id_stem
from blockhost.model.outcome import HOST_FAILED, Failure, RunFailed
from blockhost.model.run import LogLine
from blockhost.supervisor.run import SupervisedRun
from blockhost.supervisor.scheduling.fleet import Fleet
from blockhost.supervisor.scheduling.states import BlockState

# A resource that kills its worker soon after it is made must not keep the machine busy.
_RELOAD_PAUSE_SECONDS = 5.0


class _Ending:
    """Listens to a run for its end alone."""

    def __init__(self) -> None:
        self.failure: asyncio.Future[Failure | None] = asyncio.get_running_loop().create_future()

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        """A block that does not start has no outputs."""

    def on_log(self, line: LogLine) -> None:
        """A block that does not start writes no lines."""

    async def on_state(self, request: StateRequest) -> bytes | None:
        """A block that does not start asks for no state."""
        return None

    async def on_file(self, question: bytes) -> bytes:
        raise RunFailed(HOST_FAILED)  # A block that does not start has no files.

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        if not self.failure.cancelled():
            self.failure.set_result(failure)


class EagerBlocks:
    def __init__(
        self, blocks: Sequence[BlockState], fleet: Fleet, submit: Callable[[SupervisedRun], None]
    ) -> None:
        self._blocks = [block for block in blocks if block.eager]
        self._fleet = fleet
        self._submit = submit
        self._watched: list[BlockState] = []
        """Those that are loaded again when their worker is lost."""
        self._reloading: asyncio.Task[None] | None = None
        self._next_reload = 0.0

    async def load(self) -> dict[str, str]:
        """Loads the blocks, and returns the problem of each module in which one failed.

        They take turns, so that blocks which share a resource find it in the same idle worker.
        """
        problems: dict[str, str] = {}
        # A block that kills its worker takes the earlier ones along, so all get a second turn.
        for block in self._blocks * 2:
            if block.module not in problems and (problem := await self._load(block)):
                problems[block.module] = problem
        for block in self._blocks:
            block.eager = block.module not in problems
        self._watched = [block for block in self._blocks if block.eager]
        return problems

    def tend(self) -> None:
        """Begins to load a block whose last worker has died or is being replaced."""
        # A pool that keeps no minimum has been superseded, or takes turns with other environments.
        if self._reloading or not self._fleet.minimum or time.monotonic() < self._next_reload:
            return
        for block in self._watched:
            # After a failed import, it is left to the block's next run to try again.
            if not (block.import_problem or self._is_loaded(block)):
                self._reloading = asyncio.create_task(self._reload(block))
                return

    async def _reload(self, block: BlockState) -> None:
        await self._load(block)
        self._reloading, self._next_reload = None, time.monotonic() + _RELOAD_PAUSE_SECONDS

    def _is_loaded(self, block: BlockState) -> bool:
        return any(block in w.blocks and not w.is_leaving for w in self._fleet.workers)

    async def _load(self, block: BlockState) -> str:
        """Returns why no worker could import the block, or "" once one has."""
        if self._is_loaded(block):
            return ""
        start, ending = StartRun("[]", new_id_stem(), validate_only=True), _Ending()
        self._submit(SupervisedRun(start, ending, block=block, lane=SINGLE_LANE))
        failure = await ending.failure
        if failure is None or self._is_loaded(block):
            return ""
        return block.import_problem or failure.message
