"""The decorator with which an author limits a block's runs."""

from collections.abc import Callable
from typing import Literal, TypeVar
from weakref import WeakKeyDictionary

from blockhost.model.limits import NO_LIMITS, Limits, checked

BlockClass = TypeVar("BlockClass", bound=type)

# Not an attribute, because a block may already use any name for something of its own.
_declared: WeakKeyDictionary[type, Limits] = WeakKeyDictionary()


def limits(
    *,
    concurrency: int | None = None,
    rate: str | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    group: str | None = None,
    per: Literal["credential", "host"] | None = None,
) -> Callable[[BlockClass], BlockClass]:
    """Returns a class decorator that limits a block's runs on each host that serves it.

    A run over a limit waits its turn. Subclasses inherit the limits that they do not set.

    Args:
        concurrency: The most runs in progress at once.
        rate: Such as "5/s", "100/m" or "1000/h". No window of that length holds more starts.
        workers: The most worker processes that run the block, and so the most copies of its
            resources.
        timeout: The seconds that a run may take from the block's start.
        group: Blocks with the same group share these limits, and the workers.
        per: With "credential", `concurrency` and `rate` count for each credential separately.
    """
    given = checked(Limits(concurrency, rate, workers, timeout, group, per))

    def declare(block_class: BlockClass) -> BlockClass:
        if not isinstance(block_class, type):
            raise TypeError("@limits goes above the block's class, not above one of its methods")
        _declared[block_class] = given.over(_declared.get(block_class, NO_LIMITS))
        return block_class

    return declare


def declared_limits(block_class: type) -> Limits:
    """Returns what `@limits` says of this class and its bases."""
    result = NO_LIMITS
    for base in block_class.__mro__:
        if base in _declared:
            result = result.over(_declared[base])
    return result
