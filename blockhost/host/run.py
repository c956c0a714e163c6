"""One accepted run: the checks before a worker gets it, and its frames up to the last."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING

from blockhost.host import block_state
from blockhost.host.credentials import CredentialFailed, Grant, Keeper, LookupNeeded
from blockhost.host.lazy_files import LazyFiles
from blockhost.host.limiter import Limiter, is_limited
from blockhost.host.passage import Passage
from blockhost.host.report import CANCELLED, RunReport
from blockhost.host.sink import Sink
from blockhost.host.telemetry import Telemetry
from blockhost.ipc import frames
from blockhost.ipc.messages import WINDOW_BYTES, StartRun, StateRequest
from blockhost.ipc.tickets import BATCH_LANE, SINGLE_LANE
from blockhost.model.catalog import BlockDescription
from blockhost.model.ids import new_id_stem
from blockhost.model.limits import NO_LIMITS
from blockhost.model.outcome import HOST_FAILED, ErrorCode, Failure, RunFailed, Usage
from blockhost.model.run import Input, LogLine, RunSpec
from blockhost.storage.state import StateStore
from blockhost.supervisor.driver import PoolDriver
from blockhost.supervisor.run import SupervisedRun

if TYPE_CHECKING:
    from blockhost.host.files.runs import RunFiles
    from blockhost.storage.runs.store import RunStore

# A print cannot be paused as a yield can, so log frames are dropped past this backlog.
MAX_LOG_BACKLOG = 4 * 1024 * 1024
MIN_HEARTBEAT_SECONDS = 0.01
_MIN_RECHECK_SECONDS = 0.02
# A timer may fire this much early.
TIMER_SLACK_SECONDS = 0.001

_Step = Callable[[Input, Grant | None], None]


@dataclass
class Shared:
    """What all the runs of a host have in common."""

    telemetry: Telemetry
    keeper: Keeper
    limiter: Limiter
    loop: asyncio.AbstractEventLoop
    files: LazyFiles
    state: Callable[[], StateStore]
    runs: "set[Run]" = field(default_factory=set)
    """Those that have not ended."""
    stop_reason: Failure | None = None
    """Set once the host is shutting down and runs have had their time to finish."""


@dataclass(slots=True)
class Admitted:
    """A call that the host has accepted. Each of its runs has these settings and this code."""

    spec: RunSpec
    block: BlockDescription
    pool: PoolDriver
    sink: Sink
    state: StateStore | None = None
    """Set for a keyed run, which may change no state once its host has been declared lost."""
    store: "RunStore | None" = None
    """Set for a keyed run, which must not begin while its host may have been declared lost."""


class Run:
    """Is the transport's `RunHandle`, and the supervisor's `RunListener`."""

    # Few runs ever change these.
    _unacknowledged = _held_size = 0
    _held_logs: list[bytes] | None = None
    _timeout: asyncio.TimerHandle | None = None
    _timer_from_start: asyncio.TimerHandle | None = None
    _heartbeat: asyncio.TimerHandle | None = None
    _grant_task: "asyncio.Task[None] | None" = None
    _files: "RunFiles | None" = None

    def __init__(
        self, shared: Shared, call: Admitted, index: int | None, on_close: "Callable[[Run], None]"
    ) -> None:
        self.index = index
        self._shared = shared
        self._call = call
        self._on_close = on_close
        self._id_stem = new_id_stem()
        self._began = self._last_frame = monotonic()
        self._ended = self._closed = self._in_value = False
        self._supervised: SupervisedRun | None = None
        self._passage: Passage | None = None
        self._release_files: Callable[[], None] | None = None

    @property
    def id(self) -> str:
        return self._id_stem + "0"

    def begin(self, input: Input) -> None:
        shared, call, spec = self._shared, self._call, self._call.spec
        run_id = self._id_stem + "0"
        self._report = RunReport(shared.telemetry, call.block, spec, run_id)
        shared.runs.add(self)
        if self.index is None:  # A batch holds the files of all its items.
            self._release_files = shared.files.hold(call.block, (input,))
        call.sink.on_started(self, frames.started(run_id, call.block.id))
        if spec.timeout or call.block.limits.timeout:
            self._arm_timeouts()
        if spec.heartbeat_interval:
            self._beat()
        try:
            self._traceparent = self._report.start_span()
            self._check(input)
        except Exception as error:
            self._fail_unbegun(error)

    # Before a worker gets it.

    def _check(self, input: Input) -> None:
        spec, block = self._call.spec, self._call.block
        if block.disabled:
            raise RunFailed(Failure(ErrorCode.BLOCK_DISABLED, f'block "{block.name}" is disabled'))
        if spec.schema_digest and spec.schema_digest != block.schema_digest:
            message = (
                f'the schemas of block "{block.name}" have changed: its digest is now '
                f"{block.schema_digest}; list the block again, or regenerate the bindings"
            )
            raise RunFailed(Failure(ErrorCode.SCHEMA_MISMATCH, message))
        has_credentials = block.credential_fields or spec.credentials or spec.inline_credentials
        if block.limits is NO_LIMITS and not has_credentials:
            return self._submit(input, None)
        if spec.validate_only or not is_limited(block):
            return self._with_grant(input, self._submit_fresh)
        # This fails a run with a bad credential before it waits.
        self._with_grant(input, self._take_turn)

    def _with_grant(self, input: Input, step: _Step) -> None:
        """Takes the next step with the run's credentials as they are now."""
        keeper, call = self._shared.keeper, self._call
        try:
            step(input, keeper.grant_for(call.block, call.spec, input))
        except LookupNeeded:
            self._await_grant(input, lambda: keeper.look_up(call.block, call.spec, input), step)
        except Exception as error:
            self._fail_unbegun(error)

    def _await_grant(self, input: Input, get: Callable[[], Awaitable[Grant]], step: _Step) -> None:
        async def wait() -> None:
            try:
                step(input, await get())
            except Exception as error:
                self._fail_unbegun(error)

        self._grant_task = asyncio.create_task(wait())

    def _take_turn(self, input: Input, grant: Grant | None) -> None:
        limiter = self._shared.limiter
        # The wait may be long, so the credentials are read again after it.
        turn, has_come = limiter.enter(
            self._call.block,
            grant.ids if grant else (),
            lambda: self._with_grant(input, self._submit_fresh),
        )
        self._passage = Passage(limiter, turn)
        if has_come:
            self._submit_fresh(input, grant)

    def _submit_fresh(self, input: Input, grant: Grant | None) -> None:
        keeper = self._shared.keeper
        if grant and grant.expiring and keeper.is_stale(grant):
            user_id = self._call.spec.context.user_id
            self._await_grant(input, lambda: keeper.refresh(grant, user_id), self._submit)
        else:
            self._submit(input, grant)

    def _submit(self, input: Input, grant: Grant | None) -> None:
        call, spec = self._call, self._call.spec
        if call.store and call.store.may_be_lost:
            self._grant_task = asyncio.create_task(self._submit_when_in_touch(call.store, input))
            return
        for fields in grant.audits if grant else ():
            self._report.audit(logging.INFO, "credential used", fields)
        text, raw = (input, b"") if isinstance(input, str) else ("", input)
        start = StartRun(
            SINGLE_LANE if self.index is None else BATCH_LANE,
            text,
            spec.context.completed(self._id_stem, spec.idempotency_key, self.index),
            grant.credentials_json if grant else "",
            spec.approved,
            spec.validate_only,
            spec.log_level,
            self._traceparent,
        )
        start.caller = spec.caller.name
        block, secrets = call.pool.blocks[call.block.name], grant.secrets if grant else ()
        self._supervised = supervised = SupervisedRun(block, start, raw, secrets, self)
        if self._passage:
            self._passage.watch(functools.partial(call.pool.under_way_at, supervised))
        call.pool.submit(supervised)

    async def _submit_when_in_touch(self, store: "RunStore", input: Input) -> None:
        await store.wait_until_in_touch()
        self._with_grant(input, self._submit_fresh)

    def _fail_unbegun(self, error: Exception) -> None:
        if isinstance(error, CredentialFailed):
            self._report.audit(logging.WARNING, "credential refused", error.audit)
        elif not isinstance(error, RunFailed):
            logging.getLogger("blockhost").error("could not begin a run", exc_info=error)
            error = RunFailed(HOST_FAILED)
        self.stop(error.failure)

    async def on_state(self, request: StateRequest) -> bytes | None:
        store = self._call.state or self._shared.state()
        return await block_state.answer(store, self._call.spec, request)

    async def on_file(self, question: bytes) -> bytes:
        self._files = self._files or self._shared.files().for_run(self._call.spec.caller)
        return await self._files.answer(question)

    # Stopping.

    def stop(self, reason: Failure) -> None:
        """Cancels the run. It ends with this failure once its block has cleaned up."""
        if self._supervised:
            self._call.pool.stop(self._supervised, reason)
        elif not self._ended:
            self.on_end(reason, False, None)

    def give_up(self, reason: Failure) -> None:
        """Ends the run now, even if its block has not stopped."""
        self.stop(reason)
        if self._supervised:
            self._call.pool.give_up(self._supervised, reason)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._on_close(self)
            if not self._ended:
                self.stop(CANCELLED)

    def _arm_timeouts(self) -> None:
        asked, allowed = self._call.spec.timeout, self._call.block.limits.timeout
        if asked and self.index is None:
            self._timeout = self._shared.loop.call_later(asked, self._time_out, asked, "its")
        elif asked and not (allowed and allowed < asked):
            return self._time_from_start(asked, "its")
        if allowed:
            self._time_from_start(allowed, "its block's")

    def _time_out(self, seconds: float, whose: str) -> None:
        message = f"the run did not finish within {whose} timeout of {seconds:g} s"
        self.stop(Failure(ErrorCode.TIMEOUT, message, retryable=True))

    def _time_from_start(self, seconds: float, whose: str) -> None:
        """Times the run out this long after a worker has taken it up, however long it waits."""
        began = self._supervised and self._call.pool.began_at(self._supervised)
        # While the run is waiting, its time cannot be up sooner than a whole timeout from now.
        whole = max(seconds, _MIN_RECHECK_SECONDS)
        left = min(began + seconds - monotonic(), whole) if began else whole
        if left > TIMER_SLACK_SECONDS:
            self._timer_from_start = self._shared.loop.call_later(
                left, self._time_from_start, seconds, whose
            )
        else:
            self._time_out(seconds, whose)

    # Frames.

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        self._report.outputs += whole * len(frames)
        self._in_value = not whole
        if self._passage:
            self._passage.count()
        if not self._closed:
            self._call.sink.on_frames(self, frames)
            if self._held_logs and whole:
                self._call.sink.on_frames(self, self._held_logs)
                self._held_logs, self._held_size = None, 0

    def on_log(self, line: LogLine) -> None:
        self._report.log_line(line)
        sink = self._call.sink
        if self._closed or not 0 < self._call.spec.log_level <= line.level:
            return
        if sink.backlog(self) + self._held_size > MAX_LOG_BACKLOG:
            self._report.dropped_log_frames += 1
            return
        frame = frames.log(max(1, min(line.level // 10, 4)), line.text, line.time)
        if self._in_value:  # Only an error may come between the pieces of a value.
            self._held_logs = self._held_logs or []
            self._held_logs.append(frame)
            self._held_size += len(frame)
        else:
            sink.on_frames(self, [frame])

    def _beat(self) -> None:
        """Sends a heartbeat if the run has been silent for long enough, and plans the next."""
        sink = self._call.sink
        interval = max(self._call.spec.heartbeat_interval, MIN_HEARTBEAT_SECONDS)
        wait = self._last_frame + interval - monotonic()
        if wait <= TIMER_SLACK_SECONDS:
            wait = interval
            if not (self._closed or self._in_value or sink.backlog(self)):
                sink.on_frames(self, [frames.HEARTBEAT])
        self._heartbeat = self._shared.loop.call_later(wait, self._beat)

    def acknowledge(self, size: int) -> None:
        if self._supervised:
            self._last_frame = monotonic()
            # Log frames count too, so the worker never lets its balance go below zero.
            self._unacknowledged += size
            if self._unacknowledged >= WINDOW_BYTES // 4:
                self._call.pool.acknowledge(self._supervised, self._unacknowledged)
                self._unacknowledged = 0

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        supervised, self._supervised, self._ended = self._supervised, None, True
        self._shared.runs.discard(self)
        for pending in (self._timeout, self._timer_from_start, self._heartbeat, self._grant_task):
            if pending:
                pending.cancel()
        if self._passage:
            self._passage.end(block_started, lambda: bool(supervised and supervised.lingers))
            self._passage = None
        if self._files:
            self._files.close()
        if self._release_files:
            self._release_files()
        seconds = monotonic() - self._began
        if not self._closed:
            if usage is None:
                usage = frames.usage(Usage(seconds, self._report.outputs))
            try:
                self._send_final(failure, block_started, usage)
            except Exception:
                logging.getLogger("blockhost").exception("could not send a final frame")
                self._send_final(failure := HOST_FAILED, block_started, usage)
        # A batch has a line of its own, so its items that succeed are only detail.
        level = logging.INFO if self.index is None else logging.DEBUG
        try:
            self._report.end(failure, seconds, level)
        except Exception:
            logging.getLogger("blockhost").exception("could not record the end of a run")

    def _send_final(self, failure: Failure | None, block_started: bool, usage: bytes) -> None:
        final = frames.error(failure, block_started, usage) if failure else frames.done(usage)
        self._call.sink.on_final(self, final)
