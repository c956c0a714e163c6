"""The blocking client."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Self, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from blockhost.client import _connection as connection
from blockhost.client import _files as files
from blockhost.client._connection import TLS, Attempts
from blockhost.client._errors import CallError, ClientError, call_error
from blockhost.client._frames import ONLY_ONCE, BatchReader, Reader, RunFacts, RunReader, T
from blockhost.client._local_files import Destination, Source, Upload
from blockhost.client._output import Output
from blockhost.client._requests import Input, RunOptions, batch_request, run_request
from blockhost.client._results import BatchResult, Catalog, Result
from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1.blockhost_pb2_grpc import BlockServiceStub


class Client:
    """A connection to a host at `host:port` or `unix:PATH`. Threads may share it.

    It connects on the first call. If the host refuses a call because it is full or draining, the
    client repeats it up to `retries` times. It never repeats any other call.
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
            grpc.secure_channel(address, connection.channel_credentials(tls), options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        self._stub = BlockServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection and cancels its runs."""
        self._channel.close()

    def run(self, block: str, input: Input = None, /, **options: Unpack[RunOptions]) -> Result:
        """Runs a block to its end and collects its outputs."""
        stream = self.stream(block, input, **options)
        outputs: list[Output] = []
        try:
            outputs.extend(stream)
        except ClientError as error:
            error.outputs = tuple(outputs)
            raise
        assert stream.usage is not None
        return Result(stream.run_id, tuple(outputs), stream.usage)

    def stream(self, block: str, input: Input = None, /, **options: Unpack[RunOptions]) -> "Stream":
        """Returns a run that starts when it is iterated, and yields outputs as they come."""
        return Stream(self, self._stub.Run, run_request(block, input, options), RunReader(options))

    def batch(
        self,
        block: str,
        inputs: Iterable[Input],
        /,
        *,
        concurrency: int = 0,
        **options: Unpack[RunOptions],
    ) -> "Batch":
        """Returns a batch that starts when it is iterated, and runs the block for each input.

        An item that fails has its `error` set, and the other items go on.
        """
        request = batch_request(block, inputs, concurrency, options)
        reader = BatchReader(options, len(request.inputs_json))
        return Batch(self, self._stub.RunBatch, request, reader)

    def list_blocks(
        self,
        *,
        category: str = "",
        query: str = "",
        page_size: int = 0,
        deadline: float | None = None,
    ) -> Catalog:
        """Lists the blocks, fetching every page."""
        request = pb.ListBlocksRequest(category=category, query=query, page_size=page_size)
        pages = list(self._pages(self._stub.ListBlocks, request, deadline))
        return Catalog([b for page in pages for b in page.blocks], list(pages[0].load_failures))

    def get_block(self, block: str, /, *, deadline: float | None = None) -> pb.Block:
        """Describes the block with this id or name."""
        request = pb.GetBlockRequest(block=block)
        attempts = Attempts(self._retries, deadline)
        response: pb.GetBlockResponse = self._unary(self._stub.GetBlock, request, attempts)
        return response.block

    def list_credentials(
        self, *, block: str = "", page_size: int = 0, deadline: float | None = None
    ) -> list[pb.CredentialInfo]:
        """Lists the vault's entries, or those that `block` could be given, without secrets."""
        request = pb.ListCredentialsRequest(block=block, page_size=page_size)
        pages = self._pages(self._stub.ListCredentials, request, deadline)
        return [credential for page in pages for credential in page.credentials]

    def put_file(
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
            return files.put(self._stub.PutFile, self._metadata, upload, attempts)

    def stream_file(
        self, file: str | pb.FileInfo, /, *, deadline: float | None = None
    ) -> files.Download:
        """Returns a stored file, to be read in pieces inside `with`."""
        attempts = Attempts(self._retries, deadline)
        return files.Download(self._stub.GetFile, self._metadata, file, attempts)

    def get_file(
        self, file: str | pb.FileInfo, destination: Destination, /, *, deadline: float | None = None
    ) -> pb.FileInfo:
        """Writes a stored file to a binary file, or to a path once all of it has arrived."""
        with self.stream_file(file, deadline=deadline) as download:
            download.save(destination)
            return download.info

    def delete_file(self, file: str | pb.FileInfo, /, *, deadline: float | None = None) -> None:
        """Removes a stored file before it expires."""
        request = pb.DeleteFileRequest(ref=files.reference(file))
        self._unary(self._stub.DeleteFile, request, Attempts(self._retries, deadline))

    def healthy(self, *, deadline: float | None = 5) -> bool:
        """Returns whether the host accepts runs. Raises CallError if it cannot be reached."""
        check = health_pb2_grpc.HealthStub(self._channel).Check  # type: ignore[attr-defined]
        response = self._unary(check, health_pb2.HealthCheckRequest(), Attempts(0, deadline))
        return bool(response.status == health_pb2.HealthCheckResponse.SERVING)

    def _pages(
        self, rpc: Callable[..., Any], request: Any, deadline: float | None
    ) -> Iterator[Any]:
        attempts = Attempts(self._retries, deadline)
        while True:
            page = self._unary(rpc, request, attempts)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _unary(self, rpc: Callable[..., Any], request: object, attempts: Attempts) -> Any:
        while True:
            try:
                return rpc(request, timeout=attempts.time_left(), metadata=self._metadata)
            except grpc.RpcError as error:
                time.sleep(attempts.pause_after(call_error(error)))


class _Call(Generic[T]):
    """One streaming call, with its retries."""

    def __init__(
        self, client: Client, rpc: Callable[..., Any], request: object, reader: Reader[T]
    ) -> None:
        self._client = client
        self._rpc = rpc
        self._request = request
        self._reader = reader
        self._iterated = False
        self._cancelled = threading.Event()
        self._attempt: Any = None

    def __iter__(self) -> Iterator[T]:
        if self._iterated:
            raise RuntimeError(ONLY_ONCE)
        self._iterated = True
        # Only the caller's `for` refers to this generator, so leaving that loop closes it.
        return self._read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        """Cancels the call, from any thread. A loop that still reads it raises CallError."""
        self._cancelled.set()
        if self._attempt is not None:
            self._attempt.cancel()

    def _read(self) -> Iterator[T]:
        try:
            for response in self._responses():
                yield from self._reader.read(response)
            self._reader.finish()
        finally:
            self.cancel()

    def _responses(self) -> Iterator[Any]:
        attempts = Attempts(self._client._retries, self._reader.options.get("deadline"))
        while not self._cancelled.is_set():
            self._attempt = self._rpc(
                self._request, timeout=attempts.time_left(), metadata=self._client._metadata
            )
            if self._cancelled.is_set():  # Another thread cancelled before `_attempt` was set.
                break
            try:
                yield from self._attempt
                return
            except grpc.RpcError as error:
                if (
                    self._reader.finished
                ):  # Every final frame has arrived, so the error is harmless.
                    return
                self._cancelled.wait(attempts.pause_after(call_error(error)))
        raise CallError(grpc.StatusCode.CANCELLED, "the caller cancelled the call")


class Stream(_Call[Output], RunFacts):
    """The outputs of one run. Iterate it once; leaving the loop early cancels the run."""


class Batch(_Call[BatchResult]):
    """The items of a batch, as they finish. Iterate it once; leaving the loop cancels the rest."""
