"""Moves the messages of a session, with threads or with asyncio."""

import asyncio
import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import grpc

from blockhost.client._connection import outcome_of, write_to
from blockhost.client._errors import CallError, call_error, closed
from blockhost.client._session import Session, SessionRun
from blockhost.v1 import blockhost_pb2 as pb

# The event loop holds its tasks only weakly.
_tasks: set["asyncio.Task[None]"] = set()


def _seconds_until(deadline: float) -> float | None:
    left = max(0, deadline - time.monotonic())
    return left if left < threading.TIMEOUT_MAX else None


class ThreadSignal:
    """Unlike `threading.Event`, this can be set by a finalizer that interrupts its own use."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._queue.empty():
            self._queue.put(None)

    def wait(self, deadline: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._queue.get(timeout=_seconds_until(deadline))


class TaskSignal:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, deadline: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_seconds_until(deadline)):
                await self._event.wait()
        self._event.clear()


def events_of(run: SessionRun[ThreadSignal]) -> Iterator[pb.SessionEvent]:
    while not run.ended:
        if (event := run.take()) is not None:
            yield event
        elif not run.ended:
            run.signal.wait(run.deadline)


async def next_event(run: SessionRun[TaskSignal]) -> object:
    """Returns the run's next event or `grpc.aio.EOF`, as reading a call does."""
    while (event := run.take()) is None:
        if run.ended:
            return grpc.aio.EOF
        await run.signal.wait(run.deadline)
    return event


def serve_in_thread(rpc: Callable[..., Any], session: Session[ThreadSignal]) -> None:
    def requests() -> Iterator[pb.SessionRequest]:
        while not session.said_all:
            if (request := session.next_request()) is not None:
                yield request
            elif not session.said_all:
                session.signal.wait(session.next_deadline)

    def serve() -> None:
        # gRPC raises ValueError if the channel has been closed meanwhile.
        with _ending(session), contextlib.suppress(ValueError):
            for response in rpc(requests()):
                session.receive(response)
            session.end(None)

    threading.Thread(target=serve, name="blockhost-session", daemon=True).start()


def serve_in_task(rpc: Callable[..., Any], session: Session[TaskSignal]) -> None:
    async def requests() -> AsyncIterator[pb.SessionRequest]:
        while not session.said_all:
            if (request := session.next_request()) is not None:
                yield request
            elif not session.said_all:
                await session.signal.wait(session.next_deadline)

    async def write(call: Any) -> None:
        with contextlib.suppress(grpc.RpcError):  # The reader reports the call's status.
            await write_to(call, requests())

    async def serve() -> None:
        with _ending(session), contextlib.suppress(CallError, grpc.aio.UsageError):
            call = rpc()
            writer = asyncio.create_task(write(call))
            try:
                while (response := await outcome_of(call.read())) is not grpc.aio.EOF:
                    session.receive(response)
                session.end(None)
            finally:
                call.cancel()
                writer.cancel()

    # The session outlives its first run, so it must not inherit that run's span.
    task = asyncio.create_task(serve(), context=contextvars.Context())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)


@contextlib.contextmanager
def _ending(session: Session[Any]) -> Iterator[None]:
    """Makes sure that no run is left waiting, however the session's reader ends."""
    try:
        yield
    except grpc.RpcError as error:
        session.end(call_error(error))
    finally:
        session.end(closed())
