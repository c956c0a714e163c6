"""Gets a run its credentials, and its turn under the block's limits, before a worker gets it."""

import asyncio
from collections.abc import Awaitable, Callable

from blockhost.host.credentials import Grant, Keeper, LookupNeeded
from blockhost.host.limiter import Limiter, is_limited
from blockhost.host.passage import Passage
from blockhost.model.catalog import BlockDescription
from blockhost.model.run import Input, RunSpec

_Step = Callable[[Input, Grant | None], None]


class Clearance:
    """Calls `submit` when the run may go on, or `fail`. It starts a task only if it has to wait."""

    passage: Passage | None = None
    """Set once the run has asked the limiter for a turn."""
    _task: "asyncio.Task[None] | None" = None

    def __init__(
        self,
        keeper: Keeper,
        limiter: Limiter,
        block: BlockDescription,
        spec: RunSpec,
        submit: _Step,
        fail: Callable[[Exception], None],
    ) -> None:
        self._keeper, self._limiter = keeper, limiter
        self._block, self._spec = block, spec
        self._submit, self._fail = submit, fail

    def begin(self, input: Input) -> None:
        if self._spec.validate_only or not is_limited(self._block):
            return self._with_grant(input, self._submit_fresh)
        # This fails a run with a bad credential before it waits.
        self._with_grant(input, self._take_turn)

    def repeat_after(self, delay: Callable[[], Awaitable[None]], input: Input) -> None:
        """Submits the run again after the delay, with its credentials as they are by then."""

        async def wait() -> None:
            await delay()
            self._with_grant(input, self._submit_fresh)

        self._task = asyncio.create_task(wait())

    def end(self, block_started: bool, lingers: Callable[[], bool]) -> None:
        """Stops waiting, and gives the turn back as `Passage.end` does."""
        if self._task:
            self._task.cancel()
        if self.passage:
            self.passage.end(block_started, lingers)

    def _with_grant(self, input: Input, step: _Step) -> None:
        """Takes the next step with the run's credentials as they are now."""
        keeper, block, spec = self._keeper, self._block, self._spec
        try:
            step(input, keeper.grant_for(block, spec, input))
        except LookupNeeded:
            self._await_grant(input, lambda: keeper.look_up(block, spec, input), step)
        except Exception as error:
            self._fail(error)

    def _await_grant(self, input: Input, get: Callable[[], Awaitable[Grant]], step: _Step) -> None:
        async def wait() -> None:
            try:
                step(input, await get())
            except Exception as error:
                self._fail(error)

        self._task = asyncio.create_task(wait())

    def _take_turn(self, input: Input, grant: Grant | None) -> None:
        # The wait may be long, so the credentials are read again after it.
        turn, has_come = self._limiter.enter(
            self._block,
            grant.ids if grant else (),
            lambda: self._with_grant(input, self._submit_fresh),
        )
        self.passage = Passage(self._limiter, turn)
        if has_come:
            self._submit_fresh(input, grant)

    def _submit_fresh(self, input: Input, grant: Grant | None) -> None:
        keeper = self._keeper
        if grant and grant.expiring and keeper.is_stale(grant):
            user_id = self._spec.context.user_id
            self._await_grant(input, lambda: keeper.refresh(grant, user_id), self._submit)
        else:
            self._submit(input, grant)
