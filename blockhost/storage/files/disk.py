"""Keeps files in a local folder."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from blockhost.process.copying import copy_file
from blockhost.storage.files.backend import Listed


class DiskBackend:
    """Implements `Backend`. Staged files have to be on the same file system as the folder."""

    def __init__(self, folder: Callable[[], Path]) -> None:
        """`folder` returns the folder, after creating it if need be."""
        self._folder = folder

    def put(self, name: str, staged: Path, check: Callable[[], None]) -> None:
        staged.chmod(0o400)
        staged.rename(self._folder() / name)

    def duplicate(self, name: str, new_name: str) -> None:
        folder = self._folder()
        os.link(folder / name, folder / new_name)

    def open(self, name: str) -> FileIO:
        return FileIO(self._folder() / name)

    def copy_out(self, name: str, target: Path, check: Callable[[], None]) -> None:
        # A hard link would be cheaper, but a block that runs as root could write through it.
        with self.open(name) as source:
            copy_file(source, target, check)

    def touch(self, name: str) -> None:
        os.utime(self._folder() / name)

    def idle_seconds(self, name: str) -> float:
        return time.time() - (self._folder() / name).stat().st_mtime

    def remove(self, name: str) -> None:
        (self._folder() / name).unlink(missing_ok=True)

    def list(self) -> Iterator[Listed]:
        now = time.time()
        with os.scandir(self._folder()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    yield Listed(entry.name, status.st_size, now - status.st_mtime)

    def tidy(self) -> None:
        """Does nothing, because a file arrives here whole, by being renamed."""
