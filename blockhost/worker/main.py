"""The worker process: takes runs from the front and executes them on one event loop."""

import asyncio
import contextlib
import contextvars
import json
import os
import sys
import traceback
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from blockhost.discovery import importer
from blockhost.engine.execution import Arguments
from blockhost.ipc import messages
from blockhost.ipc.board import Board
from blockhost.ipc.control import WorkerFds
from blockhost.ipc.messages import ImportBlock, Imported, Ready, Setup, StartRun, decode_start
from blockhost.ipc.pulse import HANDLED, HOLDER, READS, open_pulse
from blockhost.ipc.records import RecordReader
from blockhost.ipc.tickets import BLOCK_MASK, TicketClaimer
from blockhost.model.context import NO_CONTEXT
from blockhost.model.redaction import secrets_of
from blockhost.process import allocator, exits, memory, otel_variables
from blockhost.sdk import host_work, state_scope
from blockhost.sdk.state_scope import Scope
from blockhost.worker import attribution, loop_watch, process_settings, thread_queue
from blockhost.worker.attribution import Owner
from blockhost.worker.batch_turns import BatchTurns
from blockhost.worker.cancelling import RunTask
from blockhost.worker.capture import Capture
from blockhost.worker.leaks import LeakWatch
from blockhost.worker.request_link import RequestLink
from blockhost.worker.resources import WorkerResources
from blockhost.worker.run import LARGE_BYTES, WorkerRun
from blockhost.worker.uplink import Uplink

_START = StartRun.kind
_set_owner, _set_scope = attribution.current.set, state_scope.current.set


def serve(fds: WorkerFds) -> None:
    for target in (1, 2):
        os.dup2(fds.output, target)
    os.close(fds.output)
    exits.dump_stack_on_crash(2, all_threads=False)
    memory.volunteer_for_oom_kill()
    loop = _Loop()
    asyncio.set_event_loop(loop)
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
        """Does nothing, because a block's module may close what `get_event_loop` gave it."""


