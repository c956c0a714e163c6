"""Copies large files as cheaply as the file system allows."""

import os
import stat
from collections.abc import Callable
from io import FileIO
from pathlib import Path

PIECE_BYTES = 1024 * 1024
_KERNEL_PIECE_BYTES = 64 * PIECE_BYTES


def open_regular(path: Path | bytes, flags: int = 0, folder: int | None = None) -> FileIO:
    """Opens a file for reading. Raises OSError for a folder, or for a pipe that might never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(None, "it is not a regular file")
    return FileIO(descriptor)


def copy_file(source: FileIO, target: Path, check: Callable[[], None]) -> None:
    """Copies `source` to a new file. `check` is called between pieces, and may raise to stop it.

    The bytes do not pass through this process if the kernel can help it, and on XFS, Btrfs and
    ZFS both files share their blocks until one of them changes.
    """
    with open(target, "xb") as copy:
        try:
            while os.copy_file_range(source.fileno(), copy.fileno(), _KERNEL_PIECE_BYTES):
                check()
        except (AttributeError, OSError):
            pass  # This system or pair of file systems cannot do it. A real fault recurs below.
        while piece := source.read(PIECE_BYTES):
            check()
            copy.write(piece)
