"""A run as the supervisor takes it."""

from typing import Protocol

from blockhost.ipc.messages import StartRun, StateRequest
from blockhost.model.outcome import Failure
from blockhost.model.run import LogLine
from blockhost.supervisor.scheduling.states import BlockState, RunState

_LARGE_INPUT = 256 * 1024


class RunListener(Protocol):
    """Receives what happens to a run. `on_end` comes exactly once, and nothing comes after it."""

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        """Takes encoded output frames. `whole` is false while more pieces of a value follow."""

    def on_log(self, line: LogLine) -> None: ...

    async def on_state(self, request: StateRequest) -> bytes | None:
        """Carries out a request for block state, and returns what a `get` found."""

    async def on_file(self, question: bytes) -> bytes:
        """Answers a question about the run's files. Raises RunFailed."""

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        """`usage` is an encoded `Usage`, or None if no worker could report one."""


class SupervisedRun(RunState):
    secret_inputs: tuple[str, ...] = ()
    """The worker reports these once it has read the input."""
    lingers = False
    """It was cancelled, and may have ended, but a call that it made in a thread still goes on."""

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
        self.start = start
        self.raw_input = raw_input
        self.secrets = secrets
        self.listener = listener
        self.size = len(start.input) + len(raw_input)
        if self.size >= _LARGE_INPUT:
            self.recalls_left = 1

    def drop_input(self) -> None:
        """Frees the input, once the run can no longer be sent to another worker."""
        self.start.input, self.start.credentials_json, self.raw_input = "", "", b""
        self.size = 0
