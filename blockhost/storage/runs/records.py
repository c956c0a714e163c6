"""What the host writes to the run store, and what it reads back."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from blockhost.model.keyed import RunState


class StoredRun(NamedTuple):
    id: int
    key: bytes | None
    request: bytes | None
    run_id: str
    block_id: str
    state: int
    """A value of `RunState`."""
    final: bytes | None
    """None while the run goes on, and also if it has failed because its host was lost."""
    size: int
    """The bytes of its output frames."""
    outputs: int


class Claim(msgspec.Struct):
    """Asks for a key. The answer is None if the key is now this run's."""

    key: bytes
    request: bytes
    run_id: str
    block_id: str
    on_answer: Callable[[StoredRun | Exception | None], None]
    id: int = 0
    """The store sets this before it answers."""


class Chunk(msgspec.Struct, gc=False):
    """Output frames that each complete a value, or else pieces of a value that goes on."""

    run: int
    size: int
    """The bytes of the run's output frames, up to the end of this chunk."""
    outputs: int
    """The run's whole outputs, likewise."""
    frames: list[bytes]


class Ending(msgspec.Struct, gc=False):
    run: int
    state: RunState
    final: bytes
    frees_key: bool


class DeclaredLost(Exception):
    """Another host has declared this one lost, and has ended its runs."""


class StoreFull(Exception):
    """The store in memory has no room for another key."""
