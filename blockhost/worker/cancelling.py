"""Stops what a cancelled run has set going: its tasks, timers, threads and processes.

Nothing is recorded while runs go well. After a cancel, the run's tasks and callbacks are found
among all of the loop's by the owner in their context.
"""

import asyncio
import contextlib
import contextvars
import functools
import gc
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from blockhost.ipc.messages import Damage
from blockhost.sdk.resources.live import live
from blockhost.sdk.run_thread import RunThread, run_threads
from blockhost.worker.attribution import Owner, current, owners_of_calls
from blockhost.worker.resource_work import is_resource_work
from blockhost.worker.thread_queue import executor_size

# A cancelled synchronous run waits this long for its step and its `finally` before it reports.
_STEP_WAIT_SECONDS = 0.2
# After that, the step has this many times --kill-grace to return before the worker is replaced.
_STEP_GRACES = 10
# Tasks must end within this part of --kill-grace, so that the run reports before a kill.
_TASK_SHARE_OF_GRACE = 0.75
# Closing a connection or a generator takes a few turns of the loop.
_SETTLING_TURNS = 4
_POLL_SECONDS = 0.05
# The callbacks of these modules only open, close and expire connections, and must go on.
_CONNECTION_MODULES = (
    "aiohttp.",
    "asyncio.base_subprocess",
    "asyncio.selector_events",
    "asyncio.sslproto",
    "asyncio.unix_events",
)

_Work = asyncio.Task[Any] | asyncio.Handle


class RunTask(asyncio.Task[None]):
    """The task in which a run itself executes."""

    def cancel(self, msg: Any = None) -> bool:
        """Ignores a cancel before the first step, after which the run would never report."""
        coroutine: Any = self.get_coro()
        return inspect.getcoroutinestate(coroutine) != inspect.CORO_CREATED and super().cancel(msg)


class Cancellation:
    """The end of one run, from the cancel onwards."""

    def __init__(self, owner: Owner, grace: float) -> None:
        self._owner = owner
        self._grace = grace
        self._loop = asyncio.get_running_loop()
        self._deadline = monotonic() + grace * _TASK_SHARE_OF_GRACE
        self._later(min(_STEP_WAIT_SECONDS, grace / 4), self._stop_waiting_for_steps)

    async def stop_leftovers(self) -> None:
        """Stops what the run's own clean-up has left. Call it in the run's task."""
        self._owner.cancelled = True
        self._owner.kill_processes()
        self._owner.cancel_timer_threads()
        if await self._stop_tasks_and_callbacks():
            # One of them may have served a client that other runs share.
            self._owner.report_damage(Damage.TASKS_CANCELLED)
        deadline = monotonic() + self._grace * _STEP_GRACES
        if self._owner in owners_of_calls():
            self._owner.report_lingering(True)
            self._watch_calls(deadline)
        self._judge_threads(deadline)

    async def _stop_tasks_and_callbacks(self) -> bool:
        """Returns whether there was any that did not end by itself."""
        interfered, turns = False, 0
        while work := await self._remaining_work():
            tasks = [each for each in work if isinstance(each, asyncio.Task)]
            ending = [task for task in tasks if _is_ending(task)]
            turns += 1
            if turns < _SETTLING_TURNS:
                continue
            if ending and (seconds := self._deadline - monotonic()) > 0:
                # A second cancel would interrupt their clean-up.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait(ending, timeout=seconds)
                turns = 0
                continue
            if interfered and monotonic() > self._deadline:
                _force_to_end(tasks)
                self._cancel_callbacks()
                break
            for task in tasks:
                task.cancel()
            if not tasks:  # Until then, a task's clean-up may need a timer.
                self._cancel_callbacks()
            interfered, turns = True, 0
        return interfered

    def _cancel_callbacks(self) -> None:
        # This looks again, since a callback may have planned its successor after the census.
        for owner, handle in _callbacks_of_cancelled_runs(self._loop):
            if owner is self._owner:
                handle.cancel()

    async def _remaining_work(self) -> list[_Work]:
        while True:
            with contextlib.suppress(asyncio.CancelledError):  # A leftover may cancel this task.
                return await _census.work_of(self._owner)

    def _steps(self) -> list[RunThread]:
        threads = (thread for thread in run_threads() if thread.loop is self._loop)
        return [thread for thread in threads if thread.context.get(current) is self._owner]

    def _stop_waiting_for_steps(self) -> None:
        for thread in self._steps():
            thread.stop_waiting()

    def _watch_calls(self, deadline: float) -> None:
        """Tells the front when the run's calls in threads have returned, or have had their time.

        The front may keep a worker despite such a call, but not until no thread is left for others.
        """
        owner, callers = self._owner, owners_of_calls()
        if owner in callers:
            if monotonic() < deadline:
                self._later(_POLL_SECONDS, functools.partial(self._watch_calls, deadline))
                return
            owner.is_stuck = True
            if 2 * sum(caller.is_stuck for caller in callers) >= executor_size():
                owner.report_damage(Damage.THREADS_STUCK)
        owner.report_lingering(False)

    def _judge_threads(self, deadline: float) -> None:
        """Asks for a new worker if a thread or a process may be left.

        A step in progress delays that, since the end of the worker would skip its `finally`.
        So does any thread in a worker that has resources, which a new one would have to make again.
        """
        owner, stepping = self._owner, self._steps()
        is_worth_waiting = stepping or (owner.has_threads() and live.instances())
        if is_worth_waiting and monotonic() < deadline:
            self._later(_POLL_SECONDS, functools.partial(self._judge_threads, deadline))
            return
        owner.kill_processes()
        # Only the end of the worker stops a thread, or finds what a shell left in the background.
        if stepping or owner.children or owner.has_threads():
            owner.report_damage(Damage.WORK_LEFT_RUNNING)

    def _later(self, seconds: float, callback: Callable[[], None]) -> None:
        self._loop.call_later(seconds, callback, context=contextvars.Context())


