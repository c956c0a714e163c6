"""Reads, creates and replaces files so that a crash leaves the old one or the new one."""

import contextlib
import errno
import fcntl
import hashlib
import os
import secrets
import stat
import threading
import time
from pathlib import Path
from typing import Self

from blockhost._errors import ConfigError
from blockhost.secrets.vault import barrier
from blockhost.secrets.vault.errors import BusyVault, ReadOnlyVault, VaultError

# This holds about 300,000 API keys. A larger file is most likely not a vault.
MAX_VAULT_BYTES = 64 << 20
# How long a writer waits for the lock, and a host for a claim. A slow OAuth2 issuer takes less.
LOCK_SECONDS = 60
LOCK_POLL_SECONDS = 0.02
# This holds the checksum line, even in UTF-16.
_ENDING_BYTES = 256
# A rename fails with EBUSY if the target is a single file that is mounted into a container.
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EBUSY)


def read(path: Path) -> bytes:
    """Returns the vault's bytes.

    It needs no lock, because writers only ever rename a whole file into place.
    """
    try:
        # With O_NONBLOCK, a pipe in the vault's place gives an error and not a hang.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise ConfigError(f"vault {path} is not a regular file", "check the path")
            if status.st_size > MAX_VAULT_BYTES:
                raise VaultError(f"vault {path} is larger than 64 MiB", "check the path")
            return file.read()
    except FileNotFoundError:
        raise ConfigError(
            f"vault {path} does not exist",
            "check the path, or create it with `blockhost vault init`",
        ) from None
    except OSError as error:
        raise ConfigError(
            f"cannot read vault {path}: {error.strerror}", "check the path and its permissions"
        ) from None


def ending_of(data: bytes) -> bytes:
    """Returns the last bytes of a vault. They hold its checksum, so every write changes them."""
    return data[-_ENDING_BYTES:]


def read_ending(path: Path) -> bytes | None:
    """Returns what `ending_of` would for the file, or None if it cannot be read as a vault."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            size = os.fstat(descriptor).st_size
            if size > MAX_VAULT_BYTES:
                return None
            return os.pread(descriptor, _ENDING_BYTES, max(0, size - _ENDING_BYTES))
        finally:
            os.close(descriptor)
    except OSError:
        return None


def create(path: Path, data: bytes, what: str) -> None:
    """Writes a new file with mode 0600, whole or not at all. Never replaces one."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(_write_new(temporary, data))
        try:
            os.link(temporary, target)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            os.close(_write_new(target, data))  # This file system has no hard links.
        finally:
            temporary.unlink()
        _sync_folder(target.parent)
    except OSError as error:
        raise VaultError(f"cannot create {what} {path}: {error.strerror}") from None


