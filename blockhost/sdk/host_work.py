"""Marks the time that blockhost's own code takes inside a run, so that no block is blamed for it.

Parsing a large input or encoding a large value can hold the event loop for a second. A worker
keeps these marks where the front can read them. In any other process they have no effect.
"""

import contextlib
from collections.abc import Iterator
from typing import Final

ENGINE: Final = 0
"""This mark is 1 while the engine has the event loop, and 0 while the block has."""
_HELPERS = 1

marks = memoryview(bytearray(8)).cast("I")


def keep_marks_in(memory: memoryview) -> None:
    """Moves the marks into these eight bytes."""
    global marks
    marks = memory.cast("B").cast("I")


@contextlib.contextmanager
def host_work() -> Iterator[None]:
    """Marks a helper's work, in any thread. It also serves as a decorator. Never await inside."""
    current = marks
    current[_HELPERS] += 1
    try:
        yield
    finally:
        current[_HELPERS] -= 1
