"""Uploads and downloads as an event loop sees them. A thread works while the loop receives."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

from blockhost.model.files import FileInfo
from blockhost.model.run import Refusal, RefusalReason
from blockhost.process.copying import PIECE_BYTES
from blockhost.storage.files import errors
from blockhost.storage.files.backend import Reader
from blockhost.storage.files.store import FileStore, NewFile, explained, require_reference

# Smaller pieces are joined first, since handing one to a thread costs more than writing it.
_LEAST_WRITE_BYTES = 256 * 1024
_REASONS = {
    errors.BadFile: RefusalReason.INVALID_ARGUMENT,
    errors.NoSuchFile: RefusalReason.NOT_FOUND,
    errors.NoRoom: RefusalReason.RESOURCE_EXHAUSTED,
    errors.StoreUnreachable: RefusalReason.UNAVAILABLE,
    errors.DamagedFile: RefusalReason.DATA_LOSS,
}


class Refused(Exception):
    """A call for a file cannot go on. Nothing was stored or deleted."""

    def __init__(self, reason: RefusalReason, message: str) -> None:
        super().__init__(message)
        self.refusal = Refusal(reason, message)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except errors.FileError as error:
        raise Refused(_REASONS[type(error)], str(error)) from None


class _Transfer:
    """Takes one step at a time in a thread. The clean-up follows the last, even after a cancel."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._step: Future[Any] = Future()
        self._step.set_result(None)

    def _begin(self, work: Callable[..., object], *arguments: object) -> None:
        self._step = self._threads.submit(work, *arguments)

    async def _result(self) -> Any:
        return self._step.result() if self._step.done() else await asyncio.wrap_future(self._step)

    def _end_with(self, clean_up: Callable[[], None]) -> None:
        def follow(_: object) -> None:
            try:
                self._threads.submit(clean_up)
            except RuntimeError:  # The host is exiting, and takes no new work in threads.
                clean_up()

        self._step.add_done_callback(follow)


class Upload(_Transfer):
    def __init__(self, file: NewFile, threads: Executor) -> None:
        super().__init__(threads)
        self._file = file
        self._small_pieces = bytearray()
        self._is_stored = self._is_closed = False
        # This finds a full quota before the caller has sent much.
        self._begin(file.write, b"")

    async def write(self, data: bytes | memoryview) -> None:
        """Returns once the previous piece is written, so a slow disk slows the sender."""
        piece: bytes | bytearray | memoryview = data
        if self._small_pieces or len(data) < _LEAST_WRITE_BYTES:
            self._small_pieces += data
            if len(self._small_pieces) < _LEAST_WRITE_BYTES:
                if self._step.done():
                    self._step.result()
                return
            piece, self._small_pieces = self._small_pieces, bytearray()
        await self._result()
        self._begin(self._file.write, piece)

    async def finish(self) -> FileInfo:
        await self._result()
        self._begin(self._store_it)
        info: FileInfo = await self._result()
        self._is_stored = True
        return info

    def _store_it(self) -> FileInfo:
        self._file.write(self._small_pieces)
        return self._file.finish(self._check_wanted)

    def _check_wanted(self) -> None:
        if self._is_closed:
            raise errors.BadFile("the upload was cancelled")

    def close(self, succeeded: bool) -> None:
        self._is_closed = True
        self._end_with(lambda: self._file.close(keep=succeeded and self._is_stored))


class Download(_Transfer):
    def __init__(self, store: FileStore, ref: str, owner: str, threads: Executor) -> None:
        super().__init__(threads)
        require_reference(ref)
        store.ledger.hold(ref)
        self._store, self._ref, self._owner = store, ref, owner
        self._reader: Reader | None = None
        self._left = 0

    async def open(self) -> FileInfo:
        """Describes the file. Call it once, before `read`."""
        self._begin(self._open)
        info: FileInfo = await self._result()
        self._begin(self._read)
        return info

    async def read(self) -> bytes:
        """Returns the next piece, or no bytes at the end of the file."""
        piece: bytes = await self._result()
        if piece:
            self._begin(self._read)
        return piece

    def _open(self) -> FileInfo:
        info = self._store.find(self._ref, self._owner)
        self._reader, self._left = self._store.open(info), info.size
        return info

    @explained()
    def _read(self) -> bytes:
        assert self._reader
        piece = self._reader.read(PIECE_BYTES)
        self._left -= len(piece)
        if self._left < 0 or (self._left and not piece):
            raise errors.DamagedFile(self._ref)
        return piece

    def close(self) -> None:
        self._end_with(self._let_go)

    def _let_go(self) -> None:
        if self._reader:
            self._reader.close()
            self._store.touch(self._ref)
        self._store.ledger.release(self._ref)
