"""The RPCs of BlockService. Requests come in and responses go out as bytes."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import Message

from blockhost.host import admission
from blockhost.host.host import Host
from blockhost.host.request_memory import Body
from blockhost.host.sink import BatchHandle, RunHandle
from blockhost.model.channel import UNKNOWN_CHANNEL
from blockhost.model.run import Refusal
from blockhost.server.grpc import catalog, credentials, keyed
from blockhost.server.grpc.channel import channel_of
from blockhost.server.grpc.parsing import BadRequest, M, parse, parse_batch, parse_run
from blockhost.server.grpc.refusal import Context, break_off, refuse
from blockhost.server.grpc.requests import run_spec, seconds
from blockhost.server.grpc.router import caller_of_call
from blockhost.server.grpc.stream import Stream
from blockhost.v1 import blockhost_pb2 as pb

if TYPE_CHECKING:
    from blockhost.server.grpc.session import Session

NAME = "blockhost.v1.BlockService"
Handler = Callable[[object, Context], Awaitable[bytes]]


class Service:
    def __init__(self, host: Host, max_request_size: int, max_age: float | None) -> None:
        self._host = host
        self._limit = max_request_size
        self._max_age = max_age
        self.sessions: set[Session] = set()

    def handlers(self) -> "dict[str, grpc.RpcMethodHandler[Any, Any]]":
        """Returns the handlers by method, each registered with a request stream and one response.

        That is the same on the wire, and gRPC then leaves the request unread until the handler
        asks for it. A handler with one response may `write` like any other, and what it returns
        leaves together with the status, which saves a trip through gRPC's completion queue. With a
        stream of responses, a tiny run takes 17% longer and costs 8% more CPU (the benchmark's
        `latency` and `tiny` rows).
        """
        methods = {
            "ListBlocks": self._answer(pb.ListBlocksRequest, catalog.list_blocks),
            "GetBlock": self._answer(pb.GetBlockRequest, catalog.get_block),
            "ListCredentials": self._answer(pb.ListCredentialsRequest, catalog.list_credentials),
            "PutCredential": self._answer(pb.PutCredentialRequest, credentials.put),
            "DeleteCredential": self._answer(pb.DeleteCredentialRequest, credentials.delete),
            "Run": self._run,
            "RunBatch": self._run_batch,
            "AttachRun": self._attach_run,
            "GetRun": self._answer(pb.GetRunRequest, keyed.get),
            "CancelRun": self._answer(pb.CancelRunRequest, keyed.cancel),
            **{name: self._file_call(name) for name in ("PutFile", "GetFile", "DeleteFile")},
        }
        return {
            **{name: grpc.stream_unary_rpc_method_handler(call) for name, call in methods.items()},
            "Session": grpc.stream_stream_rpc_method_handler(self._session),
        }

    async def _session(self, _: object, context: Context) -> None:
        from blockhost.server.grpc.session import Session

        session = Session(self._host, context, self._limit, self._headers(context))
        await session.serve(self.sessions, self._max_age)

    def _file_call(self, method: str) -> Handler:
        async def handle(_: object, context: Context) -> bytes:
            from blockhost.server.grpc import files

            return await files.serve(method, self._host, context, self._limit)

        return handle

    async def _receive(self, context: Context, objection: Callable[[], Refusal | None]) -> Body:
        """Returns the call's request, or refuses the call. It is released when the call ends."""
        try:
            body = await self._host.requests.receive(lambda: _read(context), objection)
        except BadRequest as error:
            body = error.refusal
        if isinstance(body, Refusal):
            await refuse(self._host, body, context)
        if body.counted:
            call: Any = context
            call.add_done_callback(body.release)
        return body

    async def _run(self, _: object, context: Context) -> bytes:
        body, stream = await self._receive(context, self._host.objection_to_run), Stream()
        run = self._start_run(body, context, stream)
        if isinstance(run, Coroutine):
            run = await run
        return await self._relay(run, stream, context)

    async def _attach_run(self, _: object, context: Context) -> bytes:
        body, stream = await self._receive(context, lambda: None), Stream()
        try:
            request = parse(pb.AttachRunRequest, body.take(), self._limit)
        except BadRequest as error:
            await refuse(self._host, error.refusal, context)
        key, interval = request.idempotency_key, seconds(request.heartbeat_interval)
        caller = caller_of_call(self._host)
        run = await self._host.keyed_calls.attach_run(
            caller, key, stream, request.skip_outputs, interval
        )
        return await self._relay(run, stream, context)

    async def _relay(self, run: RunHandle | Refusal, stream: Stream, context: Context) -> bytes:
        if isinstance(run, Refusal):
            await refuse(self._host, run, context)
        try:
            while True:
                response = await stream.next()
                if stream.runs_sent:
                    return response
                if stream.interruption:
                    await break_off(stream.interruption, response, context)
                await context.write(response)
        finally:
            run.close()
            stream.close()

    def _start_run(
        self, body: Body, context: Context, stream: Stream
    ) -> RunHandle | Refusal | Coroutine[Any, Any, RunHandle | Refusal]:
        try:
            request, input = parse_run(body.take(), self._limit)
        except BadRequest as error:
            return error.refusal
        if isinstance(input, memoryview):
            body.release_with(input)
        channel = channel_of(context) if request.inline_credentials else UNKNOWN_CHANNEL
        spec = run_spec(request, input, self._headers(context), caller_of_call(self._host), channel)
        if spec.idempotency_key:
            return self._host.start_keyed(spec, stream)
        return self._host.start(spec, stream)

    async def _run_batch(self, _: object, context: Context) -> bytes:
        body, stream = await self._receive(context, self._host.objection_to_batch), Stream()
        batch = await self._start_batch(body, context, stream)
        if isinstance(batch, Refusal):
            await refuse(self._host, batch, context)
        try:
            batch.advance()
            while not batch.is_finished:
                response = await stream.next()
                batch.advance()
                if batch.is_finished:
                    return response
                if stream.interruption:
                    await break_off(stream.interruption, response, context)
                await context.write(response)
            return b""
        finally:
            batch.close()
            stream.close()

    async def _start_batch(
        self, body: Body, context: Context, stream: Stream
    ) -> BatchHandle | Refusal:
        try:
            request, inputs = parse_batch(body.take(), self._limit)
        except BadRequest as error:
            return error.refusal
        headers, caller = self._headers(context), caller_of_call(self._host)
        spec = run_spec(request.run, request.run.input_json, headers, caller, channel_of(context))
        if spec.idempotency_key:
            return await self._host.start_keyed_batch(spec, inputs, request.concurrency, stream)
        return self._host.start_batch(spec, inputs, request.concurrency, stream)

    def _headers(self, context: Context) -> dict[str, str]:
        """Returns the call's metadata if the host sends traces, since nothing else reads it."""
        if self._host.telemetry.tracing is None:
            return {}
        metadata: Any = context.invocation_metadata() or ()
        return {key: value for key, value in metadata if isinstance(value, str)}

    def _answer(
        self, kind: type[M], respond: Callable[[Host, M, Context], Awaitable[Message | Refusal]]
    ) -> Handler:
        async def handle(_: object, context: Context) -> bytes:
            body = await self._receive(context, lambda: None)
            try:
                answer = await respond(self._host, parse(kind, body.take(), self._limit), context)
            except BadRequest as error:
                answer = error.refusal
            if isinstance(answer, Refusal):
                await refuse(self._host, answer, context)
            return answer.SerializeToString()

        return handle


async def _read(context: Context) -> bytes:
    data = await context.read()
    if not isinstance(data, bytes):
        raise BadRequest(admission.invalid("the call ended without a request"))
    return data
