"""Finds which of thousands of substrings a text may contain, without a search for each."""

from collections.abc import Hashable, Iterable
from typing import Final, Generic, TypeVar

T = TypeVar("T", bound=Hashable)

KEY_BYTES: Final = 8


class SubstringIndex(Generic[T]):
    """Files each item under the last eight bytes of its substrings.

    The end is used because API keys of one provider all begin alike.
    """

    def __init__(self) -> None:
        self._items: dict[int, set[T]] = {}
        self._keys: dict[T, set[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def add(self, item: T, substrings: Iterable[bytes]) -> None:
        """Adds an item. Each of its substrings must have at least `KEY_BYTES` bytes."""
        keys = self._keys[item] = {memoryview(s)[-KEY_BYTES:].cast("Q")[0] for s in substrings}
        for key in keys:
            self._items.setdefault(key, set()).add(item)

    def discard(self, item: T) -> None:
        for key in self._keys.pop(item, ()):
            self._items[key].remove(item)
            if not self._items[key]:
                del self._items[key]

    def search(self, data: bytes) -> set[T]:
        """Returns every item that has a substring in the data, and perhaps some others."""
        view, keys = memoryview(data), set[int]()
        for start in range(min(KEY_BYTES, len(data) - KEY_BYTES + 1)):
            end = len(data) - (len(data) - start) % KEY_BYTES
            keys.update(filter(self._items.__contains__, view[start:end].cast("Q")))
        return {item for key in keys for item in self._items[key]}
