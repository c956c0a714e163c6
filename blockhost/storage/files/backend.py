"""Where the bytes are kept: a flat set of named objects.

A file is two objects. Its reference names the bytes, and the same with ".json" names its record.
The record is written last and removed first, so a file either exists whole or does not exist.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def close(self) -> None: ...


class Listed(NamedTuple):
    name: str
    size: int
    idle_seconds: float
    """The object has not been written or touched for at least this long."""


class Backend(Protocol):
    """Methods raise FileNotFoundError for a missing object, or else OSError or a FileError."""

    def put(self, name: str, staged: Path, check: Callable[[], None]) -> None:
        """Stores a local file, which it may move away. `check` may raise to stop it."""

    def duplicate(self, name: str, new_name: str) -> None:
        """Stores an object's bytes under a second name, without reading them here."""

    def open(self, name: str) -> Reader: ...

    def copy_out(self, name: str, target: Path, check: Callable[[], None]) -> None:
        """Writes the object to a new local file, which shares nothing with it."""

    def touch(self, name: str) -> None: ...

    def idle_seconds(self, name: str) -> float: ...

    def remove(self, name: str) -> None:
        """Removes the object if it exists."""

    def list(self) -> Iterator[Listed]: ...

    def tidy(self) -> None:
        """Removes what a host that was killed may have left, and that `list` does not show."""
