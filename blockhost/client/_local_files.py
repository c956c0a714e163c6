"""The caller's end of a transfer: reading what is sent, and writing what arrives."""

import contextlib
import hashlib
import io
import os
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Self

import grpc

from blockhost.client._errors import CallError
from blockhost.v1 import blockhost_pb2 as pb

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
Destination = str | os.PathLike[str] | IO[bytes]

_PIECE_BYTES = 1024 * 1024


class Upload:
    """Turns a source into the messages of `PutFile`. It closes only a file that it has opened."""

    def __init__(
        self,
        source: Source,
        name: str,
        media_type: str,
        on_progress: Callable[[int], object] | None,
    ) -> None:
        self._opened = contextlib.ExitStack()
        self._file: IO[bytes]
        size = None
        if isinstance(source, bytes | bytearray | memoryview):
            self._file, size = io.BytesIO(source), memoryview(source).nbytes
        elif isinstance(source, str | os.PathLike):
            self._file = self._opened.enter_context(open(source, "rb"))  # noqa: SIM115
            status = os.fstat(self._file.fileno())
            # The files of /proc say that they are empty.
            size = status.st_size or None if stat.S_ISREG(status.st_mode) else None
        elif isinstance(source, io.TextIOBase):
            raise TypeError('open the file in binary mode, with "rb"')
        else:
            self._file = source
        self._head = pb.PutFileRequest(
            name=name or _name_of(self._file), media_type=media_type, size=size
        )
        is_seekable = getattr(self._file, "seekable", lambda: False)()
        self._start = self._file.tell() if is_seekable else None
        self._on_progress = on_progress
        self._sent = self._attempt = 0
        self._hash = hashlib.sha256()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._attempt += 1
        self._opened.close()

    def messages(self) -> Iterator[pb.PutFileRequest]:
        """Yields the messages of one attempt, from any thread, until the next one begins."""
        return self._messages(self._attempt)

    def _messages(self, attempt: int) -> Iterator[pb.PutFileRequest]:
        yield self._head
        while True:
            with self._lock:
                if attempt != self._attempt or (data := self._file.read(_PIECE_BYTES)) == b"":
                    return
                self._sent += len(data)
                self._hash.update(data)
            yield pb.PutFileRequest(data=data)
            if self._on_progress:
                self._on_progress(self._sent)

    def rewind(self) -> bool:
        """Prepares for another attempt, and returns whether the source allows one."""
        if self._start is None:
            return False
        with self._lock:
            self._attempt, self._sent = self._attempt + 1, 0
            self._hash = hashlib.sha256()
            self._file.seek(self._start)
        return True

    def verified(self, stored: pb.FileInfo) -> pb.FileInfo:
        """Returns the host's description of the file, if that fits the bytes that were sent."""
        if (stored.size, stored.sha256) != (self._sent, self._hash.hexdigest()):
            message = f"the host stored other bytes than were sent, as the file {stored.ref!r}"
            raise CallError(grpc.StatusCode.DATA_LOSS, message)
        return stored


def _name_of(file: object) -> str:
    path = getattr(file, "name", "")
    name = os.path.basename(path) if isinstance(path, str) else ""
    return "".join(c if c.isprintable() else "_" for c in name)


@contextlib.contextmanager
def writing(destination: Destination) -> Iterator[IO[bytes]]:
    """Yields a file to write to. What a path holds is replaced only if no error occurs."""
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    if os.path.exists(destination) and not os.path.isfile(destination):
        with open(destination, "wb") as file:  # A device or a pipe must not be replaced.
            yield file
        return
    path = Path(os.path.realpath(destination))
    partial = path.with_name(f".blockhost-{os.urandom(8).hex()}.part")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
