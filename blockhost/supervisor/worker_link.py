"""Speaks to one worker: sends it runs, reads its messages, and samples its shared memory."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, Protocol, cast

from blockhost.ipc import messages
from blockhost.ipc.control import WorkerFds
from blockhost.ipc.messages import DONE, OUTPUT, PIECE, Message, StartRun
from blockhost.ipc.pulse import Pulse
from blockhost.ipc.records import Group, RecordWriter
from blockhost.ipc.tickets import MAX_RUNS_IN_A_WORKER
from blockhost.model.outcome import HOST_FAILED, Failure
from blockhost.model.run import LogLine
from blockhost.process.table import count_memory_kills, process_state
from blockhost.supervisor.backlog import HANDLING_FAILED, Steps
from blockhost.supervisor.pacing import PacedReader
from blockhost.supervisor.request_relay import RequestRelay
from blockhost.supervisor.run import SupervisedRun
from blockhost.supervisor.scheduling.blame import Exit
from blockhost.supervisor.scheduling.pool import Pool
from blockhost.supervisor.scheduling.states import WorkerState
from blockhost.supervisor.scheduling.watchdog import Sample
from blockhost.supervisor.worker_ends import open_ends
from blockhost.supervisor.worker_log import WorkerLog

log = logging.getLogger("blockhost.worker")

_MEMORY_CHECK_SECONDS = 0.1
# A run is taken to have made its first request this long after it was called. A block's first
# runs in a worker get longer, because they import libraries and open connections.
_FIRST_STEP_SECONDS, _WARM_UP_SECONDS = 0.1, 2.0
# This is longer than the time between two samples.
_HELD_BACK_SECONDS = 0.05
_GROUPS_IN_A_STEP = 64
_START, _VALUES = StartRun.kind, (OUTPUT, PIECE)


class Observer(Protocol):
    """Receives what workers produce outside any run's frames."""

    def on_stray_line(self, line: LogLine, pid: int) -> None:
        """Takes a line that belongs to no run, or to one that has ended."""

    def on_span(self, span: dict[str, Any]) -> None: ...


