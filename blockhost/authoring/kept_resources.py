"""Lets resources outlive one block's turn in the child of `blockhost test`, as in a worker."""

import asyncio
import threading
import weakref

from blockhost.authoring.leftovers import threads_end
from blockhost.sdk.resources.instance import Instance
from blockhost.sdk.resources.live import CLEAN_UP_SECONDS, live
from blockhost.sdk.resources.surroundings import Surroundings


class KeptResources(Surroundings):
    """Takes the tasks and threads that exist when a resource has been made for that resource's."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._work: weakref.WeakSet[object] = weakref.WeakSet()
        live.surroundings = self

    def on_settled(self, instance: Instance) -> None:
        self._work.update(self._all_work())

    def account_for_all(self, threads_before: list[threading.Thread]) -> bool:
        """Returns whether there are resources, and the last block has left nothing but them."""
        if not live.instances():
            return False
        left = self._all_work().difference(self._work, threads_before)
        threads = [each for each in left if isinstance(each, threading.Thread)]
        return len(threads) == len(left) and threads_end(threads)

    def close(self) -> None:
        if live.instances():
            self._loop.run_until_complete(live.close_all(CLEAN_UP_SECONDS))

    def _all_work(self) -> set[object]:
        return {*asyncio.all_tasks(self._loop), *threading.enumerate()}
