"""The scratch folders: one for each `graph_exec_id`, removed when nobody has used it for a while.

Workers create and use the folders, and the front sweeps them. They share no state but the
file system: a user holds a shared `flock` on the folder, which ends by itself if the worker
is killed, and the sweeper removes only what it can lock exclusively. A process can also have a
folder of its own, which the sweeper removes as soon as that process has died.
"""

import fcntl
import math
import os
import re
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

# The front imports this module before it starts the zygote, so slow imports wait until their use.
if TYPE_CHECKING:
    import asyncio

SCRATCH_DIR_VARIABLE = "BLOCKHOST_SCRATCH_DIR"

_OUR_NAME = re.compile(r"blockhost-(exec|process)-[0-9a-f]{32}")
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_held: set[tuple["asyncio.Task[object]", Path]] = set()


class ScratchUnavailable(OSError):
    """There is nowhere to keep files."""


class ProcessFolder:
    """A private folder that is made on first use, and again if something removes it."""

    def __init__(self, root: Path) -> None:
        self._root, self._pid = root, os.getpid()
        self._name = f"blockhost-process-{os.urandom(16).hex()}"
        self._made: tuple[Path, int] | None = None
        self._lock = threading.Lock()

    def path(self) -> Path:
        with self._lock:
            if self._made and not self._made[0].is_dir():
                os.close(self._made[1])
                self._made = None
            if not self._made:
                try:
                    folder = _make_root(self._root) / self._name
                    self._made = folder, _lock_folder(folder)
                except OSError as error:
                    raise unavailable(self._root, error) from error
            return self._made[0]

    def remove(self) -> None:
        if self._made and os.getpid() == self._pid:
            remove_tree(self._made[0])


def private_folder(folder: Path) -> Path:
    """Creates the folder if need be, and returns it. Raises ScratchUnavailable."""
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_private(folder.lstat())
    except OSError as error:
        raise unavailable(folder, error) from error
    return folder


def remove_tree(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)


def scratch_root() -> Path:
    """Where the folders are. It need not exist: nothing is touched until a block needs a file."""
    if chosen := os.environ.get(SCRATCH_DIR_VARIABLE):
        return Path(os.path.abspath(chosen))
    # `tempfile.gettempdir` writes a trial file, and raises on a read-only machine.
    return Path(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"), _default_name())


def _default_name() -> str:
    return f"blockhost-{os.geteuid()}"


def exec_folder(graph_exec_id: str, caller: str = "") -> Path:
    """Creates the id's private folder and keeps it from the sweeper until this task ends.

    Each named caller has folders of its own.
    """
    if not graph_exec_id:
        raise ValueError("Files need a graph_exec_id, which says whose folder they belong to")
    # The id is the caller's text. A digest cannot name another folder, however it is spelt.
    # No UTF-8 text has the byte 0xFF, so no id can pass for a caller's name.
    whose = caller.encode() + b"\xff" if caller else b""
    import hashlib

    digest = hashlib.sha256(whose + str(graph_exec_id).encode(errors="surrogatepass")).hexdigest()
    root = scratch_root()
    try:
        folder = _make_root(root) / f"blockhost-exec-{digest[:32]}"
        _hold(_lock_folder(folder), folder)
    except OSError as error:
        raise unavailable(root, error) from error
    return folder


def unavailable(root: Path, cause: OSError) -> ScratchUnavailable:
    return ScratchUnavailable(
        f"Cannot keep files in {root}: {cause.strerror or cause}. The operator can name a "
        f"writable folder with --scratch-dir (or {SCRATCH_DIR_VARIABLE})"
    )


def _make_root(root: Path) -> Path:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.name == _default_name():
        # Anyone can guess the default name and get there first.
        _require_private(root.lstat())
    return root.resolve()


def _require_private(status: os.stat_result) -> None:
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o002:
        raise PermissionError("it is not a private folder of this user")


def _lock_folder(folder: Path) -> int:
    for _ in range(5):
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        # The sweeper may remove the folder at any point before the lock is ours.
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, _OPEN_FOLDER)
            try:
                _require_private(os.fstat(descriptor))
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(descriptor), folder.lstat()):
                    return os.dup(descriptor)
            finally:
                os.close(descriptor)
    raise OSError("something keeps removing the folder")


def _hold(descriptor: int, folder: Path) -> None:
    import asyncio

    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    if task is None or (task, folder) in _held:
        _release(descriptor)
        return
    _held.add((task, folder))

    def finished(task: "asyncio.Task[object]") -> None:
        _held.discard((task, folder))
        _release(descriptor)

    task.add_done_callback(finished)


def _release(descriptor: int) -> None:
    # The folder's age counts from its last use, which may only have read it.
    with suppress(OSError):
        os.utime(descriptor)
    os.close(descriptor)


def sweep(root: Path, ttl_seconds: float) -> int:
    """Removes the folders that have been idle for `ttl_seconds`, and counts them. Never raises."""
    try:
        names = [name for name in os.listdir(root) if _OUR_NAME.fullmatch(name)]
    except OSError:
        return 0
    cutoff = time.time() - ttl_seconds
    return sum(
        _remove_if_idle(Path(root, name), cutoff if "-exec-" in name else math.inf)
        for name in names
    )


def sweep_interval(ttl_seconds: float) -> float:
    return max(0.5, min(ttl_seconds / 4, 60))


def _remove_if_idle(folder: Path, cutoff: float) -> bool:
    try:
        descriptor = os.open(folder, _OPEN_FOLDER)
    except OSError:
        return False
    try:
        if os.fstat(descriptor).st_uid != os.geteuid() or _used_since(folder, cutoff):
            return False
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A run may have come and gone between the first look and the lock.
        if os.fstat(descriptor).st_mtime > cutoff:
            return False
        remove_tree(folder)
        return not folder.exists()
    except (OSError, RecursionError):
        return False
    finally:
        os.close(descriptor)


def _used_since(folder: Path, cutoff: float) -> bool:
    if cutoff == math.inf:
        return False
    return folder.lstat().st_mtime > cutoff or any(
        status.st_mtime > cutoff for status in contents(folder)
    )


def contents(folder: Path) -> Iterator[os.stat_result]:
    """The status of everything below `folder`. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(FileNotFoundError):
                yield os.lstat(os.path.join(parent, name))
