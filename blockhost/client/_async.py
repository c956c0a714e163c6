"""The asyncio client. Its methods are those of the blocking one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, Self, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from blockhost.client import _files as files
from blockhost.client._attempts import Attempts, StreamAttempts
from blockhost.client._base import BaseClient
from blockhost.client._connection import outcome_of
from blockhost.client._errors import CallError, ClientError, call_error, closed
from blockhost.client._frames import ONLY_ONCE, BatchReader, Reader, RunFacts, RunReader, T
from blockhost.client._local_files import Destination, Source, Upload
from blockhost.client._output import Output
from blockhost.client._requests import (
    Input,
    RunOptions,
    attach_request,
    batch_request,
    credential_request,
    run_request,
)
from blockhost.client._results import BatchResult, Catalog, Heartbeat, Result
from blockhost.client._session import NotCarried, SessionRun, Sessions
from blockhost.client._session_calls import TaskSignal, next_event, serve_in_task
from blockhost.v1 import blockhost_pb2 as pb


class AsyncClient(BaseClient):
    """The asyncio form of `Client`.

    Create it inside the event loop. Cancelling a task cancels the run that it is reading, unless
    that has an idempotency key.
    """

    def _connect(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: dict[str, Any]
    ) -> Any:
        if credentials:
            return grpc.aio.secure_channel(address, credentials, list(options.items()))
        return grpc.aio.insecure_channel(address, list(options.items()))

    def _new_sessions(self, balance: bool) -> Sessions[Any]:
        rpc = partial(self._stub.Session, metadata=self._metadata)
        return Sessions(partial(serve_in_task, rpc), TaskSignal, balance)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection and cancels its runs that have no idempotency key."""
        self._closed = True
        await self._channel.close(None)

    async def run(
        self, block: str, input: Input = None, /, **options: Unpack[RunOptions]
    ) -> Result:
        """Runs a block to its end and collects its outputs."""
        stream = self.stream(block, input, **options)
        outputs: list[Output] = []
        try:
            async for output in stream:
                outputs.append(output)
        except ClientError as error:
            error.outputs = tuple(outputs)
            raise
        assert stream.usage is not None
        return Result(stream.run_id, tuple(outputs), stream.usage, attached=stream.attached)

    def stream(
        self, block: str, input: Input = None, /, **options: Unpack[RunOptions]
    ) -> "AsyncStream":
        """Returns a run that starts when it is iterated, and yields outputs as they come."""
        request = run_request(block, input, options)
        return AsyncStream(self, RunReader(request, options))

    def batch(
        self,
        block: str,
        inputs: Iterable[Input],
        /,
        *,
        concurrency: int = 0,
        **options: Unpack[RunOptions],
    ) -> "AsyncBatch":
        """Returns a batch that starts when it is iterated, and runs the block for each input.

        An item that fails has its `error` set, and the other items go on.
        """
        request = batch_request(block, inputs, concurrency, options)
        return AsyncBatch(self, BatchReader(request, options))

    def attach(
        self,
        key: str,
        /,
        *,
        skip_outputs: int = 0,
        deadline: float | None = None,
        on_heartbeat: Callable[[Heartbeat], object] | None = None,
        heartbeat_interval: float | None = None,
    ) -> "AsyncStream":
        """Returns the outputs, past and to come, of the run that has this idempotency key."""
        options = RunOptions(
            skip_outputs=skip_outputs,
            deadline=deadline,
            on_heartbeat=on_heartbeat,
            heartbeat_interval=heartbeat_interval,
        )
        return AsyncStream(self, RunReader(attach_request(key, options), options))

    async def get_run(self, key: str, /, *, deadline: float | None = None) -> pb.RunStatus:
        """Says what has become of the run that has this idempotency key."""
        request = pb.GetRunRequest(idempotency_key=key)
        attempts = Attempts(self._retries, deadline)
        response: pb.GetRunResponse = await self._unary(self._stub.GetRun, request, attempts)
        return response.run

    async def cancel_run(self, key: str, /, *, deadline: float | None = None) -> pb.RunStatus:
        """Tells the run that has this idempotency key to stop. It may not have ended yet."""
        request = pb.CancelRunRequest(idempotency_key=key)
        attempts = Attempts(self._retries, deadline)
        response: pb.CancelRunResponse = await self._unary(self._stub.CancelRun, request, attempts)
        return response.run

    async def list_blocks(
        self,
        *,
        category: str = "",
        query: str = "",
        page_size: int = 0,
        deadline: float | None = None,
    ) -> Catalog:
        """Lists the blocks, fetching every page."""
        request = pb.ListBlocksRequest(category=category, query=query, page_size=page_size)
        pages = await self._pages(self._stub.ListBlocks, request, deadline)
        return Catalog([b for page in pages for b in page.blocks], list(pages[0].load_failures))

    async def get_block(self, block: str, /, *, deadline: float | None = None) -> pb.Block:
        """Describes the block with this id or name."""
        request = pb.GetBlockRequest(block=block)
        attempts = Attempts(self._retries, deadline)
        response: pb.GetBlockResponse = await self._unary(self._stub.GetBlock, request, attempts)
        return response.block

    async def list_credentials(
        self,
        *,
        block: str = "",
        user_id: str = "",
        page_size: int = 0,
        deadline: float | None = None,
    ) -> list[pb.CredentialInfo]:
        """Lists the credentials without secrets, or those that fit `block` and `user_id`."""
        request = pb.ListCredentialsRequest(block=block, user_id=user_id, page_size=page_size)
        pages = await self._pages(self._stub.ListCredentials, request, deadline)
        return [credential for page in pages for credential in page.credentials]

    async def put_credential(
        self,
        id: str,
        /,
        *,
        provider: str,
        type: str,
        fields: Mapping[str, Any],
        title: str = "",
        owner: str = "",
        allowed_blocks: Iterable[str] = (),
        deadline: float | None = None,
    ) -> pb.CredentialInfo:
        """Adds or replaces a credential. The caller needs the right `manage_credentials`."""
        request = credential_request(id, provider, type, fields, title, owner, allowed_blocks)
        attempts = Attempts(self._retries, deadline)
        response: pb.PutCredentialResponse = await self._unary(
            self._stub.PutCredential, request, attempts
        )
        return response.credential

    async def delete_credential(self, id: str, /, *, deadline: float | None = None) -> None:
        """Removes a credential. The caller needs the right `manage_credentials`."""
        request = pb.DeleteCredentialRequest(id=id)
        await self._unary(self._stub.DeleteCredential, request, Attempts(self._retries, deadline))

    async def put_file(
        self,
        source: Source,
        /,
        *,
        name: str = "",
        media_type: str = "",
        deadline: float | None = None,
        on_progress: Callable[[int], object] | None = None,
    ) -> pb.FileInfo:
        """Stores a path, bytes or a binary file. The result can stand in an input as it is.

        `on_progress` receives the number of bytes sent so far, in another thread.
        """
        attempts = Attempts(self._retries, deadline)
        with Upload(source, name, media_type, on_progress) as upload:
            return await files.async_put(self._stub.PutFile, self._metadata, upload, attempts)

    def stream_file(
        self, file: str | pb.FileInfo, /, *, deadline: float | None = None
    ) -> files.AsyncDownload:
        """Returns a stored file, to be read in pieces inside `async with`."""
        attempts = Attempts(self._retries, deadline)
        return files.AsyncDownload(self._stub.GetFile, self._metadata, file, attempts)

    async def get_file(
        self, file: str | pb.FileInfo, destination: Destination, /, *, deadline: float | None = None
    ) -> pb.FileInfo:
        """Writes a stored file to a binary file, or to a path once all of it has arrived."""
        async with self.stream_file(file, deadline=deadline) as download:
            await download.save(destination)
            return download.info

    async def delete_file(
        self, file: str | pb.FileInfo, /, *, deadline: float | None = None
    ) -> None:
        """Removes a stored file before it expires."""
        request = pb.DeleteFileRequest(ref=files.reference(file))
        await self._unary(self._stub.DeleteFile, request, Attempts(self._retries, deadline))

    async def healthy(self, *, deadline: float | None = 5) -> bool:
        """Returns whether the host accepts runs. Raises CallError if it cannot be reached."""
        check = health_pb2_grpc.HealthStub(self._channel).Check  # type: ignore[attr-defined]
        response = await self._unary(check, health_pb2.HealthCheckRequest(), Attempts(0, deadline))
        return bool(response.status == health_pb2.HealthCheckResponse.SERVING)

    async def _pages(
        self, rpc: Callable[..., Any], request: Any, deadline: float | None
    ) -> list[Any]:
        attempts = Attempts(self._retries, deadline)
        pages = [await self._unary(rpc, request, attempts)]
        while pages[-1].next_page_token:
            request.page_token = pages[-1].next_page_token
            pages.append(await self._unary(rpc, request, attempts))
        return pages

    async def _unary(self, rpc: Callable[..., Any], request: object, attempts: Attempts) -> Any:
        while True:
            try:
                return await rpc(request, timeout=attempts.time_left(), metadata=self._metadata)
            except grpc.RpcError as error:
                await asyncio.sleep(attempts.pause_after(call_error(error)))


