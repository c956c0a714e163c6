"""The table of this process's live resources: who shares an instance, and when it is closed.

A `def` factory has one instance for given arguments. An `async def` factory has one on each event
loop, because what it makes works only there. An instance is closed after all that use it.
"""

import asyncio
import atexit
import contextlib
import contextvars
import os
import threading
from collections.abc import Hashable, Iterable
from concurrent import futures
from inspect import BoundArguments
from time import monotonic

from blockhost.sdk.resources.arguments import key_of, secrets_in
from blockhost.sdk.resources.factory import Factory
from blockhost.sdk.resources.instance import Instance, current, log
from blockhost.sdk.resources.secrets import held_secrets, known_secrets
from blockhost.sdk.resources.surroundings import Surroundings, spare_loop

# Outside a worker there is no --kill-grace, and clean-ups get this long instead.
CLEAN_UP_SECONDS = 5.0


class LiveResources:
    def __init__(self) -> None:
        self._start_empty()

    def _start_empty(self) -> None:
        self.surroundings = Surroundings()
        self._lock = threading.RLock()
        self._keys: dict[Instance, Hashable] = {}
        """Every instance that has not ended, oldest first."""
        self._available: dict[Hashable, Instance] = {}
        """Those that a new request may share."""

    def leave_to_parent(self) -> None:
        """Forgets all instances in a forked process, which has none of their threads."""
        self._inherited = self._keys  # Freeing them could close the parent's connections.
        self._start_empty()
        spare_loop.cache_clear()

    def instances(self) -> list[Instance]:
        with self._lock:
            return list(self._keys)

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Holds requests back, so that an instance can be judged unused and closed in one step."""
        return self._lock

    # Asking.

    def ask(
        self,
        factory: Factory,
        arguments: BoundArguments,
        loop: asyncio.AbstractEventLoop | None,
        context: contextvars.Context,
    ) -> Instance:
        """Returns the instance for these arguments. A new one is started in `context`."""
        self.surroundings.check_request(factory.name)
        if factory.is_async:
            loop = loop or spare_loop()
        key = factory, key_of(factory.name, arguments), loop if factory.is_async else None
        user = current.get()
        with self._lock:
            instance = self._available.get(key)
            if is_new := instance is None:
                self._drop_stranded()
                given = secrets_in(arguments, known_secrets.get())
                instance = self._available[key] = Instance(factory, arguments, loop, given)
                self._keys[instance] = key
                held_secrets.add(given)
                self.surroundings.on_begun(instance)
            assert instance
            if user in self._keys and user:
                _link(user, instance)
            instance.last_used = monotonic()
            self.surroundings.on_asked(instance)
        if is_new:
            self._start(instance, context)
        return instance

    def _start(self, instance: Instance, context: contextvars.Context) -> None:
        context.run(known_secrets.set, instance.secrets)
        try:
            instance.start(self, context)
        except RuntimeError as error:  # There is no room for a thread, or the loop has closed.
            self.settle(instance, None, error)
            self.remove(instance)

    def _drop_stranded(self) -> None:
        """Forgets the instances whose event loop was closed without cancelling its tasks."""
        for instance in list(self._keys):
            if instance.factory.is_async and instance.loop and instance.loop.is_closed():
                self.settle(instance, None, asyncio.CancelledError())
                self.remove(instance)

    # What becomes of an instance.

    def settle(self, instance: Instance, value: object, error: BaseException | None) -> None:
        """Gives the waiters the value or the error. Only the first call for an instance counts."""
        with self._lock:
            if instance.settled.done():
                return
            instance.keep(value, error)
            self.surroundings.on_settled(instance)
            if error:
                for user in instance.used_by:  # One of them may get by without it.
                    user.uses.discard(instance)
                instance.used_by.clear()
                self._withdraw(instance)
            instance.settled.set_result(None)
            self._release_if_unused(instance)

    def give_up(self, instance: Instance, error: Exception) -> None:
        """Fails the waiters of an unfinished instance. A late value is cleaned up at once."""
        with self._lock:
            if not instance.settled.done():
                self.settle(instance, None, error)
                instance.interrupt()

    def close(self, instance: Instance) -> None:
        """Begins to close the instance, and before it all that use it. This does not wait."""
        with self._lock:
            if instance.is_closing:
                return
            instance.is_closing = True
            if not instance.settled.done():
                instance.interrupt()
            for user in list(instance.used_by):
                self.close(user)
            self._release_if_unused(instance)

    def close_users_of(self, factory: Factory) -> None:
        """Begins to close the instances that have asked for this resource. None is shared again."""
        with self._lock:
            users = [instance for instance in self._keys if factory in instance.asked_for]
            for user in users:  # The list grows by those that use them in turn.
                users += user.used_by.difference(users)
                self._withdraw(user)
                self.close(user)

    def remove(self, instance: Instance) -> None:
        with self._lock:
            if instance not in self._keys:
                return
            self._withdraw(instance)
            del self._keys[instance]
            held_secrets.discard(instance.secrets)
            self.surroundings.on_ended(instance)
            for user in list(instance.used_by):
                self.close(user)
            for used in list(instance.uses):
                used.used_by.discard(instance)
                self._release_if_unused(used)
            instance.ended.set_result(None)

    def _withdraw(self, instance: Instance) -> None:
        if self._available.get(key := self._keys.get(instance)) is instance:
            del self._available[key]

    def _release_if_unused(self, instance: Instance) -> None:
        # Until now it has stayed available, because the clean-up of a user may ask for it.
        is_due = instance.settled.done() and (instance.is_closing or instance.error)
        if is_due and not instance.used_by and not instance.released.done():
            self._withdraw(instance)
            instance.released.set_result(None)

    # Closing many.

    async def close_all(self, seconds: float | None, *, only_this_loop: bool = False) -> None:
        """Closes the instances, and waits at most this long for their clean-ups."""
        loop = asyncio.get_running_loop()

        def chosen() -> list[Instance]:
            of_loop = (each for each in self.instances() if each.factory.is_async)
            return [i for i in of_loop if i.loop is loop] if only_this_loop else self.instances()

        try:
            async with asyncio.timeout(seconds):
                # A clean-up may ask for another resource.
                while closing := self._close_each(chosen()):
                    await asyncio.wait([asyncio.wrap_future(each.ended) for each in closing])
        except TimeoutError:
            _warn_of_unfinished(chosen())

    def close_all_and_wait(self, seconds: float = CLEAN_UP_SECONDS) -> None:
        """Does what `close_all` does, from a thread in which no event loop is running."""
        deadline = monotonic() + seconds
        while closing := self._close_each(self.instances()):
            if monotonic() > deadline:
                _warn_of_unfinished(closing)
                return
            for loop in {each.loop for each in closing if each.factory.is_async}:
                if loop and not loop.is_running():
                    loop.run_until_complete(asyncio.sleep(0.01))
            futures.wait([each.ended for each in closing], 0.01)

    def _close_each(self, instances: list[Instance]) -> list[Instance]:
        """Begins to close the instances, and returns them."""
        with self._lock:
            self._drop_stranded()
            for instance in reversed(instances):
                self.close(instance)
        return instances


def _link(user: Instance, used: Instance) -> None:
    """Notes that one instance uses another. Raises RuntimeError if each waits for the other."""
    if not (path := _path(used, user, set())):
        user.uses.add(used)
        used.used_by.add(user)
    elif not used.settled.done():
        names = " -> ".join(instance.factory.name for instance in [*path, used])
        raise RuntimeError(f"resources ask for each other in a cycle: {names}")


def _path(start: Instance, goal: Instance, seen: set[Instance]) -> list[Instance]:
    """Returns the chain by which one instance uses another, with both ends, or an empty list."""
    if start is goal:
        return [start]
    seen.add(start)
    for used in start.uses - seen:
        if rest := _path(used, goal, seen):
            return [start, *rest]
    return []


def _warn_of_unfinished(instances: Iterable[Instance]) -> None:
    if names := ", ".join(sorted({instance.factory.name for instance in instances})):
        log.warning("these resources were not cleaned up in time: %s", names)


live = LiveResources()
atexit.register(live.close_all_and_wait)
os.register_at_fork(after_in_child=live.leave_to_parent)
