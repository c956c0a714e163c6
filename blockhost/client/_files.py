"""The calls that send and read files, in their blocking and asyncio forms."""

import asyncio
import hashlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

import grpc

from blockhost.client._attempts import Attempts
from blockhost.client._connection import outcome_of, write_to
from blockhost.client._errors import CallError, call_error, closed
from blockhost.client._local_files import Destination, Upload, writing
from blockhost.v1 import blockhost_pb2 as pb

Metadata = tuple[tuple[str, str], ...]


def reference(file: str | pb.FileInfo) -> str:
    return file if isinstance(file, str) else file.ref


def put(rpc: Any, metadata: Metadata, upload: Upload, attempts: Attempts) -> pb.FileInfo:
    while True:
        try:
            return _put_once(rpc, metadata, upload, attempts.time_left())
        except grpc.RpcError as error:
            time.sleep(_pause_to_repeat(upload, attempts, error))


def _put_once(rpc: Any, metadata: Metadata, upload: Upload, timeout: float | None) -> pb.FileInfo:
    failures: list[BaseException] = []
    has_begun = threading.Event()

    def send(messages: Iterator[pb.PutFileRequest]) -> Iterator[pb.PutFileRequest]:
        try:
            yield from messages
        except Exception as error:
            # gRPC would log the error and hide it. Just ending would say that the file is whole.
            failures.append(error)
            has_begun.wait()
            call.cancel()

    call = rpc.future(send(upload.messages()), timeout=timeout, metadata=metadata)
    try:
        has_begun.set()
        response: pb.PutFileResponse = call.result()
    except grpc.FutureCancelledError:
        raise failures[0] if failures else closed() from None
    finally:
        call.cancel()
    return upload.verified(response.file)


async def async_put(
    rpc: Any, metadata: Metadata, upload: Upload, attempts: Attempts
) -> pb.FileInfo:
    while True:
        call, messages = rpc(timeout=attempts.time_left(), metadata=metadata), upload.messages()
        try:
            await outcome_of(write_to(call, _read_in_thread(messages)))
            response: pb.PutFileResponse = await outcome_of(call)
            return upload.verified(response.file)
        except grpc.RpcError as error:
            await asyncio.sleep(await asyncio.to_thread(_pause_to_repeat, upload, attempts, error))
        finally:
            call.cancel()


async def _read_in_thread(
    messages: Iterator[pb.PutFileRequest],
) -> AsyncIterator[pb.PutFileRequest]:
    while (message := await asyncio.to_thread(next, messages, None)) is not None:
        yield message


def _pause_to_repeat(upload: Upload, attempts: Attempts, error: grpc.RpcError) -> float:
    failure = call_error(error)
    pause = attempts.pause_after(failure)
    if not upload.rewind():
        raise failure from None
    return pause


class _Download:
    info: pb.FileInfo
    """Describes the file, once the `with` has begun."""

    def __init__(
        self,
        rpc: Callable[..., Any],
        metadata: Metadata,
        file: str | pb.FileInfo,
        attempts: Attempts,
    ) -> None:
        request = pb.GetFileRequest(ref=reference(file))
        self._start: Callable[[], Any] = lambda: rpc(
            request, timeout=attempts.time_left(), metadata=metadata
        )
        self._attempts = attempts
        self._call: Any = None
        self._first: pb.GetFileResponse | None = None
        self._hash = hashlib.sha256()

    def _begin(self, first: object) -> None:
        if not isinstance(first, pb.GetFileResponse):
            raise CallError(grpc.StatusCode.DATA_LOSS, "the host did not describe the file")
        self._first, self.info = first, first.file

    def _take_first(self) -> pb.GetFileResponse:
        first, self._first = self._first, None
        if first is None:
            raise RuntimeError("a download can be read once, inside its `with`")
        return first

    def _data(self, response: pb.GetFileResponse) -> bytes:
        self._hash.update(data := response.data)
        return data

    def _verify(self) -> None:
        if self._hash.hexdigest() != self.info.sha256:
            message = f"the bytes of the file {self.info.ref!r} do not match its SHA-256"
            raise CallError(grpc.StatusCode.DATA_LOSS, message)


class Download(_Download):
    """A stored file. Iterating it yields its bytes in pieces, and checks their hash at the end."""

    def __enter__(self) -> Self:
        while True:
            self._call = self._start()
            try:
                self._begin(next(self._call, None))
                return self
            except grpc.RpcError as error:
                time.sleep(self._attempts.pause_after(call_error(error)))

    def __exit__(self, *_: object) -> None:
        self._call.cancel()

    def __iter__(self) -> Iterator[bytes]:
        yield self._data(self._take_first())
        try:
            yield from map(self._data, self._call)
        except grpc.RpcError as error:
            raise call_error(error) from None
        self._verify()

    def save(self, destination: Destination) -> None:
        """Writes the bytes to a binary file, or to a path once all of them have arrived."""
        with writing(destination) as file:
            for piece in self:
                file.write(piece)


class AsyncDownload(_Download):
    """The asyncio form of `Download`."""

    async def __aenter__(self) -> Self:
        while True:
            self._call = self._start()
            try:
                self._begin(await outcome_of(self._call.read()))
                return self
            except grpc.RpcError as error:
                await asyncio.sleep(self._attempts.pause_after(call_error(error)))

    async def __aexit__(self, *_: object) -> None:
        self._call.cancel()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        response: Any = self._take_first()
        try:
            while response is not grpc.aio.EOF:
                yield self._data(response)
                response = await outcome_of(self._call.read())
        except grpc.RpcError as error:
            raise call_error(error) from None
        self._verify()

    async def save(self, destination: Destination) -> None:
        """Writes the bytes to a binary file, or to a path once all of them have arrived."""
        with writing(destination) as file:
            async for piece in self:
                await asyncio.to_thread(file.write, piece)
