"""Threads that each have a connection, so that the event loop never waits for the database."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from blockhost.storage.runs.database import Connection, Database, StoreUnavailable

P = ParamSpec("P")
T = TypeVar("T")

PATIENCE_SECONDS = 10.0


class _Job:
    connection: Connection | None = None
    """Set while the job is using it."""
    is_overdue = False

    def __init__(self, work: Callable[[Connection], Any], answer: "asyncio.Future[Any]") -> None:
        self.work, self.answer = work, answer


class Threads:
    """They are daemons, because a database that hangs must not keep the host from exiting."""

    def __init__(self, database: Database, count: int) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=self._serve, name="run store", daemon=True)
            for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    async def call(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Calls `work` with a connection, perhaps twice. Raises StoreUnavailable."""
        answer: asyncio.Future[T] = self._loop.create_future()
        job = _Job(lambda db: work(db, *args, **kwargs), answer)
        timer = self._loop.call_later(PATIENCE_SECONDS, self._give_up, job)
        self._jobs.put(job)
        try:
            return await answer
        finally:
            timer.cancel()

    def _give_up(self, job: _Job) -> None:
        job.is_overdue = True
        if connection := job.connection:
            connection.interrupt()
        _settle(job, None, StoreUnavailable(f"it did not answer within {PATIENCE_SECONDS:g} s"))

    def _serve(self) -> None:
        db: Connection | None = None
        while job := self._jobs.get():
            result = None
            failure: Exception | None = None
            # A connection may have been dropped while it was idle, so a new one gets a try too.
            for _ in range(2 if db else 1):
                if job.is_overdue:
                    break
                try:
                    job.connection = db = db or self._database.connect()
                    result, failure = None if job.is_overdue else job.work(db), None
                    break
                except StoreUnavailable as error:
                    failure, job.connection = error, None
                    if db:
                        db.close()
                    db = None
                except Exception as error:
                    failure = error
                    break
            job.connection = None
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(_settle, job, result, failure)
            del job, result, failure  # They may be large, and the next job may be far off.
        if db:
            db.close()

    async def close(self, seconds: float) -> None:
        """Closes the connections, and waits this long for each."""
        for _ in self._threads:
            self._jobs.put(None)
        await asyncio.gather(*(asyncio.to_thread(each.join, seconds) for each in self._threads))


def _settle(job: _Job, result: object, failure: Exception | None) -> None:
    if job.answer.done():
        return
    if failure:
        job.answer.set_exception(failure)
    else:
        job.answer.set_result(result)
