"""Makes and adjusts file descriptors."""

import contextlib
import fcntl
import os
from typing import Any

from blockhost.process.libc import libc

_MFD_CLOEXEC = 1


def widen_pipe(fd: int) -> None:
    """Grows a pipe to 1 MiB, which large values cross with a sixteenth of the context switches."""
    if hasattr(fcntl, "F_SETPIPE_SZ"):
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, 1024 * 1024)


def shared_file(size: int) -> int:
    """Returns the descriptor of a nameless file of zeros, which processes can map and share."""
    fd = _file_in_memory()
    if fd is None:
        fd = _unlinked_file()
    os.ftruncate(fd, size)
    return fd


def _file_in_memory() -> int | None:
    """Tries memfd_create, which needs no writable folder and so works on a read-only root."""
    if hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):  # An old kernel or a sandbox may refuse the call.
            return os.memfd_create("blockhost")
    # A Python that was built against an old C library, as conda-forge's is, lacks the function
    # even where the library that it runs with has it.
    elif hasattr(libc, "memfd_create"):
        fd: int = libc.memfd_create(b"blockhost", _MFD_CLOEXEC)
        if fd >= 0:
            return fd
    return None


def _unlinked_file() -> int:
    import tempfile

    # A container with a read-only root still has a writable /dev/shm.
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())


def unmap(view: memoryview) -> None:
    """Closes the mapping behind a view. It holds a descriptor, which should not wait for the GC."""
    mapping: Any = view.obj
    view.release()
    mapping.close()
