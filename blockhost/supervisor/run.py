"""A run as the supervisor takes it."""

from typing import Protocol

from blockhost.ipc.messages import StartRun, encode
from blockhost.model.outcome import Failure
from blockhost.model.run import LogLine
from blockhost.supervisor.scheduling.states import BlockState, RunState


class RunListener(Protocol):
    """Receives what happens to a run. `on_end` comes exactly once, and nothing comes after it."""

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        """Takes encoded output frames. `whole` is false while more pieces of a value follow."""

    def on_log(self, line: LogLine) -> None: ...

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        """`usage` is an encoded `Usage`, or None if no worker could report one."""


class SupervisedRun(RunState):
    secret_inputs: tuple[str, ...] = ()
    """The worker reports these once it has read the input."""

    def __init__(
        self,
        block: BlockState,
        start: StartRun,
        raw_input: bytes | memoryview,
        secrets: tuple[str, ...],
        listener: RunListener,
    ) -> None:
        """The input is in `start` or in `raw_input`, and the other is empty."""
        super().__init__(block, start.lane)
        self.message = encode(start)
        self.raw_input = raw_input
        self.secrets = secrets
        self.listener = listener
