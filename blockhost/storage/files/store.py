"""The rules for stored files, whichever backend keeps them: limits, records and expiry."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from io import BufferedWriter
from pathlib import Path

import msgspec

from blockhost.model.files import NO_ROOM, FileInfo, is_reference, label_problem
from blockhost.model.media_types import type_of_name
from blockhost.process.scratch import ScratchUnavailable
from blockhost.storage.files.backend import Backend, Reader
from blockhost.storage.files.errors import (
    BadFile,
    DamagedFile,
    NoRoom,
    NoSuchFile,
    StoreUnreachable,
)
from blockhost.storage.files.ledger import Ledger

_RECORD = ".json"
# A file with an owner has a format of its own, so that a host that would ignore owners refuses it.
_FORMAT, _FORMAT_WITH_OWNER = 1, 2
# Bytes without a record may be a file that another host is storing, so they get this long.
_ORPHAN_SECONDS = 3600.0


class _Record(msgspec.Struct, omit_defaults=True):
    format: int
    file: FileInfo
    owner: str = ""


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns a fault of the disk into a FileError. It also serves as a decorator."""
    try:
        yield
    except ScratchUnavailable as error:
        raise NoRoom(str(error)) from None
    except OSError as error:
        if error.errno in NO_ROOM:
            message = f"the host's disk has no room for the file: {error.strerror} (--scratch-dir)"
            raise NoRoom(message) from None
        raise StoreUnreachable(f"the host's disk failed: {error.strerror or error}") from None


def require_reference(text: str) -> None:
    """Raises NoSuchFile for any other text, which keeps it out of every path and key."""
    if not is_reference(text):
        raise NoSuchFile(text)


class FileStore:
    """Its methods raise FileError. Hold a file in `ledger` for as long as it is in use.

    `owner` is the name of the caller who stores or asks for a file. For any other, the file does
    not exist.
    """

    def __init__(
        self,
        backend: Backend,
        staging: Callable[[], Path],
        ttl: float,
        max_size: int,
        quota: int | None,
    ) -> None:
        """`staging` returns a local folder for files that are not yet whole."""
        self.ledger = Ledger(quota)
        self.max_size = max_size
        self.backend = backend
        self.staging = staging
        self._ttl = ttl
        self._must_count = quota is not None
        self._counting = threading.Lock()

    def check_size(self, size: int) -> None:
        if size > self.max_size:
            raise NoRoom(
                f"the file has at least {size:,} bytes; --max-file-size is {self.max_size:,}"
            )

    def reserve(self, ref: str, size: int) -> None:
        """Makes room for a new file, which the caller holds, to reach this size."""
        self.check_size(size)
        if self._must_count:
            with self._counting:
                if self._must_count:
                    self.ledger.begin_count()
                    self._count()
        self.ledger.reserve(ref, size)

    def write_record(self, info: FileInfo, owner: str) -> None:
        """Makes the file exist. Its bytes must be in the backend already."""
        record = _Record(_FORMAT_WITH_OWNER if owner else _FORMAT, info, owner)
        staged = self.staging() / (info.ref + _RECORD)
        try:
            staged.write_bytes(msgspec.json.encode(record))
            self.backend.put(staged.name, staged, lambda: None)
        finally:
            staged.unlink(missing_ok=True)

    @explained()
    def find(self, ref: str, owner: str) -> FileInfo:
        """Describes the file, which counts as a use."""
        with self._existing(ref):
            info = self._read_record(ref, owner)
            # This comes second, since not every S3 server says that a touched object is missing.
            self.backend.touch(ref + _RECORD)
        return info

    def _read_record(self, ref: str, owner: str) -> FileInfo:
        with contextlib.closing(self.backend.open(ref + _RECORD)) as reader:
            text = b"".join(iter(lambda: reader.read(65536), b""))
        try:
            record = msgspec.json.decode(text, type=_Record)
        except msgspec.DecodeError:
            raise DamagedFile(ref) from None
        if record.format not in (_FORMAT, _FORMAT_WITH_OWNER):
            raise StoreUnreachable(f"the file {ref!r} was stored by a later version of blockhost")
        if record.owner != owner:
            raise NoSuchFile(ref)
        return record.file

    @explained()
    def open(self, info: FileInfo) -> Reader:
        with self._existing(info.ref):
            return self.backend.open(info.ref)

    @explained()
    def copy_out(self, info: FileInfo, target: Path, check: Callable[[], None]) -> None:
        with self._existing(info.ref):
            self.backend.copy_out(info.ref, target, check)
        if target.stat().st_size != info.size:
            raise DamagedFile(info.ref)

    @explained()
    def duplicate(self, original: str, info: FileInfo, owner: str) -> bool:
        """Stores a file with the bytes of another, and returns whether that was possible."""
        try:
            self.reserve(info.ref, info.size)
            self.backend.duplicate(original, info.ref)
            self.write_record(info, owner)
        except BaseException as error:
            self.discard(info.ref)
            # The original may be gone, or the backend may be unable to copy it.
            if isinstance(error, OSError | StoreUnreachable):
                return False
            raise
        return True

    def touch(self, ref: str) -> None:
        """Counts as a use, if the file exists and the store works."""
        with contextlib.suppress(OSError, StoreUnreachable):
            self.backend.touch(ref + _RECORD)

    @explained()
    def delete(self, ref: str, owner: str) -> None:
        # A damaged record has no known owner, and its file is of no use to anybody.
        with self._existing(ref), contextlib.suppress(DamagedFile):
            self._read_record(ref, owner)
        self.ledger.hold(ref)  # A listing that is being made must not bring it back.
        try:
            self._remove(ref)
        finally:
            self.ledger.release(ref)

    def discard(self, ref: str) -> None:
        """Removes what there is of a file. If the store fails, a later sweep does it."""
        with contextlib.suppress(OSError, StoreUnreachable):
            self._remove(ref)

    @explained()
    def sweep(self) -> None:
        """Removes the files that have expired, and counts the others."""
        with self._counting:
            # Other hosts may share the store, and only a touch tells them that a file is in use.
            for ref in self.ledger.begin_count():
                self.touch(ref)
            for name, lifetime in self._count():
                with contextlib.suppress(FileNotFoundError):
                    ref = name.removesuffix(_RECORD)
                    # Another host may have used it since the listing.
                    if self.backend.idle_seconds(name) > lifetime and self.ledger.begin_expiry(ref):
                        self._remove(ref)
        self.backend.tidy()

    def _count(self) -> list[tuple[str, float]]:
        """Lists the store for the ledger. Returns the objects that outlived their lifetime."""
        listed = self.backend.list()
        ours = {o.name: o for o in listed if is_reference(o.name.removesuffix(_RECORD))}
        self.ledger.end_count({name: o.size for name, o in ours.items() if is_reference(name)})
        self._must_count = False
        lifetimes = {
            name: self._ttl if name.endswith(_RECORD) else max(self._ttl, _ORPHAN_SECONDS)
            for name in ours
            if name + _RECORD not in ours
        }
        return [(name, most) for name, most in lifetimes.items() if ours[name].idle_seconds > most]

    def _remove(self, ref: str) -> None:
        try:
            self.backend.remove(ref + _RECORD)
            self.backend.remove(ref)
        finally:
            self.ledger.forget(ref)

    @contextlib.contextmanager
    def _existing(self, ref: str) -> Iterator[None]:
        require_reference(ref)
        try:
            yield
        except (FileNotFoundError, ScratchUnavailable):
            raise NoSuchFile(ref) from None


