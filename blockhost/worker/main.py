"""A worker process: takes jobs from the front and runs them on one event loop."""

import asyncio
import contextlib
import contextvars
import inspect
import marshal
import os
import pickle
import sys
import threading
import traceback
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any

from blockhost.discovery import importer
from blockhost.engine.execution import Arguments
from blockhost.ipc import protocol
from blockhost.ipc.channel import RecordReader
from blockhost.ipc.protocol import BLOCK_MASK, HANDLED, HOLDER, TICKET, Setup, WorkerFds
from blockhost.model.context import RunContext
from blockhost.process import allocator, exits, memory, otel_variables
from blockhost.worker import attribution
from blockhost.worker.capture import Capture
from blockhost.worker.run import LARGE_BYTES, ChildRun
from blockhost.worker.uplink import Uplink

# asyncio's default of six threads on two CPUs would queue the blocks that use `to_thread`.
_THREADS = 64
# How long a single call may have to wait behind the start of a batch's items.
_BATCH_TURN_SECONDS = 0.002


def serve(fds: WorkerFds) -> None:
    for target in (1, 2):
        os.dup2(fds.output, target)
    os.close(fds.output)
    exits.dump_stack_on_crash(2, all_threads=False)
    memory.volunteer_for_oom_kill()
    loop = _Loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    worker = _Worker(loop, fds)
    while True:
        # The loop would keep a list of all generators, for a shutdown that never comes.
        loop.call_soon(sys.set_asyncgen_hooks, None)
        # asyncio lets these two escape from a task that a block made, and a block may stop
        # the loop. The task keeps its exception, so only the loop has to go on.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
        if worker.forked:
            return
        worker.import_pending()


class _Loop(asyncio.SelectorEventLoop):
    def close(self) -> None:
        """A module may close what `get_event_loop` gave it, once it has run its set-up."""


class _JobTask(asyncio.Task[None]):
    def cancel(self, msg: Any = None) -> bool:
        """A task cancelled before its first step would never report."""
        coroutine: Any = self.get_coro()
        return inspect.getcoroutinestate(coroutine) != inspect.CORO_CREATED and super().cancel(msg)


