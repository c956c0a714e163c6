"""The RPCs of BlockService. Requests come in and responses go out as bytes."""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from blockhost.host.batch import DEFAULT_CONCURRENCY, Batch
from blockhost.host.host import Host
from blockhost.host.request import Request
from blockhost.host.run import Run
from blockhost.model.credential_fit import objection
from blockhost.model.credentials import Entry
from blockhost.server.grpc.paging import page
from blockhost.server.grpc.parsing import MAX_INPUTS, M, parse, parse_run, too_many_inputs
from blockhost.server.grpc.refusal import Context, Refusal, invalid
from blockhost.server.grpc.stream import Stream
from blockhost.v1 import blockhost_pb2 as pb

NAME = "blockhost.v1.BlockService"
Handler = Callable[[bytes, Context], Awaitable[bytes]]


class Service:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._limit = host.config.max_request_size

    def handlers(self) -> "dict[str, grpc.RpcMethodHandler[Any, Any]]":
        """The streaming RPCs are registered as unary too, which is the same on the wire.

        A unary handler may `write` like any other, and what it returns leaves together with the
        status. That saves a round trip through gRPC's completion queue on every call.
        """
        methods = {
            "ListBlocks": self._answer(pb.ListBlocksRequest, self._list_blocks),
            "GetBlock": self._answer(pb.GetBlockRequest, self._get_block),
            "ListCredentials": self._answer(pb.ListCredentialsRequest, self._list_credentials),
            "Run": self._run,
            "RunBatch": self._run_batch,
        }
        return {name: grpc.unary_unary_rpc_method_handler(call) for name, call in methods.items()}

    async def refuse(self, refusal: Refusal, context: Context) -> NoReturn:
        """gRPC keeps the abort's traceback until the next garbage collection, so callers first
        drop their references to the request."""
        if self._host.metrics:
            self._host.metrics.refusals[refusal.status.name] += 1
        refusal.__traceback__ = refusal.__context__ = None
        await refusal.send(context)

    async def _run(self, data: bytes, context: Context) -> bytes:
        stream = Stream(batched=False)
        try:
            run = self._begin_run(data, context, stream)
        except Refusal as refusal:
            del data
            await self.refuse(refusal, context)
        try:
            while True:
                response = await stream.next()
                if run.ended and not run.frames:
                    return response
                await context.write(response)
        finally:
            self._host.slots_taken -= 1
            stream.close()
            if not run.ended:
                run.abandon()

    def _begin_run(self, data: bytes, context: Context, stream: Stream) -> Run:
        message, input_json = parse_run(data, self._limit)
        run = Run(self._host, self._request(message, context), stream, batched=False)
        self._host.take_slot()
        run.begin(input_json)
        return run

    async def _run_batch(self, data: bytes, context: Context) -> bytes:
        try:
            batch = self._accept_batch(data, context)
        except Refusal as refusal:
            del data
            await self.refuse(refusal, context)
        try:
            return await batch.serve(context)
        finally:
            self._host.slots_taken -= batch.slots

    def _accept_batch(self, data: bytes, context: Context) -> Batch:
        message = parse(pb.RunBatchRequest, data, self._limit)
        if message.run.input_json:
            raise invalid("run.input_json must be empty in a batch; the inputs go in inputs_json")
        if message.concurrency < 0:
            raise invalid("concurrency is negative")
        if len(message.inputs_json) > MAX_INPUTS:
            raise too_many_inputs()
        request = self._request(message.run, context)
        wanted = min(message.concurrency or DEFAULT_CONCURRENCY, len(message.inputs_json))
        return Batch(self._host, request, message.inputs_json, self._host.take_batch_slots(wanted))

    def _request(self, message: pb.RunRequest, context: Context) -> Request:
        request = Request(message, self._host.registry.find(message.block))
        if self._host.tracing:
            metadata: Any = context.invocation_metadata() or ()
            request.trace_headers = {k: v for k, v in metadata if isinstance(v, str)}
        return request

    def _answer(self, kind: type[M], respond: Callable[[M], Message]) -> Handler:
        async def handle(data: bytes, context: Context) -> bytes:
            try:
                return respond(parse(kind, data, self._limit)).SerializeToString()
            except Refusal as refusal:
                del data
                await self.refuse(refusal, context)

        return handle

    def _list_blocks(self, request: pb.ListBlocksRequest) -> Message:
        return self._host.registry.list_blocks(request)

    def _get_block(self, request: pb.GetBlockRequest) -> Message:
        return pb.GetBlockResponse(block=self._host.registry.message(request.block))

    def _list_credentials(self, request: pb.ListCredentialsRequest) -> Message:
        vault = self._host.vault
        entries = sorted(vault.entries.values(), key=lambda entry: entry.id) if vault else []
        if request.block:
            block = self._host.registry.find(request.block)
            fields = block.credential_fields
            entries = [e for e in entries if any(not objection(block, f, e) for f in fields)]
        infos = ((entry.id, _credential_info(entry)) for entry in entries)
        chosen, token = page("credentials", infos, request.page_size, request.page_token)
        return pb.ListCredentialsResponse(credentials=chosen, next_page_token=token)


def _credential_info(entry: Entry) -> pb.CredentialInfo:
    return pb.CredentialInfo(
        id=entry.id,
        provider=entry.provider,
        type=entry.type,
        title=entry.title or "",
        scopes=entry.scopes,
    )
