"""The asyncio client. Its methods are those of the blocking one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, Self, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from blockhost.client import _connection as connection
from blockhost.client import _files as files
from blockhost.client._connection import TLS, Attempts, outcome_of
from blockhost.client._errors import ClientError, call_error
from blockhost.client._frames import ONLY_ONCE, BatchReader, Reader, RunFacts, RunReader, T
from blockhost.client._local_files import Destination, Source, Upload
from blockhost.client._output import Output
from blockhost.client._requests import Input, RunOptions, batch_request, run_request
from blockhost.client._results import BatchResult, Catalog, Result
from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1.blockhost_pb2_grpc import BlockServiceStub


class AsyncClient:
    """The asyncio form of `Client`.

    Create it inside the event loop. Cancelling a task cancels the run that it is reading.
    """

    def __init__(
        self,
        address: str = connection.DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: TLS | None = None,
        retries: int = connection.DEFAULT_RETRIES,
        channel_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._metadata = connection.metadata_for(token)
        self._retries = retries
        options = connection.options_for(address, tls, channel_options)
        self._channel = (
            grpc.aio.secure_channel(address, connection.channel_credentials(tls), options)
            if tls
            else grpc.aio.insecure_channel(address, options)
        )
        self._stub = BlockServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection and cancels its runs."""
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
        return Result(stream.run_id, tuple(outputs), stream.usage)

    def stream(
        self, block: str, input: Input = None, /, **options: Unpack[RunOptions]
    ) -> "AsyncStream":
        """Returns a run that starts when it is iterated, and yields outputs as they come."""
        request = run_request(block, input, options)
        return AsyncStream(self, self._stub.Run, request, RunReader(options))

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
        reader = BatchReader(options, len(request.inputs_json))
        return AsyncBatch(self, self._stub.RunBatch, request, reader)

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
        self, *, block: str = "", page_size: int = 0, deadline: float | None = None
    ) -> list[pb.CredentialInfo]:
        """Lists the vault's entries, or those that `block` could be given, without secrets."""
        request = pb.ListCredentialsRequest(block=block, page_size=page_size)
        pages = await self._pages(self._stub.ListCredentials, request, deadline)
        return [credential for page in pages for credential in page.credentials]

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

    def __init__(
        self, client: AsyncClient, rpc: Callable[..., Any], request: object, reader: Reader[T]
    ) -> None:
        self._client = client
        self._start = partial(rpc, request, metadata=client._metadata)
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
        reader = self._reader
        attempts = Attempts(self._client._retries, reader.options.get("deadline"))
        while True:
            call = self._start(timeout=attempts.time_left())
            try:
                while (response := await outcome_of(call.read())) is not grpc.aio.EOF:
                    for event in reader.read(response):
                        yield event
                break
            except grpc.RpcError as error:
                if reader.finished:  # Every final frame has arrived, so the error is harmless.
                    break
                await asyncio.sleep(attempts.pause_after(call_error(error)))
            finally:
                call.cancel()
        reader.finish()


class AsyncStream(_AsyncCall[Output], RunFacts):
    """The outputs of one run. Iterate it once; leaving the loop early cancels the run."""


class AsyncBatch(_AsyncCall[BatchResult]):
    """The items of a batch, as they finish. Iterate it once; leaving the loop cancels the rest."""
