"""The `Session` call: it carries out commands, writes responses, and ends in good order."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from typing import Any

import grpc

from blockhost.host import admission
from blockhost.host.host import Host
from blockhost.model.run import Input, Refusal, RefusalReason, RunSpec
from blockhost.server.grpc.channel import channel_of
from blockhost.server.grpc.parsing import BadRequest, check_size, parse_run
from blockhost.server.grpc.refusal import Context, refuse
from blockhost.server.grpc.requests import run_spec
from blockhost.server.grpc.router import caller_of_call, proof_of
from blockhost.server.grpc.session_commands import commands_in
from blockhost.server.grpc.session_outbox import Outbox, SessionRun
from blockhost.v1 import blockhost_pb2 as pb

_CLOSING = pb.SessionResponse(closing=True).SerializeToString()
# A message with many commands lets the rest of the front run after this many.
_COMMANDS_PER_TURN = 256
# gRPC varies a connection's age by a tenth. After this share, the next session gets a new one.
_AGE_FACTOR = 1.1
# Starts that crossed the notice of a session's age get this long to arrive.
_CROSSING_SECONDS = 5.0
# Each session may be reading one message, which counts against no limit until it has arrived.
_MAX_SESSIONS = 1024
_TOO_MANY = Refusal(
    RefusalReason.UNAVAILABLE, f"the host has {_MAX_SESSIONS:,} sessions open; share one among runs"
)
# An id that follows an earlier keyed run takes no slot, so this bounds their number.
_MAX_SLOTLESS_RUNS = 1024
_REPEATED_ID = admission.invalid(
    "this id belongs to a run that has not ended, which goes on; give each start an id of its own"
)


class Session:
    def __init__(
        self, host: Host, context: Context, limit: int, headers: Mapping[str, str]
    ) -> None:
        """`limit` is `--max-request-size`, and `headers` are those that name a trace."""
        self._host = host
        self._context = context
        self._limit = limit
        self._caller = caller_of_call(host)
        self._proof = proof_of(context, host.identities.uses_certificates)
        self._channel = channel_of(context)
        self._headers = headers
        self._outbox = Outbox()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closing = False
        self._is_finishing = False
        """Whether the call ends as soon as no id is open."""
        self._revocation: Refusal | None = None
        self._fault: Exception | None = None

    async def serve(self, sessions: "set[Session]", max_age: float | None) -> None:
        """Serves the call to its end, and is one of the open `sessions` meanwhile."""
        if self._host.gate.draining or len(sessions) >= _MAX_SESSIONS:
            refusal = admission.DRAINING if self._host.gate.draining else _TOO_MANY
            await refuse(self._host, refusal, self._context)
        sessions.add(self)
        self._host.sessions += 1
        try:
            self._spawn(self._read())
            if self._host.identities.required:
                self._spawn(self._finish_when_revoked())
            if max_age:
                self._spawn(self._close_after(max_age * _AGE_FACTOR))
            await self._write()
        finally:
            sessions.remove(self)
            self._host.sessions -= 1
            for task in self._tasks:
                task.cancel()
            self._outbox.close()
        if isinstance(self._fault, BadRequest):  # It is no refusal, as runs may have begun.
            await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(self._fault))
        if self._fault:
            logging.getLogger("blockhost").error("a session failed", exc_info=self._fault)
            await self._context.abort(grpc.StatusCode.INTERNAL, "a fault in the host; see its log")
        if self._revocation:
            await refuse(self._host, self._revocation, self._context)

    def finish(self) -> None:
        """Tells the client to go elsewhere, and ends the call as soon as no id is open."""
        self._is_closing = self._is_finishing = True
        self._outbox.wake()

    async def _finish_when_revoked(self) -> None:
        self._revocation = await self._host.identities.revoked(self._proof, self._caller)
        self.finish()

    async def _close_after(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._is_closing = True
        self._outbox.wake()
        await asyncio.sleep(_CROSSING_SECONDS)
        self.finish()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._fault = error
            self._outbox.wake()

    async def _write(self) -> None:
        outbox, write = self._outbox, self._context.write
        await write(b"")
        has_told = False
        while not self._fault:
            if self._is_finishing and outbox.is_empty and has_told == self._is_closing:
                return
            parts = await outbox.next()
            if self._is_closing and (parts or not has_told):
                parts.append(_CLOSING)
                has_told = True
            if parts:
                response = b"".join(parts)
                parts.clear()
                await write(response)
                del response  # An idle session keeps nothing.

    async def _read(self) -> None:
        while isinstance(data := await self._context.read(), bytes):
            await self._carry_out(data)
            del data
        # The client has closed its side, so it can give no more credit.
        for run in self._outbox.runs.values():
            run.credit(float("inf"))
        self._is_finishing = True
        self._outbox.wake()

    async def _carry_out(self, data: bytes) -> None:
        outbox, runs = self._outbox, self._outbox.runs
        for count, (command, unparsed) in enumerate(commands_in(data, self._limit), 1):
            kind = command.WhichOneof("kind")
            if kind == "start" or unparsed is not None:
                self._start(command, unparsed)
            elif kind == "credit" and (run := runs.get(command.id)):
                run.credit(command.credit)
            elif command.cancel and (run := runs.get(command.id)):
                run.cancel()
            if not count % _COMMANDS_PER_TURN:
                await asyncio.sleep(0)
                await outbox.wait_for_room()
        if outbox.is_crowded:
            await outbox.wait_for_room()

    def _start(self, command: pb.SessionCommand, unparsed: memoryview | None) -> None:
        run = SessionRun(self._outbox, command.id)
        if self._outbox.runs.setdefault(run.id, run) is not run:
            return self._refuse(run, _REPEATED_ID)
        if self._revocation:
            return self._refuse(run, self._revocation)
        input: Input
        if unparsed is None:
            request = command.start
            input = request.input_json
        else:
            try:
                request, input = self._parse(run, unparsed)
            except BadRequest as error:
                return self._refuse(run, error.refusal)
        headers = self._headers
        if self._host.telemetry.tracing and command.traceparent:
            headers = {"traceparent": command.traceparent}
        spec = run_spec(request, input, headers, self._caller, self._channel)
        if not spec.idempotency_key:
            if isinstance(refusal := self._host.start(spec, run), Refusal):
                self._refuse(run, refusal)
        elif len(self._outbox.runs) > self._host.slots.total + _MAX_SLOTLESS_RUNS:
            self._refuse(run, self._host.slots.refusal)
        else:
            run.is_keyed = True
            self._spawn(self._start_keyed(spec, run))

    async def _start_keyed(self, spec: RunSpec, run: SessionRun) -> None:
        """Runs as a task, so that a slow run store holds up no other command."""
        if isinstance(answer := await self._host.start_keyed(spec, run), Refusal):
            self._refuse(run, answer)
        else:
            run.accept(answer)

    def _parse(self, run: SessionRun, start: memoryview) -> tuple[pb.RunRequest, Input]:
        """Parses a start, which then counts against `--max-request-memory` as a Run's would."""
        check_size(start, self._limit)
        body = self._host.requests.admit(start)
        if isinstance(body, Refusal):
            raise BadRequest(body)
        run.body = body
        request, input = parse_run(body.take(), self._limit)
        if isinstance(input, memoryview):
            body.release_with(input)
        return request, input

    def _refuse(self, run: SessionRun, refusal: Refusal) -> None:
        self._host.count_refusal(refusal)
        run.refuse(refusal)