class _Worker:
    def __init__(self, loop: asyncio.AbstractEventLoop, fds: WorkerFds) -> None:
        self.forked = False
        """This is a process that a block has forked from the worker."""
        self._loop = loop
        self._fds = fds
        self._pulse = open_pulse(fds.pulse)
        self._board = Board(fds.board)
        self._uplink = Uplink(fds.events)
        self._requests = RequestLink(self._uplink)
        self._ask_about_state = self._requests.ask_about_state
        self._reader = RecordReader(fds.commands)
        self._single_lane = TicketClaimer(fds.single_tickets)
        self._batch_lane = TicketClaimer(fds.batch_tickets)
        self._batch_turns = BatchTurns(loop, self._begin)
        self._classes: dict[int, Any] = {}
        self._runs: dict[int, WorkerRun] = {}
        self._next_input: bytes | None = None
        self._imports: list[ImportBlock] = []
        self._spans: Any = None
        self._trim: asyncio.TimerHandle | None = None
        loop.add_reader(fds.commands, self._read)

    def _read(self) -> None:
        self._pulse[READS] += 1
        host_work.marks[host_work.ENGINE] = 1  # Putting a large input together takes time.
        try:
            for kind, ticket, payloads in self._reader.read():
                if kind == _START:
                    self._accept(ticket, decode_start(payloads[0]))
                else:
                    self._receive(kind, ticket, payloads)
        except BlockingIOError:
            pass
        except EOFError:
            os._exit(0)
        except BaseException as error:
            _abandon(error)

    def _receive(self, kind: int, ticket: int, payloads: list[bytes]) -> None:
        if kind == messages.INPUT:
            self._next_input = payloads[0]
        else:
            for payload in payloads:
                self._pulse[HANDLED] += 1
                self._obey(ticket, messages.decode(kind, payload))

    def _obey(self, ticket: int, message: messages.Message) -> None:
        match message:
            case messages.Acknowledge(size) if ticket in self._runs:
                self._runs[ticket].acknowledge(size)
            case messages.CancelRun() if ticket in self._runs:
                self._runs[ticket].cancel()
            case messages.Reply():
                self._requests.on_reply(message)
            case ImportBlock():
                self._plan_import(message)
            case messages.CloseResources():
                self._resources.close()
            case Setup():
                self._set_up(message)
            case messages.Hello() if problem := messages.version_problem(message):
                self._uplink.send(Ready(problem))
                os._exit(1)

    # Starting.

    def _set_up(self, setup: Setup) -> None:
        self._setup = setup
        self._capture = Capture(self._uplink, setup.log_level)
        loop_watch.install(self._pulse, self._loop, self._uplink)
        attribution.install(self._pulse, self._loop)
        self._resources = WorkerResources(self._loop, self._uplink, self._pulse, self._runs, setup)
        os.register_at_fork(after_in_child=self._disown)
        importer.install(setup.roots, setup.sources)
        if setup.tracing:
            otel_variables.drop_unusable()  # The front has already warned about them.
            # In an environment without OpenTelemetry, no block can make a span.
            with contextlib.suppress(ImportError):
                from blockhost.worker.spans import SpanRelay

                self._spans = SpanRelay(self._uplink)
        # Under a limit, memory that is kept for reuse could be missed elsewhere.
        self._keeps_memory = setup.memory is None
        problem = memory.limit_memory(setup.memory)
        self._loop.set_default_executor(ThreadPoolExecutor(thread_queue.executor_size()))
        process_settings.install(self._loop)
        self._leaks = LeakWatch(self._loop, lambda: not self._runs)
        self._uplink.send(Ready(problem))

    def _disown(self) -> None:
        """Cuts a process that a block has forked off from the front, since it is no worker."""
        if not self.forked:
            self.forked = True
            self._capture.release()
            fds = self._fds
            with open(os.devnull, "rb") as nothing:
                for fd in (fds.commands, fds.events, fds.single_tickets, fds.batch_tickets):
                    os.dup2(nothing.fileno(), fd, inheritable=False)

    # Importing blocks.

    def _plan_import(self, request: ImportBlock) -> None:
        """Stops the loop, so that the import happens as it did in discovery.

        That is in the main thread, to which objects such as SQLite connections are tied, and with
        no loop running, because a module may call `asyncio.run`.
        """
        self._imports.append(request)
        self._loop.stop()

    def import_pending(self) -> None:
        while self._imports:
            self._import(self._imports.pop())

    def _import(self, request: ImportBlock) -> None:
        problem = ""
        asyncio.set_event_loop(self._loop)
        try:
            self._classes[request.number] = importer.load_class(request.module, request.name)
        except BaseException as error:
            problem = f"{type(error).__name__}: {error}"
        asyncio.set_event_loop(self._loop)
        if problem:
            self._uplink.send(Imported(problem))
        else:
            self._resources.make_eager(self._classes[request.number])

    # Runs.

    def _accept(self, ticket: int, start: StartRun) -> None:
        text, self._next_input = self._next_input or start.input, None
        block = self._classes[ticket & BLOCK_MASK]
        owner = Owner(ticket, self._uplink, block.__name__, start.caller)
        run = self._runs[ticket] = WorkerRun(
            owner, start.place, self._board, self._uplink, self._setup
        )
        # Calling `_run` only makes the coroutine. Its task comes in `_begin`.
        if start.batch_index is None:
            self._begin((run, self._run(run, block, start, text, self._single_lane)))
        else:
            self._batch_turns.add((run, self._run(run, block, start, text, self._batch_lane)))

    def _begin(self, order: tuple[WorkerRun, Coroutine[Any, Any, None]]) -> None:
        run, work = order
        context = contextvars.Context()
        context.run(_set_owner, run.owner)
        run.task = RunTask(work, loop=self._loop, context=context)

    async def _run(
        self, run: WorkerRun, block: Any, start: StartRun, text: str | bytes, lane: TicketClaimer
    ) -> None:
        owner = run.owner
        try:
            self._pulse[HANDLED] += 1
            if lane.claim(owner.ticket):
                if start.log_level:
                    self._capture.listen(start.log_level, 1)
                if start.traceparent and self._spans:
                    self._spans.enter(start.traceparent)
                arguments = _arguments(start, text)
                _set_scope(Scope(self._ask_about_state, arguments.secrets, owner.ticket))
                run.take_up()
                await run.execute(block, arguments)
                if cancellation := run.cancellation_to_finish():
                    await cancellation.stop_leftovers()
                owner.end()
                if self.forked:
                    os._exit(0)
                self._capture.finish(owner)
                self._leaks.run_ended(owner)
                if start.log_level:
                    self._capture.listen(start.log_level, -1)
                # The block is done. A signal that follows its final frame is not its fault.
                self._pulse[HOLDER] = 0
                run.report()
            del self._runs[owner.ticket]
            run.task = None
            if run.had_large_value or len(text) >= LARGE_BYTES:
                self._keep_memory()
        except BaseException as error:
            _abandon(error)

    def _keep_memory(self) -> None:
        """Tunes the allocator once a large value has passed. Other blocks keep the defaults."""
        if self._keeps_memory and not self._trim:
            allocator.keep_freed_memory()
            self._trim = self._loop.call_later(
                allocator.TRIM_SECONDS, self._return_memory, context=contextvars.Context()
            )

    def _return_memory(self) -> None:
        self._trim = None
        allocator.return_freed_memory()


def _arguments(start: StartRun, text: str | bytes) -> Arguments:
    given = start.context or NO_CONTEXT
    context = given.completed(start.id_stem, start.idempotency_key, start.batch_index)
    if not start.credentials_json:
        return Arguments(text, context, {}, (), start.approved, start.validate_only)
    credentials = json.loads(start.credentials_json)
    secrets = tuple(secret for fields in credentials.values() for secret in secrets_of(fields))
    return Arguments(text, context, credentials, secrets, start.approved, start.validate_only)


def _abandon(error: BaseException) -> None:
    """Ends the worker after a fault in its own code, so that the front ends the runs in it."""
    if isinstance(error, MemoryError):
        os._exit(messages.EXIT_OUT_OF_MEMORY)
    try:
        os.write(2, "".join(traceback.format_exception(error)).encode(errors="replace"))
    finally:
        os._exit(1)
