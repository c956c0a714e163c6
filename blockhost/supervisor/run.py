"""A run as the supervisor takes it."""

from typing import Protocol

from blockhost.ipc.messages import StartRun, StateRequest
from blockhost.model.outcome import Failure
from blockhost.model.run import LogLine
from blockhost.supervisor.scheduling.states import RunState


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


class SupervisedRun(RunState, eq=False, gc=False):
    """The input is in `start` or in `raw_input`, and the other is empty."""

    start: StartRun
    listener: RunListener
    raw_input: bytes | memoryview = b""
    secrets: tuple[str, ...] = ()
    secret_inputs: tuple[str, ...] = ()
    """The worker reports these once it has read the input."""
    lingers: bool = False
    """It was cancelled, and may have ended, but a call that it made in a thread still goes on."""

    def drop_input(self) -> None:
        """Frees the input, once the run can no longer be sent to another worker."""
        self.start.input, self.start.credentials_json, self.raw_input = "", "", b""
