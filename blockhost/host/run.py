"""One accepted run: the checks before a worker gets it, and its frames up to the last."""

import asyncio
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, cast

import msgspec

from blockhost.host import block_state
from blockhost.host.clearance import Clearance
from blockhost.host.credentials import CredentialFailed, Grant, Keeper
from blockhost.host.lazy_files import LazyFiles
from blockhost.host.limiter import Limiter
from blockhost.host.passage import Passage
from blockhost.host.report import CANCELLED, RunReport
from blockhost.host.sink import MAX_LOG_BACKLOG, Sink
from blockhost.host.telemetry import Telemetry
from blockhost.host.timers import Heartbeat, Timeouts
from blockhost.ipc import frames
from blockhost.ipc.messages import WINDOW_BYTES, StartRun, StateRequest
from blockhost.ipc.tickets import BATCH_LANE, SINGLE_LANE
from blockhost.model.catalog import BlockDescription
from blockhost.model.context import NO_CONTEXT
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


class Admitted(msgspec.Struct):
    """A call that the host has accepted. Each of its runs has these settings and this code."""

    spec: RunSpec
    block: BlockDescription
    pool: PoolDriver
    sink: Sink
    state: StateStore | None = None
    """Set for a keyed run, which may change no state once its host has been declared lost."""
    store: "RunStore | None" = None
    """Set for a keyed run, which must not begin while its host may have been declared lost."""


class Run(msgspec.Struct, eq=False):
    """A run serves as the transport's `RunHandle` and as the supervisor's `RunListener`."""

    _shared: Shared
    _call: Admitted
    index: int | None
    _on_close: "Callable[[Run], None]"
    _id_stem: str = msgspec.field(default_factory=new_id_stem)
    _began: float = msgspec.field(default_factory=monotonic)
    _report: RunReport = cast(RunReport, None)
    """`begin` makes this."""
    _supervised: SupervisedRun | None = None
    _ended: bool = False
    _closed: bool = False
    _in_value: bool = False
    _unacknowledged: int = 0
    _held_logs: list[bytes] | None = None
    _held_size: int = 0
    _heartbeat: Heartbeat | None = None
    _clearance: Clearance | None = None
    _passage: Passage | None = None
    _files: "RunFiles | None" = None
    _at_end: tuple[Callable[[], None], ...] = ()
    """These cancel its timers and let go of its files."""

    @property
    def id(self) -> str:
        return self._id_stem + "0"

    def begin(self, input: Input) -> None:
        shared, spec, block = self._shared, self._call.spec, self._call.block
        run_id = self._id_stem + "0"
        self._report = RunReport(shared.telemetry, block, spec, run_id)
        shared.runs.add(self)
        # A batch holds the files of all its items.
        if self.index is None and (release := shared.files.hold(block, (input,))):
            self._at_end += (release,)
        self._call.sink.on_started(self, frames.started(run_id, block.id))
        if spec.timeout or block.limits.timeout:
            timeouts = Timeouts(shared.loop, self._taken_up_at, self.stop)
            self._at_end += (timeouts.cancel,)
            timeouts.arm(spec.timeout, block.limits.timeout, self.index is not None)
        if spec.heartbeat_interval:
            self._heartbeat = Heartbeat(spec.heartbeat_interval, self._send_heartbeat)
            self._at_end += (self._heartbeat.cancel,)
        try:
            if shared.telemetry.tracing:
                self._report.start_span(shared.telemetry.tracing)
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
        self._get_clearance().begin(input)

    def _get_clearance(self) -> Clearance:
        if self._clearance is None:
            call, keeper, limiter = self._call, self._shared.keeper, self._shared.limiter
            self._clearance = Clearance(
                keeper, limiter, call.block, call.spec, self._submit, self._fail_unbegun
            )
        return self._clearance

    def _submit(self, input: Input, grant: Grant | None) -> None:
        call, spec = self._call, self._call.spec
        if call.store and call.store.may_be_lost:
            return self._get_clearance().repeat_after(call.store.wait_until_in_touch, input)
        start = StartRun(
            "",
            self._id_stem,
            self.index,
            0,
            spec.caller.name,
            None if spec.context is NO_CONTEXT else spec.context,
            spec.idempotency_key,
            spec.approved,
            spec.validate_only,
            spec.log_level,
            self._report.traceparent,
        )
        lane = SINGLE_LANE if self.index is None else BATCH_LANE
        supervised = SupervisedRun(start, self, block=call.pool.blocks[call.block.name], lane=lane)
        if isinstance(input, str):
            start.input = input
        else:
            supervised.raw_input = input
        if grant:
            start.credentials_json, supervised.secrets = grant.credentials_json, grant.secrets
            for fields in grant.audits:
                self._report.audit(logging.INFO, "credential used", fields)
        self._supervised = supervised
        if self._clearance and self._clearance.passage:
            self._passage = self._clearance.passage
            self._passage.watch(functools.partial(call.pool.under_way_at, supervised))
        call.pool.submit(supervised)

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
        if self._files is None:
            self._files = self._shared.files().for_run(self._call.spec.caller)
            self._at_end += (self._files.close,)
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

    def _taken_up_at(self) -> float | None:
        return self._call.pool.began_at(self._supervised) if self._supervised else None

    # Frames.

    def on_output(self, frames: list[bytes], whole: bool) -> None:
        if whole:
            self._report.outputs += len(frames)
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

    def _send_heartbeat(self) -> None:
        sink = self._call.sink
        if not (self._closed or self._in_value or sink.backlog(self)):
            sink.on_frames(self, [frames.HEARTBEAT])

    def acknowledge(self, size: int) -> None:
        if self._supervised:
            if self._heartbeat:
                self._heartbeat.last_frame = monotonic()
            # This includes log frames, so it may be more than the worker has counted as sent.
            self._unacknowledged += size
            if self._unacknowledged >= WINDOW_BYTES // 4:
                self._call.pool.acknowledge(self._supervised, self._unacknowledged)
                self._unacknowledged = 0

    def on_end(self, failure: Failure | None, block_started: bool, usage: bytes | None) -> None:
        supervised, self._supervised, self._ended = self._supervised, None, True
        self._shared.runs.discard(self)
        # These refer to the run, so they are let go to free it without the garbage collector.
        if self._clearance:
            self._clearance.end(block_started, functools.partial(_lingers, supervised))
            self._clearance = self._passage = None
        if self._at_end:
            actions, self._at_end, self._heartbeat = self._at_end, (), None
            for action in actions:
                action()
        seconds = monotonic() - self._began
        if not self._closed:
            if usage is None:
                usage = frames.usage(Usage(seconds, self._report.outputs))
            try:
                self._send_final(failure, block_started, usage)
            except Exception:
                logging.getLogger("blockhost").exception("could not send a final frame")
                self._send_final(failure := HOST_FAILED, block_started, usage)
        try:
            self._report.end(failure, seconds, self.index is not None)
        except Exception:
            logging.getLogger("blockhost").exception("could not record the end of a run")

    def _send_final(self, failure: Failure | None, block_started: bool, usage: bytes) -> None:
        final = frames.error(failure, block_started, usage) if failure else frames.done(usage)
        self._call.sink.on_final(self, final)


def _lingers(run: SupervisedRun | None) -> bool:
    return run is not None and run.lingers