class WorkerLink:
    """Turns the worker's messages into events of its pool, and calls `on_event` after each."""

    def __init__(
        self,
        worker: WorkerState,
        pool: Pool,
        on_event: Callable[[], None],
        observer: Observer,
        fork: Callable[[WorkerFds], int],
        secrets_in_variables: tuple[str, ...],
    ) -> None:
        """`fork` asks for the process and returns the number by which the zygote knows it."""
        self._worker = worker
        self.runs = cast(dict[int, SupervisedRun], worker.runs)
        self._pool = pool
        self._on_event = on_event
        self._observer = observer
        self._log = WorkerLog(
            self.runs, lambda line: observer.on_stray_line(line, worker.pid), secrets_in_variables
        )
        self._requests = RequestRelay(self.send)
        self._is_garbled = False
        self._sent = 0
        self._last_pulse = Pulse()
        self._first_calls: dict[str, float] = {}
        # Places on the board are taken from the end, so that few of its pages are ever touched.
        self._free_places = list(range(2 * MAX_RUNS_IN_A_WORKER - 2, -1, -2))
        self._just_cancelled: list[int] = []
        self._cancelled: list[int] = []
        self._watched: list[int] = []
        """The tickets of the runs for which it matters whether they have begun."""
        self._lingering: dict[int, SupervisedRun] = {}
        self._memory_checked = 0.0
        self._memory_kills = count_memory_kills()
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            ends, fds = open_ends(ours, theirs)
            self.child = fork(fds)
            self._opened = ours.pop_all()
        self._lanes, self._pulse, self._board = ends.lanes, ends.pulse, ends.board
        self._writer = RecordWriter(ends.commands, self._flush_tickets)
        self._reader = PacedReader(ends.events, ends.output, self)

    def close(self) -> None:
        for run in self._lingering.values():
            run.lingers = False
        self._reader.close()
        self._writer.close()
        self._opened.close()

    # To the worker.

    def send(self, message: Message, ticket: int = 0) -> None:
        self.send_encoded(message.kind, ticket, messages.encode(message))

    def send_encoded(self, kind: int, ticket: int, payload: bytes) -> None:
        self._sent += 1
        self._writer.send(kind, ticket, payload)

    def start(self, run: SupervisedRun, hold: bool) -> None:
        """Issues the run's ticket and sends the run. With `hold`, both wait for `flush`."""
        if run.secrets:
            self._log.credential_secrets.add(run.secrets)
        ticket, start = run.ticket, run.start
        start.place = self._free_places.pop()
        self._board.post(start.place, ticket)
        self._lanes[run.lane].issue(ticket)
        if run.recalls_left <= 1:
            self._watched.append(ticket)
        self._sent += 1
        if run.raw_input:
            self._writer.send(messages.INPUT, ticket, run.raw_input, hold)
        self._writer.send(_START, ticket, messages.encode(start), hold)

    def cancel(self, ticket: int) -> None:
        if run := self.runs.get(ticket):
            self._board.withdraw(run.start.place)
            self._just_cancelled.append(ticket)
            self.send(messages.CancelRun(), ticket)

    def flush(self) -> None:
        self._writer.flush()

    def take_back_tickets(self) -> list[int]:
        tickets = [ticket for lane in self._lanes for ticket in lane.take_back()]
        self._free_places += [self.runs[ticket].start.place for ticket in tickets]
        return tickets

    def _flush_tickets(self) -> None:
        for lane in self._lanes:
            lane.flush()

    # About the worker.

    def began_at(self, run: SupervisedRun) -> float | None:
        return self._board.began_at(run.start.place)

    def under_way_at(self, run: SupervisedRun) -> float | None:
        if (called := self._board.called_at(run.start.place)) is None:
            return None
        first = self._first_calls.setdefault(run.block.name, called)
        return max(called + _FIRST_STEP_SECONDS, first + _WARM_UP_SECONDS)

    def sample(self, watch_memory: bool) -> Sample:
        before, pulse = self._last_pulse, Pulse(*self._pulse)
        self._last_pulse = pulse
        matters = (pulse.holder and pulse.steps == before.steps) or (
            self._sent > pulse.handled == before.handled
        )
        if watch_memory and time.monotonic() - self._memory_checked > _MEMORY_CHECK_SECONDS:
            matters, self._memory_checked = True, time.monotonic()
        process = process_state(self._worker.pid) if matters else None
        held_back = self._reader.held_back_within(_HELD_BACK_SECONDS)
        withdrawn, pinned = self._withdrawn(), self._has_pinned_run()
        return Sample(pulse, self._sent, process, withdrawn, pinned, held_back)

    def _withdrawn(self) -> set[int]:
        """Returns the runs that were cancelled a whole tick ago, and whose block was not called."""
        cancelled = [ticket for ticket in self._cancelled if ticket in self.runs]
        self._cancelled, self._just_cancelled = cancelled + self._just_cancelled, []
        return set(filter(self._is_uncalled, cancelled))

    def _is_uncalled(self, ticket: int) -> bool:
        return not self._board.called_at(self.runs[ticket].start.place)

    def _has_pinned_run(self) -> bool:
        """Returns whether an unclaimed run must stay here, and frees claimed runs' inputs."""
        unclaimed = []
        for run in filter(None, map(self.runs.get, self._watched)):
            if self.began_at(run):
                run.drop_input()
            else:
                unclaimed.append(run)
        self._watched = [run.ticket for run in unclaimed]
        return any(run.recalls_left <= 0 for run in unclaimed)

    def read_remains(self, then: Callable[[], None] | None = None) -> None:
        """Handles what a dead worker left in its pipes. With `then`, that may end later."""
        self._reader.read_remains(then)

    def describe_death(self, status: int) -> Exit:
        pulse = Pulse(*self._pulse)
        uncalled = set(filter(self._is_uncalled, self.runs))
        was_short = self._memory_kills is None or self._memory_kills != count_memory_kills()
        last_lines = list(self._log.last_lines)
        return Exit(status, pulse, self.take_back_tickets(), uncalled, last_lines, was_short)

    # From the worker.

    def on_raw_output(self, data: bytes) -> Steps:
        return self._log.feed(data)

    def on_disconnect(self) -> None:
        self._pool.disconnected(self._worker)
        self._on_event()

    def on_records(self, groups: list[Group]) -> Steps:
        for count, (kind, ticket, payloads) in enumerate(groups, 1):
            if self._is_garbled:
                break
            try:
                if kind == DONE:
                    self._finish(ticket, None, True, payloads[0])
                elif kind in _VALUES:
                    self._pass_on(self.runs[ticket], payloads, kind == OUTPUT)
                else:
                    yield from self._handle_each(kind, ticket, payloads)
            except Exception:
                log.exception(HANDLING_FAILED)
            if not count % _GROUPS_IN_A_STEP:
                self._on_event()
                yield
        self._on_event()

    def _handle_each(self, kind: int, ticket: int, payloads: list[bytes]) -> Steps:
        self._on_event()  # The runs that have ended must not wait for this slower work.
        for payload in payloads:
            if (message := self._decode(kind, payload)) is None:
                return
            try:
                yield from self._handle(ticket, message)
            except Exception:
                log.exception(HANDLING_FAILED)
            self._on_event()
            yield

    def _finish(self, ticket: int, failure: Failure | None, started: bool, usage: bytes) -> None:
        self._free_places.append(self.runs[ticket].start.place)
        self._pool.finished(self._worker, ticket, failure, started, usage)

    def _pass_on(self, run: SupervisedRun, frames: list[bytes], whole: bool) -> None:
        # After a fault, later outputs are dropped so that the caller sees no gap.
        if run.ended or run.stop_reason is HOST_FAILED:
            return
        try:
            run.listener.on_output(frames, whole)
        except Exception:
            log.exception("the host failed while it passed on an output")
            self._pool.stop(run, HOST_FAILED)
            self._on_event()

    def _decode(self, kind: int, payload: bytes) -> Message | None:
        """Returns the message. If there is none, the worker cannot be trusted and is ended."""
        try:
            return cast(Message, messages.decode(kind, payload))
        except Exception:
            log.error("the pipe of worker %d held something that is no record", self._worker.pid)
            self._is_garbled = True
            self.on_disconnect()
            return None

    def _handle(self, ticket: int, message: Message) -> Steps:
        worker, pool, log = self._worker, self._pool, self._log
        match message:
            case messages.Logged():
                yield from log.record(ticket, message)
            case messages.Failed(failure, block_started, usage):
                try:
                    clean = yield from log.failure(failure)
                except Exception:
                    self._finish(ticket, HOST_FAILED, block_started, usage)
                    raise
                self._finish(ticket, clean, block_started, usage)
            case messages.Held(seconds):
                # The hold may have been a wait for us. Then it tells nothing, either way.
                waited = self._reader.held_back_within(seconds)
                pool.held(worker, ticket, None if waited else seconds)
            case messages.SecretInputs(values):
                self.runs[ticket].secret_inputs = values
                log.secret_inputs.add(values)
            case messages.StateRequest() | messages.FileRequest():
                self._requests.take(self.runs.get(ticket), message)
            case messages.SpanEnded(span):
                self._observer.on_span((yield from log.redact(span)))
            case messages.Ready(problem):
                pool.ready(worker, problem)
            case messages.Imported(problem):
                pool.imported(worker, (yield from log.redact(problem)))
            case messages.ResourceChanged():
                log.note_resource(message)
                pool.resource_changed(worker, ticket, message)
            case messages.Lingering(True):
                self._lingering[ticket] = self.runs[ticket]
                self._lingering[ticket].lingers = True
            case messages.Lingering(False):
                self._lingering.pop(ticket).lingers = False
            case messages.Damaged(damage):
                pool.damaged(worker, ticket, damage)
            case _:
                raise ValueError(f"a worker sent {type(message).__name__}, which it never should")