class _AsyncCall(Generic[T]):
    """One streaming call, with its retries."""

    def __init__(self, client: AsyncClient, reader: Reader[T]) -> None:
        self._client = client
        self._reader = reader
        self._iterated = False

    def __aiter__(self) -> AsyncIterator[T]:
        if self._iterated:
            raise RuntimeError(ONLY_ONCE)
        self._iterated = True
        # Only the caller's `async for` refers to this generator, so asyncio closes it when the
        # caller leaves that loop.
        return self._read()

    async def _read(self) -> AsyncIterator[T]:
        client = self._client
        attempts = StreamAttempts(self._reader, client._retries, client._resume_for)
        pause: float | None = 0
        while pause is not None:
            call = client._attempt(attempts)
            try:
                while not isinstance(response := await _next_response(call), _End):
                    for event in attempts.read(response):
                        yield event
            finally:
                call.cancel()
            pause = 0 if response.again else attempts.after(response.error)
            if pause and not client._closed:
                await asyncio.sleep(pause)
            if pause is not None and client._closed:
                raise closed()
        self._reader.finish()


class _End(NamedTuple):
    """How an attempt ended. With `again`, it does not count."""

    error: CallError | None = None
    again: bool = False


async def _next_response(call: Any) -> object:
    try:
        step = next_event(call) if isinstance(call, SessionRun) else outcome_of(call.read())
        return _End() if (response := await step) is grpc.aio.EOF else response
    except NotCarried:
        return _End(again=True)
    except grpc.RpcError as error:
        return _End(call_error(error))
    except CallError as error:
        return _End(error)


class AsyncStream(_AsyncCall[Output], RunFacts):
    """The outputs of one run. Iterate it once. Leaving the loop cancels a run without a key."""


class AsyncBatch(_AsyncCall[BatchResult]):
    """The items of a batch, as they finish. Iterate it once.

    Leaving the loop cancels the rest, unless the batch has a key.
    """
