"""The state of a client's sessions. It does no I/O, so both clients share it.

`_session_calls.py` moves the messages. The proto describes the protocol, at `rpc Session`.
"""

import copy
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from grpc import StatusCode

from blockhost.client._errors import CallError, cancelled
from blockhost.v1 import blockhost_pb2 as pb

# A larger message would hold up other runs, and one past the host's limit would end them all.
_MESSAGE_BYTES = 2**20
_CREDIT_BYTES = 64 * 1024
_SECONDS_WITHOUT_SESSIONS = 60
# A session stays with one replica, so a client that balances gives each only a few runs.
_BALANCED_RUNS, _BALANCED_SECONDS = 16, 0.1
_STATUSES: dict[int, StatusCode] = {status.value[0]: status for status in StatusCode}


class Signal(Protocol):
    """Wakes one waiting thread or task."""

    def set(self) -> None: ...


S = TypeVar("S", bound=Signal)


class NotCarried(Exception):
    """The session ended without carrying out the start, which can be made again at once."""


class SessionRun(Generic[S]):
    """One id of a session. Its reader calls `take` until `ended`, and waits on `signal`."""

    def __init__(self, session: "Session[S]", id: int, signal: S, deadline: float) -> None:
        self.id = id
        self.signal = signal
        self.deadline = deadline
        self.ended = False
        self.sent = self.answered = False
        self._session = session
        self._events: deque[pb.SessionEvent] = deque()
        self._closed = False
        self._failure: Exception | None = None
        self._uncredited = 0

    def take(self) -> pb.SessionEvent | None:
        """Returns the next event if there is one, or raises what has ended the run."""
        with self._session.lock:
            self.check_deadline()
            if not self._events:
                if self._failure:
                    raise self._failure
                self.ended = self._closed
                return None
            event = self._events.popleft()
            if not self._closed:
                self._uncredited += sum(frame.ByteSize() for frame in event.frames)
                if self._uncredited >= _CREDIT_BYTES:
                    credit, self._uncredited = self._uncredited, 0
                    self._session.queue(pb.SessionCommand(id=self.id, credit=credit))
            return event

    def cancel(self) -> None:
        if not self.ended:
            self._abandon(cancelled())

    def check_deadline(self) -> None:
        if not self._closed and self.deadline <= time.monotonic():
            self._abandon(CallError(StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded"))

    def add(self, event: pb.SessionEvent) -> None:
        self.answered = True
        # An event keeps its whole response in memory, so a reader that is behind gets a copy.
        self._events.append(copy.copy(event) if self._events else event)
        if event.frames[-1].WhichOneof("kind") in ("done", "error"):
            self.close(None)
        else:
            self.signal.set()

    def close(self, failure: Exception | None) -> None:
        """Ends the run after the events that have arrived."""
        self._closed, self._failure = True, failure
        self._session.forget(self)
        self.signal.set()

    def _abandon(self, failure: CallError) -> None:
        with self._session.lock:
            if self.sent and not self._closed:
                self._session.queue(pb.SessionCommand(id=self.id, cancel=True))
            self._events.clear()
            self.close(failure)


class Session(Generic[S]):
    """One Session call.

    Its writer calls `next_request` until `said_all`, and waits on `signal` until `next_deadline`.
    Its reader calls `receive` for each response, and then `end`.
    """

    def __init__(
        self, lock: threading.RLock, signal: S, balance: bool, on_unsupported: Callable[[], None]
    ) -> None:
        self.lock = lock
        self.signal = signal
        self.next_deadline = math.inf
        self._balance = balance
        self._on_unsupported = on_unsupported
        self._opened_at = time.monotonic()
        self._runs: dict[int, SessionRun[S]] = {}
        self._commands: deque[pb.SessionCommand] = deque()
        self._last_id = 0
        self._answered = self._retired = self._unsupported = False

    @property
    def takes_runs(self) -> bool:
        return not self._retired and not (
            self._balance
            and (
                self._last_id >= _BALANCED_RUNS
                or time.monotonic() - self._opened_at > _BALANCED_SECONDS
            )
        )

    @property
    def said_all(self) -> bool:
        with self.lock:
            return self._retired and not self._runs and not self._commands

    def retire(self) -> None:
        """Takes no more runs, and lets the call end after those that it has."""
        self._retired = True
        self.signal.set()

    def start(
        self, request: pb.RunRequest, traceparent: str, deadline: float, signal: S
    ) -> SessionRun[S]:
        self._last_id += 1
        run = self._runs[self._last_id] = SessionRun(self, self._last_id, signal, deadline)
        self.next_deadline = min(self.next_deadline, deadline)
        self.queue(pb.SessionCommand(id=run.id, traceparent=traceparent, start=request))
        return run

    def queue(self, command: pb.SessionCommand) -> None:
        self._commands.append(command)
        self.signal.set()

    def forget(self, run: SessionRun[S]) -> None:
        self._runs.pop(run.id, None)
        if self._retired and not self._runs:
            self.signal.set()

    def next_request(self) -> pb.SessionRequest | None:
        """Returns the commands that are queued, as one message."""
        with self.lock:
            self._check_deadlines()
            commands, size = [], 0
            while self._commands and size < _MESSAGE_BYTES:
                command = self._commands.popleft()
                if command.HasField("start"):
                    if (run := self._runs.get(command.id)) is None:
                        continue  # It was cancelled while it waited here.
                    run.sent = True
                commands.append(command)
                size += command.ByteSize()
        return pb.SessionRequest(commands=commands) if commands else None

    def _check_deadlines(self) -> None:
        """Cancels overdue runs, whose readers may be busy with something else."""
        if self.next_deadline <= time.monotonic():
            for run in list(self._runs.values()):
                run.check_deadline()
            deadlines = [run.deadline for run in list(self._runs.values())]
            self.next_deadline = min(deadlines, default=math.inf)

    def receive(self, response: pb.SessionResponse) -> None:
        with self.lock:
            self._answered = True
            if response.closing:
                self.retire()
            for event in response.events:
                if (run := self._runs.get(event.id)) is None:
                    continue
                if event.frames:
                    run.add(event)
                elif event.HasField("refusal"):
                    status = _STATUSES.get(event.refusal.status, StatusCode.UNKNOWN)
                    if self._balance and status is StatusCode.UNAVAILABLE:
                        self.retire()  # The next attempt should reach another replica.
                    run.close(CallError(status, event.refusal.message, refused=True))

    def end(self, error: CallError | None) -> None:
        """Ends each open run. None stands for the status OK."""
        with self.lock:
            if error and error.status is StatusCode.UNIMPLEMENTED and not self._answered:
                self._unsupported = True
                self._on_unsupported()
            for run in list(self._runs.values()):
                run.close(self._failure_of(run, error))
            self._commands.clear()
            self.retire()

    def _failure_of(self, run: SessionRun[S], error: CallError | None) -> Exception | None:
        if self._unsupported or (self._answered and not run.sent):
            return NotCarried()
        if error is None and not run.answered:
            return CallError(StatusCode.UNAVAILABLE, "the host ended the session", refused=True)
        return copy.copy(error)  # Each reader adds a traceback and its outputs.


class Sessions(Generic[S]):
    """Puts each run of a client on its current session, and has `serve` carry a new session."""

    def __init__(
        self, serve: Callable[[Session[S]], object], new_signal: Callable[[], S], balance: bool
    ) -> None:
        self._serve = serve
        self._new_signal = new_signal
        self._balance = balance
        # The garbage collector can cancel an abandoned run in a thread that holds the lock.
        self._lock = threading.RLock()
        self._current: Session[S] | None = None
        self._unsupported_until = 0.0

    def start(
        self, request: pb.RunRequest, traceparent: str | None, deadline: float | None
    ) -> SessionRun[S] | None:
        """Returns None if the run needs a call of its own."""
        if request.ByteSize() > _MESSAGE_BYTES:
            return None
        traceparent = traceparent or _current_traceparent()
        with self._lock:
            if time.monotonic() < self._unsupported_until:
                return None
            session = self._current
            if session is None or not session.takes_runs:
                self.retire()
                session = Session(self._lock, self._new_signal(), self._balance, self._do_without)
                self._serve(session)
                self._current = session
            until = math.inf if deadline is None else deadline
            return session.start(request, traceparent, until, self._new_signal())

    def retire(self) -> None:
        with self._lock:
            if self._current:
                self._current.retire()
            self._current = None

    def _do_without(self) -> None:
        """Gives runs calls of their own for a while, after any session found a host too old."""
        self._unsupported_until = time.monotonic() + _SECONDS_WITHOUT_SESSIONS


def _current_traceparent() -> str:
    """Names the program's current span, as gRPC's instrumentation would on a call of its own."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return ""
    span = trace.get_current_span().get_span_context()
    if not span.is_valid:
        return ""
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
