"""Resources in a worker: what the front is told of them, their time limit, and their closing.

A resource is made in a context that has no owner, so no run answers for its tasks, threads,
processes or descriptors, and no run's cancel stops them.
"""

import asyncio
import contextvars
import functools
import itertools
import logging
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Executor
from time import monotonic
from typing import Any

from blockhost.ipc.messages import Imported, ResourceChanged, ResourceStage, Setup
from blockhost.ipc.pulse import MAKING, Making
from blockhost.sdk.errors import message_of
from blockhost.sdk.resources import instance as instances
from blockhost.sdk.resources.declaration import factory_of
from blockhost.sdk.resources.instance import Instance
from blockhost.sdk.resources.live import live
from blockhost.sdk.resources.surroundings import Surroundings, too_early
from blockhost.sdk.resources.usage import eager_for
from blockhost.worker import attribution, resource_work
from blockhost.worker.run import WorkerRun
from blockhost.worker.uplink import Uplink

log = logging.getLogger("blockhost.resources")

_REVIEW_SECONDS = 0.25


class WorkerResources(Surroundings):
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        uplink: Uplink,
        pulse: memoryview,
        runs: Mapping[int, WorkerRun],
        setup: Setup,
    ) -> None:
        self._loop = loop
        self._uplink = uplink
        self._pulse = pulse
        self._runs = runs
        self._setup = setup
        self._serials = itertools.count(1)
        self._numbers: dict[Instance, int] = {}
        self._making: dict[Instance, int] = {}
        """The unfinished instances, each with the number of threads that work on it."""
        self._askers: dict[Instance, set[int]] = {}
        """For each instance that has arguments, the tickets of the runs that have asked for it."""
        self._forget_value: dict[Instance, Callable[[], None]] = {}
        self._review_planned = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._watch_executor()
        live.surroundings = self

    # What the worker asks for.

    def make_eager(self, block: type) -> None:
        """Makes the eager resources of a block that was just imported, and answers the front."""

        async def make_each() -> None:
            for declared in eager:
                try:
                    await declared()
                except Exception as error:
                    subject = f'eager resource "{factory_of(declared).name}"'
                    log.error("%s could not be made", subject, exc_info=error)
                    self._uplink.send(Imported(f"{subject} could not be made: {message_of(error)}"))
                    return
            self._uplink.send(Imported(""))

        if eager := eager_for(block):
            self._spawn(make_each())
        else:
            self._uplink.send(Imported(""))

    def close(self) -> None:
        """Begins every clean-up. The front ends the worker when none is left, or time is up."""
        self._spawn(live.close_all(None))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    # What resources ask for.

    def check_request(self, name: str) -> None:
        # The loop stands still while a file is imported.
        if threading.current_thread() is threading.main_thread() and not self._loop.is_running():
            raise too_early(name)

    def loop_of_thread(self) -> asyncio.AbstractEventLoop:
        return self._loop

    def is_cancelled(self) -> bool:
        owner = attribution.current.get()
        run = owner and self._runs.get(owner.ticket)
        return bool(owner and (owner.cancelled or (run and run.cancelled)))

    def on_asked(self, instance: Instance) -> None:
        if instance in self._askers and (owner := attribution.current.get()):
            self._askers[instance].add(owner.ticket)

    def on_begun(self, instance: Instance) -> None:
        self._numbers[instance] = number = next(self._serials)
        if number == 1:
            resource_work.install(self._loop)
        # An `async def` factory on a block's own loop runs in that loop's thread.
        on_own_loop = instance.factory.is_async and instance.loop is self._loop
        self._making[instance] = 0 if on_own_loop else 1
        if instance.has_arguments:
            self._askers[instance] = set()
        owner = attribution.current.get()
        self._report(instance, ResourceStage.BEGUN, owner.ticket if owner else 0)
        self._mark_pulse()
        if not self._review_planned:
            self._review_planned = True
            self._loop.call_soon_threadsafe(self._review, context=contextvars.Context())

    def on_settled(self, instance: Instance) -> None:
        del self._making[instance]
        instance.last_used = monotonic()
        self._mark_pulse()
        if not instance.error:
            self._forget_value[instance] = resource_work.note_value(instance.result())
            self._report(instance, ResourceStage.MADE)

    def on_ended(self, instance: Instance) -> None:
        self._report(instance, ResourceStage.ENDED)
        del self._numbers[instance]
        self._askers.pop(instance, None)
        if forget := self._forget_value.pop(instance, None):
            forget()

    def _report(self, instance: Instance, stage: ResourceStage, ticket: int = 0) -> None:
        secrets = instance.secrets if stage is ResourceStage.BEGUN else ()
        number, name = self._numbers[instance], instance.factory.name
        self._uplink.send(ResourceChanged(number, name, stage, secrets), ticket)

    # Telling the making of a resource from a stall.

    def _mark_pulse(self) -> None:
        making = Making.IN_A_THREAD if any(self._making.values()) else Making.ON_THE_LOOP
        self._pulse[MAKING] = making if self._making else 0

    def _watch_executor(self) -> None:
        """Notes the threads of an `async def` factory, as in `await asyncio.to_thread(load)`."""
        run_in_executor = self._loop.run_in_executor

        def counted(instance: Instance, function: Callable[..., Any], /, *args: Any) -> Any:
            self._count_thread(instance, 1)
            try:
                return function(*args)
            finally:
                self._count_thread(instance, -1)

        def watched(executor: Executor | None, func: Callable[..., Any], *args: Any) -> Any:
            # Another executor may pickle the function for a process.
            if executor is None and (instance := instances.current.get()) in self._making:
                func = functools.partial(counted, instance, func)
            return run_in_executor(executor, func, *args)

        self._loop.run_in_executor = watched  # type: ignore[method-assign,assignment]

    def _count_thread(self, instance: Instance, change: int) -> None:
        with live.locked():
            if instance in self._making:
                self._making[instance] += change
                self._mark_pulse()

    # Time limits.

    def _review(self) -> None:
        """Gives up on factories that take too long, and closes the instances that are unused."""
        now, limit = monotonic(), self._setup.import_timeout
        with live.locked():
            for late in [each for each in self._making if now - each.begun > limit]:
                problem = f'resource "{late.factory.name}" was not made within {limit:g} s'
                live.give_up(late, TimeoutError(f"{problem}; --import-timeout sets that limit"))
            for instance, askers in list(self._askers.items()):
                if askers or instance.used_by or instance in self._making:
                    instance.last_used = now
                    askers.intersection_update([t for t in askers if t in self._runs])
                elif now - instance.last_used > self._setup.idle_seconds:
                    live.close(instance)
            self._review_planned = bool(self._making or self._askers)
            if self._review_planned:
                self._loop.call_later(_REVIEW_SECONDS, self._review)
