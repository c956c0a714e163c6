"""Answers a worker's questions about the files of one run, and cleans up after the run."""

import asyncio
import contextlib
import os
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import msgspec

from blockhost.model import files
from blockhost.model.files import Fetched, FileInfo, Folder
from blockhost.model.media_types import type_of_name
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.process import scratch
from blockhost.process.copying import PIECE_BYTES, copy_file, open_regular
from blockhost.storage.files import errors
from blockhost.storage.files.roots import open_below
from blockhost.storage.files.store import FileStore, NewFile, explained

_decode = msgspec.msgpack.Decoder(files.Question).decode
# A copy is dated this far back, so that even a write in the same clock tick changes its time.
_BACKDATED_NS = 10 * 10**9


class RunFiles:
    """The run gets a copy of each input, so nothing that its block does can harm the original."""

    def __init__(
        self, store: FileStore, roots: Sequence[Path], threads: Executor, owner: str
    ) -> None:
        self._store, self._roots, self._threads = store, roots, threads
        self._owner = owner
        self._held: list[str] = []
        self._folders: list[Path] = []
        self._copies: dict[tuple[int, ...], FileInfo] = {}
        """The stored file of which each input is a copy, by the copy's signature."""
        self._has_ended = False
        self._users = 1
        """The run itself, and each question that is being answered. The last one cleans up."""
        self._lock = threading.Lock()

    async def answer(self, question: bytes) -> bytes:
        """Returns the encoded answer. Raises RunFailed."""
        with self._lock:
            self._users += 1
        work = self._threads.submit(self._answer, _decode(question))
        return msgspec.msgpack.encode(await asyncio.shield(asyncio.wrap_future(work)))

    def close(self) -> None:
        self._has_ended = True
        with contextlib.suppress(RuntimeError):  # The host is exiting, and removes all folders.
            self._threads.submit(self._leave)

    def _answer(self, question: files.Question) -> object:
        try:
            with explained():
                self._check_wanted()
                if isinstance(question, files.Store):
                    return self._keep(question)
                if isinstance(question, files.MakeFolder):
                    return Folder(bytes(self._new_folder()), self._store.max_size)
                if files.is_reference(question.source):
                    return self._copy_stored(question.source)
                return self._copy_local(question.source)
        except errors.FileError as error:
            raise RunFailed(_failure(error, isinstance(question, files.Store))) from None
        finally:
            self._leave()

    def _copy_stored(self, ref: str) -> Fetched:
        self._hold(ref)
        info = self._store.find(ref, self._owner)
        copy = self._new_folder() / files.safe_name(info.name)
        self._store.copy_out(info, copy, self._check_wanted)
        earlier = copy.stat().st_mtime_ns - _BACKDATED_NS
        os.utime(copy, ns=(earlier, earlier))
        self._copies[_signature(copy.stat())] = info
        return Fetched(bytes(copy), info.name, info.media_type)

    def _copy_local(self, url: str) -> Fetched:
        source, name = open_below(self._roots, url)
        with source:
            self._store.check_size(os.fstat(source.fileno()).st_size)
            copy = self._new_folder() / files.safe_name(name)
            copy_file(source, copy, self._check_wanted)
        return Fetched(bytes(copy), files.as_label(name), type_of_name(name))

    def _keep(self, output: files.Store) -> FileInfo:
        try:
            source = open_regular(output.path)
        except OSError as error:
            path = os.fsdecode(output.path)
            raise errors.BadFile(f"cannot read the file {path!r}: {error.strerror}") from None
        with source:
            self._hold(output.ref)
            status = os.fstat(source.fileno())
            # An input that is passed on unchanged need not be read again.
            if same := self._copies.get(_signature(status)):
                info = FileInfo(output.ref, output.name, output.media_type, same.size, same.sha256)
                if self._store.duplicate(same.ref, info, self._owner):
                    return info
            file = NewFile(
                self._store, output.ref, output.name, output.media_type, None, self._owner
            )
            keep = False
            try:
                self._store.reserve(output.ref, status.st_size)
                while piece := source.read(PIECE_BYTES):
                    self._check_wanted()
                    file.write(piece)
                info = file.finish(self._check_wanted)
                keep = not self._has_ended  # Otherwise nobody will learn its reference.
                return info
            finally:
                file.close(keep)

    def _hold(self, ref: str) -> None:
        self._store.ledger.hold(ref)
        self._held.append(ref)

    def _new_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self._store.staging()))
        self._folders.append(folder)
        return folder

    def _check_wanted(self) -> None:
        if self._has_ended:
            raise errors.BadFile("the run has ended")

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
        while self._folders:
            scratch.remove_tree(self._folders.pop())
        while self._held:
            self._store.touch(ref := self._held.pop())
            self._store.ledger.release(ref)


def _signature(status: os.stat_result) -> tuple[int, ...]:
    """Returns what changes when a file does. No program can set the last of these back."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _failure(error: errors.FileError, is_output: bool) -> Failure:
    if isinstance(error, errors.NoRoom):
        return Failure(ErrorCode.RESOURCE_LIMIT, str(error))
    if isinstance(error, errors.StoreUnreachable):
        return Failure(ErrorCode.INTERNAL, str(error), retryable=True)
    return Failure(ErrorCode.INVALID_OUTPUT if is_output else ErrorCode.INVALID_INPUT, str(error))