def _is_ending(task: asyncio.Task[Any]) -> bool:
    """Returns whether the task has been cancelled, or is closing an asynchronous generator."""
    return bool(task.cancelling()) or type(task.get_coro()).__name__ == "async_generator_athrow"


def _force_to_end(tasks: list[asyncio.Task[Any]]) -> None:
    """Closes the coroutines of tasks that ignore cancellation, so that they take no more steps."""
    for task in tasks:
        task.cancel()
        coroutine: Any = task.get_coro()
        with contextlib.suppress(BaseException):
            coroutine.close()
        # Its next step fails, which is not worth a line in the log.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())


class _Census:
    """Sorts the loop's work by owner. One pass serves all the runs that ask in the same turn."""

    def __init__(self) -> None:
        self._asking: list[tuple[Owner, asyncio.Future[list[_Work]]]] = []

    def work_of(self, owner: Owner) -> asyncio.Future[list[_Work]]:
        loop = asyncio.get_running_loop()
        if not self._asking:
            loop.call_soon(self._answer, loop, context=contextvars.Context())
        self._asking.append((owner, answer := loop.create_future()))
        return answer

    def _answer(self, loop: Any) -> None:
        asking, self._asking = self._asking, []
        work: dict[Owner | None, list[_Work]] = defaultdict(list)
        for task in asyncio.all_tasks(loop):
            if type(task) is not RunTask and not is_resource_work(context := _context_of(task)):
                work[context.get(current)].append(task)
        for owner, handle in _callbacks_of_cancelled_runs(loop):
            work[owner].append(handle)
        for owner, answer in asking:
            if not answer.done():
                answer.set_result(work[owner])


_census = _Census()


def _context_of(task: asyncio.Task[Any]) -> contextvars.Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    contexts = (each for each in gc.get_referents(task) if type(each) is contextvars.Context)
    return next(contexts, None) or contextvars.Context()


def _callbacks_of_cancelled_runs(loop: Any) -> Iterator[tuple[Owner, asyncio.Handle]]:
    for handle in (*loop._scheduled, *loop._ready):
        owner = handle._context.get(current)
        if owner and owner.cancelled and _is_planned_work(handle):
            yield owner, handle


def _is_planned_work(handle: Any) -> bool:
    """Returns whether this is a live callback that neither steps a task nor tends a connection."""
    callback = handle._callback
    while isinstance(callback, functools.partial):
        callback = callback.func
    if handle.cancelled() or isinstance(getattr(callback, "__self__", None), asyncio.Task):
        return False
    module = str(getattr(callback, "__module__", ""))
    return not (module.startswith(_CONNECTION_MODULES) or is_resource_work(handle._context, module))
