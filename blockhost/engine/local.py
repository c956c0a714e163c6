"""Drives the engine in the caller's own process, for fixtures and `blockhost.testing`."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from blockhost.engine.execution import Arguments, Execution
from blockhost.engine.faults import block_frames
from blockhost.model.context import RunContext
from blockhost.model.ids import new_id_stem
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.policy import Policy
from blockhost.sdk.block import Block
from blockhost.sdk.resources.live import CLEAN_UP_SECONDS, live
from blockhost.sdk.state_scope import local_scope, using
from blockhost.sdk.time_limit import time_limit

T = TypeVar("T")

# How long `drive` waits for the clean-up of a cancelled block.
_GRACE_SECONDS = 5.0


class LocalExecution(Execution):
    """Calls `take` with each output's pin, value and JSON text, and whether that was redacted."""

    exception: BaseException | None = None
    """What the block raised."""
    has_own_limit = False
    """Whether the block's own time limit is the one that applies."""

    def __init__(
        self,
        take: Callable[[str, object, bytes, bool], None],
        state: dict[str, bytes] | None = None,
    ) -> None:
        """`state` holds the block state that the run reads and changes. By default it is empty."""
        super().__init__(Policy())
        self._state = {} if state is None else state
        self._take = take

    def on_output(self, name: str, value: object, encoded: bytes, redacted: bool) -> None:
        self._take(name, value, encoded, redacted)

    def on_exception(self, error: BaseException) -> None:
        if isinstance(error, RunFailed):
            return
        self.exception = error
        # A test report should show a traceback that begins in the block.
        error.__traceback__ = block_frames(error) or error.__traceback__

    async def _execute_with_state(self, block: Block, arguments: Arguments) -> None:
        with local_scope(self._state, arguments.secrets) as scope, using(scope):
            await self.execute(lambda: block, arguments)

    async def drive(self, block: Block, arguments: Arguments, timeout: float | None) -> None:
        """Performs the run, within `timeout` and within the block's own limit.

        On cancellation, the block's `finally` runs first.
        """
        message, own = "the run did not end in time", time_limit(block)
        if own is not None and (timeout is None or own < timeout):
            self.has_own_limit, timeout = True, own
            message = f"the run did not finish within its block's timeout of {own:g} s"
        task = asyncio.create_task(self._execute_with_state(block, arguments))
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            if not task.done():
                self.cancelled = True
                task.cancel()
                await asyncio.wait([task], timeout=_GRACE_SECONDS)
        if isinstance(self.exception, KeyboardInterrupt):
            raise self.exception
        # A block that never awaits cannot be interrupted, but it is late all the same.
        if timeout is not None and (self.cancelled or self.usage.wall_time > timeout):
            self.failure = Failure(ErrorCode.TIMEOUT, message, retryable=True)


def new_context(given: Mapping[str, Any] | None = None) -> RunContext:
    """Returns a run's context. Missing ids are generated, as the host does."""
    known = RunContext.__struct_fields__
    for name in given or ():
        if name not in known:
            raise TypeError(f"context has no field {name!r}; its fields are {', '.join(known)}")
    return replace(RunContext().completed(new_id_stem()), **(given or {}))


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on a new event loop, and returns its result."""
    # Given a factory, the runner does not replace the thread's current event loop, which a test
    # framework may own.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            return runner.run(coroutine)
        finally:
            # The runner would cancel a resource's own tasks along with it, before its clean-up.
            if live.instances():
                runner.run(live.close_all(CLEAN_UP_SECONDS, only_this_loop=True))