class NewFile:
    """A file on its way into the store. Call its methods one at a time, and `close` in the end."""

    def __init__(
        self, store: FileStore, ref: str, name: str, media_type: str, size: int | None, owner: str
    ) -> None:
        """Does no I/O. `size` is the length that the file has to reach, if that is known."""
        if problem := label_problem(name, media_type):
            raise BadFile(problem)
        if size is not None and size < 0:
            raise BadFile("size is negative")
        store.check_size(size or 0)
        self._store, self._ref, self._expected = store, ref, size
        self._name, self._media_type = name or "file", media_type
        self._owner = owner
        self._size, self._hash = 0, hashlib.sha256()
        self._staged: BufferedWriter | None = None
        self._may_be_stored = False
        store.ledger.hold(ref)

    @explained()
    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._size += len(data)
        if self._expected is not None and self._size > self._expected:
            raise BadFile(f"the file has more than the {self._expected:,} bytes that `size` gave")
        self._store.reserve(self._ref, self._expected or self._size)
        if self._staged is None:
            self._staged = open(self._store.staging() / self._ref, "xb")  # noqa: SIM115
        self._hash.update(data)
        self._staged.write(data)

    @explained()
    def finish(self, check: Callable[[], None]) -> FileInfo:
        """Stores the file. `check` is called now and then, and may raise to stop that."""
        if self._expected not in (None, self._size):
            raise BadFile(f"the file has {self._size:,} bytes, but `size` gave {self._expected:,}")
        self.write(b"")
        assert self._staged
        self._staged.close()
        media_type = self._media_type or type_of_name(self._name)
        info = FileInfo(self._ref, self._name, media_type, self._size, self._hash.hexdigest())
        self._may_be_stored = True
        self._store.backend.put(self._ref, Path(self._staged.name), check)
        self._store.write_record(info, self._owner)
        return info

    def close(self, keep: bool) -> None:
        """Lets go of the file. Unless `keep` is true, nothing is left of it."""
        if self._staged:
            with contextlib.suppress(OSError):
                self._staged.close()
            with contextlib.suppress(OSError):
                Path(self._staged.name).unlink()
        if not keep:
            (self._store.discard if self._may_be_stored else self._store.ledger.forget)(self._ref)
        self._store.ledger.release(self._ref)
