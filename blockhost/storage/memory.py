"""The default store for block state, which lasts as long as the host."""

from blockhost.model.state import StateError
from blockhost.storage.state import StateKey

CAPACITY_BYTES = 64 << 20
# This is about what Python needs for an entry besides its texts, so that tiny values count too.
_ENTRY_BYTES = 256


class MemoryStateStore:
    """Refuses a value when it is full. It never drops one, since a block may depend on any."""

    def __init__(self, capacity: int = CAPACITY_BYTES) -> None:
        self._capacity = capacity
        self._used = 0
        self._values: dict[StateKey, bytes] = {}

    async def get(self, key: StateKey) -> bytes | None:
        return self._values.get(key)

    async def set(self, key: StateKey, value: bytes) -> None:
        used = self._used - _size(key, self._values.get(key)) + _size(key, value)
        if used > self._capacity:
            raise StateError(
                f"the host's block state is full, at {self._capacity:,} bytes; "
                "delete values that are no longer needed"
            )
        self._values[key], self._used = value, used

    async def delete(self, key: StateKey) -> None:
        self._used -= _size(key, self._values.pop(key, None))


def _size(key: StateKey, value: bytes | None) -> int:
    return 0 if value is None else _ENTRY_BYTES + len("".join(key).encode()) + len(value)