class _Tickets:
    """The right to begin a job; see `protocol`."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._held = 0

    def claim(self, job_id: int) -> bool:
        if not self._held:
            try:
                (self._held,) = TICKET.unpack(os.read(self._fd, TICKET.size))
            except BlockingIOError:
                return False
        # A later job's ticket means that the front took this one back.
        if self._held != job_id:
            return False
        self._held = 0
        return True


class _Worker:
    def __init__(self, loop: asyncio.AbstractEventLoop, fds: WorkerFds) -> None:
        self.forked = False
        self._loop = loop
        self._fds = fds
        self._pulse = protocol.open_pulse(fds.pulse)
        self._uplink = Uplink(fds.events)
        self._reader = RecordReader(fds.commands, self._handle)
        self._tickets, self._batch_tickets = _Tickets(fds.tickets), _Tickets(fds.batch_tickets)
        self._classes: dict[int, Any] = {}
        self._runs: dict[int, ChildRun] = {}
        self._backlog: deque[tuple[ChildRun, bytes]] = deque()
        self._batch_step = 1
        self._batch_turn_due = False
        self._imports: list[tuple[int, str, str]] = []
        self._spans: Any = None
        self._trim: asyncio.TimerHandle | None = None
        loop.add_reader(fds.commands, self._read)

    def _read(self) -> None:
        try:
            self._reader.read()
        except BlockingIOError:
            pass
        except EOFError:
            os._exit(0)
        except BaseException as error:
            _abandon(error)

    def _handle(self, kind: int, job_id: int, payloads: list[bytes]) -> None:
        if kind == protocol.RUN:
            run = self._runs[job_id] = ChildRun(job_id, self._uplink, self._policy)
            self._start(run, payloads[0], self._tickets)
        elif kind == protocol.RUN_BATCHED:
            run = self._runs[job_id] = ChildRun(job_id, self._uplink, self._policy)
            self._backlog.append((run, payloads[0]))
            self._plan_batch_turn(0.0)
        else:
            for payload in payloads:
                self._obey(kind, job_id, payload)

    def _obey(self, kind: int, job_id: int, payload: bytes) -> None:
        self._pulse[HANDLED] += 1
        if kind == protocol.SETUP:
            self._set_up(pickle.loads(payload))
        elif kind == protocol.LOAD:
            self._load(*marshal.loads(payload))
        elif known := self._runs.get(job_id):
            if kind == protocol.CANCEL:
                known.cancel()
            else:
                known.credit(marshal.loads(payload))

    def _set_up(self, setup: Setup) -> None:
        self._policy = setup.policy
        self._capture = Capture(self._uplink, setup.log_level)
        attribution.install(self._pulse, self._loop)
        os.register_at_fork(after_in_child=self._disown)
        importer.install(setup.roots, setup.sources)
        if setup.tracing:
            otel_variables.drop_unusable()  # The front has already warned about them.
            from blockhost.worker.spans import SpanRelay

            self._spans = SpanRelay(self._uplink)
        # Under a limit, memory that is kept for reuse could be missed elsewhere.
        self._keeps_memory = setup.memory is None
        self._uplink.send_data(protocol.READY, 0, memory.limit_memory(setup.memory))

    def _keep_memory(self) -> None:
        """Only once a large value has passed: most blocks are best left with the defaults."""
        allocator.keep_freed_memory()
        self._trim = self._loop.call_later(
            allocator.TRIM_SECONDS, self._return_memory, context=contextvars.Context()
        )

    def _return_memory(self) -> None:
        self._trim = None
        allocator.return_freed_memory()

    def _disown(self) -> None:
        """A process that a block forks is no worker, and must not speak as one."""
        if not self.forked:
            self.forked = True
            self._capture.release()
            with open(os.devnull, "rb") as nothing:
                for fd in self._fds[1:5]:
                    os.dup2(nothing.fileno(), fd, inheritable=False)

    def _load(self, number: int, module: str, name: str, in_thread: bool) -> None:
        if in_thread:
            threading.Thread(target=self._import, args=(number, module, name), daemon=True).start()
        else:
            # With no loop running, as in discovery: a module may call `asyncio.run`.
            self._imports.append((number, module, name))
            self._loop.stop()

    def import_pending(self) -> None:
        while self._imports:
            self._import(*self._imports.pop())

    def _import(self, number: int, module: str, name: str) -> None:
        problem = ""
        asyncio.set_event_loop(self._loop)
        try:
            self._classes[number] = importer.load_class(module, name)
        except BaseException as error:
            problem = f"{type(error).__name__}: {error}"
        asyncio.set_event_loop(self._loop)
        self._uplink.send_data(protocol.LOADED, 0, (number, problem))

    def _plan_batch_turn(self, began: float) -> None:
        if not self._batch_turn_due:
            self._batch_turn_due = True
            self._loop.call_soon(self._batch_turn, began)

    def _batch_turn(self, began: float) -> None:
        """Starts about as many items as fit in a turn, judged by how long the last took."""
        self._batch_turn_due = False
        now = monotonic()
        if began:
            fit = int(self._batch_step * _BATCH_TURN_SECONDS / max(now - began, 1e-6))
            self._batch_step = max(1, min(fit, 2 * self._batch_step, 32))
        if self._backlog:
            for _ in range(min(self._batch_step, len(self._backlog))):
                self._start(*self._backlog.popleft(), self._batch_tickets)
            self._plan_batch_turn(now)

    def _start(self, run: ChildRun, payload: bytes, tickets: _Tickets) -> None:
        context = contextvars.Context()
        context.run(attribution.current.set, run.owner)
        run.task = _JobTask(self._run(run, payload, tickets), loop=self._loop, context=context)

    async def _run(self, run: ChildRun, payload: bytes, tickets: _Tickets) -> None:
        job_id = run.owner.id
        try:
            self._pulse[HANDLED] += 1
            if tickets.claim(job_id):
                log_level, traceparent, text, context, *rest = marshal.loads(payload)
                run.had_large_value = len(payload) >= LARGE_BYTES
                del payload
                if log_level:
                    self._capture.listen(log_level, 1)
                if traceparent:
                    self._spans.enter(traceparent)
                await run.perform(
                    self._classes[job_id & BLOCK_MASK], Arguments(text, RunContext(*context), *rest)
                )
                if self.forked:
                    os._exit(0)
                self._capture.finish(run.owner)
                if log_level:
                    self._capture.listen(log_level, -1)
                # The block is done. A signal that follows its final frame is not its fault.
                self._pulse[HOLDER] = 0
                run.report()
            del self._runs[job_id]
            run.task = None
            if run.had_large_value and self._keeps_memory and not self._trim:
                self._keep_memory()
        except BaseException as error:
            _abandon(error)


def _abandon(error: BaseException) -> None:
    """The worker's own code failed, so it may owe a final frame. Dying makes the front send it."""
    if isinstance(error, MemoryError):
        os._exit(protocol.EXIT_OUT_OF_MEMORY)
    try:
        os.write(2, "".join(traceback.format_exception(error)).encode(errors="replace"))
    finally:
        os._exit(1)
