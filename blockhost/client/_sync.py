"""The blocking client."""

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, Self, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from blockhost.client import _files as files
from blockhost.client._attempts import Attempts, StreamAttempts
from blockhost.client._base import BaseClient
from blockhost.client._errors import CallError, ClientError, call_error, cancelled, closed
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
from blockhost.client._session_calls import ThreadSignal, events_of, serve_in_thread
from blockhost.v1 import blockhost_pb2 as pb


class Client(BaseClient):
    """A connection to a host at `host:port` or `unix:PATH`. Threads may share it.

    It connects on the first call. If the host refuses a call because it is full or draining, the
    client repeats it up to `retries` times. It resumes a run that has an idempotency key for up to
    `resume_for` seconds after a lost connection. It never repeats any other call.

    `multiplex` carries runs on one shared call, which costs the host less. `balance` spreads calls
    over the addresses of a name. `proxy` is "environment", "none" or the URL of an HTTP proxy.
    `keepalive` is the seconds of silence after which the client pings the host.
    """

    def _connect(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: dict[str, Any]
    ) -> Any:
        if credentials:
            return grpc.secure_channel(address, credentials, list(options.items()))
        return grpc.insecure_channel(address, list(options.items()))

    def _new_sessions(self, balance: bool) -> Sessions[Any]:
        rpc = partial(self._stub.Session, metadata=self._metadata)
        sessions = Sessions(partial(serve_in_thread, rpc), ThreadSignal, balance)
        # The threads of a session would otherwise outlive a client that was never closed.
        weakref.finalize(self, sessions.retire)
        return sessions

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection and cancels its runs that have no idempotency key."""
        self._closed = True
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
        return Result(stream.run_id, tuple(outputs), stream.usage, attached=stream.attached)

    def stream(self, block: str, input: Input = None, /, **options: Unpack[RunOptions]) -> "Stream":
        """Returns a run that starts when it is iterated, and yields outputs as they come."""
        return Stream(self, RunReader(run_request(block, input, options), options))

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
        return Batch(self, BatchReader(request, options))

    def attach(
        self,
        key: str,
        /,
        *,
        skip_outputs: int = 0,
        deadline: float | None = None,
        on_heartbeat: Callable[[Heartbeat], object] | None = None,
        heartbeat_interval: float | None = None,
    ) -> "Stream":
        """Returns the outputs, past and to come, of the run that has this idempotency key."""
        options = RunOptions(
            skip_outputs=skip_outputs,
            deadline=deadline,
            on_heartbeat=on_heartbeat,
            heartbeat_interval=heartbeat_interval,
        )
        return Stream(self, RunReader(attach_request(key, options), options))

    def get_run(self, key: str, /, *, deadline: float | None = None) -> pb.RunStatus:
        """Says what has become of the run that has this idempotency key."""
        request = pb.GetRunRequest(idempotency_key=key)
        attempts = Attempts(self._retries, deadline)
        response: pb.GetRunResponse = self._unary(self._stub.GetRun, request, attempts)
        return response.run

    def cancel_run(self, key: str, /, *, deadline: float | None = None) -> pb.RunStatus:
        """Tells the run that has this idempotency key to stop. It may not have ended yet."""
        request = pb.CancelRunRequest(idempotency_key=key)
        attempts = Attempts(self._retries, deadline)
        response: pb.CancelRunResponse = self._unary(self._stub.CancelRun, request, attempts)
        return response.run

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
        self,
        *,
        block: str = "",
        user_id: str = "",
        page_size: int = 0,
        deadline: float | None = None,
    ) -> list[pb.CredentialInfo]:
        """Lists the credentials without secrets, or those that fit `block` and `user_id`."""
        request = pb.ListCredentialsRequest(block=block, user_id=user_id, page_size=page_size)
        pages = self._pages(self._stub.ListCredentials, request, deadline)
        return [credential for page in pages for credential in page.credentials]

    def put_credential(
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
        response: pb.PutCredentialResponse = self._unary(
            self._stub.PutCredential, request, attempts
        )
        return response.credential

    def delete_credential(self, id: str, /, *, deadline: float | None = None) -> None:
        """Removes a credential. The caller needs the right `manage_credentials`."""
        request = pb.DeleteCredentialRequest(id=id)
        self._unary(self._stub.DeleteCredential, request, Attempts(self._retries, deadline))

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

    def __init__(self, client: Client, reader: Reader[T]) -> None:
        self._client = client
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
        attempts = StreamAttempts(self._reader, self._client._retries, self._client._resume_for)
        try:
            for response in self._responses(attempts):
                yield from attempts.read(response)
            self._reader.finish()
        finally:
            self.cancel()

    def _responses(self, attempts: StreamAttempts[T]) -> Iterator[Any]:
        while not self._cancelled.is_set():
            call = self._attempt = self._client._attempt(attempts)
            if self._cancelled.is_set():  # Another thread cancelled before `_attempt` was set.
                break
            pause: float | None = 0
            try:
                yield from events_of(call) if isinstance(call, SessionRun) else call
            except NotCarried:
                pass
            except grpc.RpcError as error:
                pause = attempts.after(call_error(error))
            except CallError as error:
                pause = attempts.after(error)
            else:
                pause = attempts.after(None)
            if pause is None:
                return
            if not self._client._closed:
                self._cancelled.wait(pause)
            if self._client._closed:
                raise closed()
        raise cancelled()


class Stream(_Call[Output], RunFacts):
    """The outputs of one run. Iterate it once. Leaving the loop cancels a run without a key."""


class Batch(_Call[BatchResult]):
    """The items of a batch, as they finish. Iterate it once.

    Leaving the loop cancels the rest, unless the batch has a key.
    """
