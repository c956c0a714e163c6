"""Saves a host's changes to the vault file, many in one write.

Each write replaces the whole file, so its cost grows with the vault. The changes that arrive
during one write therefore share the next.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from blockhost.model.credentials import Entry
from blockhost.secrets.vault import disk
from blockhost.secrets.vault.mirror import Mirror

T = TypeVar("T")
Change = Callable[[dict[str, Entry]], T]
"""Edits the file's latest entries in place. It runs in a thread, under the file's lock."""


class _Request(NamedTuple):
    change: Change[Any]
    done: asyncio.Future[Any]
    trial: bool
    vital: bool


class Writer:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._queue: deque[_Request] = deque()
        self._task: asyncio.Task[None] | None = None
        self._give_up = threading.Event()

    async def apply(self, change: Change[T], *, trial: bool = False, vital: bool = False) -> T:
        """Returns the change's result once it is on disk and in the mirror, or raises UserError.

        With `trial`, a result other than None makes it write the file even if nothing has changed.
        A `vital` change waits for the file's lock even after `stop_waiting`. Cancelling the caller
        does not withdraw the change.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Request(change, done, trial, vital))
        if self._task is None:
            self._task = asyncio.create_task(self._work())
        return await done

    def stop_waiting(self) -> None:
        """Makes changes fail at once while another process has the lock, unless they are vital."""
        self._give_up.set()

    async def finish(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def _work(self) -> None:
        try:
            while self._queue:
                requests = self._take()
                try:
                    results = await asyncio.to_thread(self._commit, requests)
                except Exception as error:
                    for request in requests:
                        if not request.done.cancelled():
                            request.done.set_exception(error)
                else:
                    for request, result in zip(requests, results, strict=True):
                        if not request.done.cancelled():
                            request.done.set_result(result)
                if self._queue:  # Without a gap, other processes would hardly ever get the lock.
                    await asyncio.sleep(disk.LOCK_POLL_SECONDS * 1.5)
        finally:
            self._task = None

    def _take(self) -> list[_Request]:
        return [self._queue.popleft() for _ in range(len(self._queue))]

    def _commit(self, requests: list[_Request]) -> list[Any]:
        """Makes the changes, and adds to `requests` those that arrive until it has the lock."""
        give_up = None if any(request.vital for request in requests) else self._give_up
        with disk.LockedFile(self._mirror.path, give_up) as file:
            contents, data = self._mirror.load_locked(file)
            requests += self._take()
            entries = dict(contents.entries)
            results = [request.change(entries) for request in requests]
            if entries != contents.entries:
                self._mirror.save(file, replace(contents, entries=entries))
            elif any(r.trial and got is not None for r, got in zip(requests, results, strict=True)):
                file.replace(data)
        return results