class LockedFile:
    """The writers' lock, which is held from the first `read` to the end of the `with`.

    The lock is on the vault itself, so no lock file is left to commit or clean up. A
    replacement is locked before it is renamed into place, and whoever was waiting for
    the old file starts again on the new one.
    """

    def __init__(self, path: Path, give_up: threading.Event | None = None) -> None:
        self._path = path
        self._target = path
        self._give_up = give_up or threading.Event()
        self._descriptor: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hold(None)

    def read(self) -> bytes:
        """Takes the lock and returns the file's bytes.

        If a tool that ignores the lock has replaced the file, the lock is taken again on the new
        file.
        """
        try:
            self._lock()
        except OSError as error:
            read(self._path)  # This raises a better error for a missing or unreadable file.
            raise _explain(self._path, error) from None
        return read(self._target)

    def replace(self, data: bytes) -> None:
        """Replaces the file, and keeps its mode, its owner and any symlink to it.

        Call `read` first.
        """
        assert self._descriptor is not None
        if len(data) > MAX_VAULT_BYTES:
            raise VaultError(f"vault {self._path} would be larger than 64 MiB")
        # Under the lock a fixed name is safe, and the next write removes what a killed writer left.
        temporary = self._target.with_name(f".{self._target.name}.new.tmp")
        barrier.remove_leftovers(self._target)
        try:
            temporary.unlink(missing_ok=True)
            descriptor = _write_new(temporary, data, like=os.fstat(self._descriptor))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.replace(temporary, self._target)
            except BaseException:
                os.close(descriptor)
                temporary.unlink(missing_ok=True)
                raise
            self._hold(descriptor)
            _sync_folder(self._target.parent)
        except OSError as error:
            raise _explain(self._path, error) from None

    def _lock(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            self._target = Path(os.path.realpath(self._path))
            status = _status_if_writable(self._target)
            if self._descriptor is not None and os.path.samestat(
                status, os.fstat(self._descriptor)
            ):
                return
            # Open the file for writing, because NFS grants an exclusive lock only then.
            self._hold(os.open(self._target, os.O_RDWR))
            self._wait_for_lock(deadline)

    def _wait_for_lock(self, deadline: float) -> None:
        assert self._descriptor is not None
        while True:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._give_up.wait(LOCK_POLL_SECONDS) or time.monotonic() > deadline:
                self._hold(None)
                raise BusyVault(f"vault {self._path} is locked by another process", "try again")

    def _hold(self, descriptor: int | None) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = descriptor


class Claim:
    """The sole right to refresh one credential, among all the hosts that use a vault file.

    It is a lock on an empty file beside the vault, so it ends when its holder dies. The holder
    removes the file. One that a killed host left behind is used again.
    """

    def __init__(self, path: Path, entry_id: str) -> None:
        self._path = path
        self._digest = hashlib.sha256(entry_id.encode()).hexdigest()[:16]
        self._held: tuple[Path, int] | None = None

    def take(self) -> bool:
        """Returns whether the claim is now ours. It does not wait."""
        target = Path(os.path.realpath(self._path))
        name = target.with_name(f".{target.name}.{self._digest}.lock")
        try:
            vault = _status_if_writable(target)
            try:
                descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
                with contextlib.suppress(OSError):  # Hosts may run as different users.
                    _copy_access(descriptor, vault)
            except FileExistsError:
                try:
                    descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW)
                except (FileNotFoundError, PermissionError):  # It is being removed, or created.
                    return False
            try:
                with contextlib.suppress(BlockingIOError, FileNotFoundError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    # The last holder may have removed the file since we opened it.
                    if os.path.samestat(os.fstat(descriptor), name.stat()):
                        self._held = (name, descriptor)
            finally:
                if self._held is None:
                    os.close(descriptor)
        except OSError as error:
            raise _explain(self._path, error) from None
        return self._held is not None

    def release(self) -> None:
        if self._held:
            (name, descriptor), self._held = self._held, None
            with contextlib.suppress(OSError):
                name.unlink()
            os.close(descriptor)


def _status_if_writable(target: Path) -> os.stat_result:
    status = target.stat()
    # Root could write regardless, but whoever removed the write bits meant it.
    if not status.st_mode & 0o222 or not target.parent.stat().st_mode & 0o222:
        raise PermissionError(errno.EACCES, "it or its folder has no write permission")
    return status


def _explain(path: Path, error: OSError) -> VaultError:
    if error.errno in _READ_ONLY:
        return ReadOnlyVault(
            f"vault {path} is read-only: {error.strerror}",
            "writing needs the file and its folder writable; in a container, mount the folder",
        )
    return VaultError(
        f"cannot write vault {path}: {error.strerror}", "remove the cause and try again"
    )


def _write_new(path: Path, data: bytes, like: os.stat_result | None = None) -> int:
    """Returns the open descriptor of a new, synced file. Leaves nothing if it fails."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        _copy_access(descriptor, like)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        os.fsync(descriptor)
    except BaseException:
        os.close(descriptor)
        path.unlink(missing_ok=True)
        raise
    return descriptor


def _copy_access(descriptor: int, like: os.stat_result | None) -> None:
    """Gives the file the owner and mode of `like`, or else the mode 0600."""
    if like:
        # Only root may give a file away. A member of its group can at least keep the group.
        for owner in (like.st_uid, -1):
            with contextlib.suppress(OSError):
                os.fchown(descriptor, owner, like.st_gid)
                break
    with contextlib.suppress(PermissionError):  # Some file systems have no modes.
        os.fchmod(descriptor, stat.S_IMODE(like.st_mode) if like else 0o600)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
