"""Block state in the run store."""

from blockhost.model.state import StateError
from blockhost.storage.runs import values
from blockhost.storage.runs.database import StoreUnavailable
from blockhost.storage.runs.store import RunStore
from blockhost.storage.state import StateKey


class StoredState:
    """A `StateStore` in the run store. It drops no value, since a block may depend on any."""

    def __init__(self, store: RunStore, host: int = 0) -> None:
        """With the id of a host, it takes no change once that host has been declared lost."""
        self._store, self._host = store, host

    async def get(self, key: StateKey) -> bytes | None:
        try:
            return await self._store.call(values.get, key)
        except StoreUnavailable:
            raise StateError("block state cannot be read: the run store is unavailable") from None

    async def set(self, key: StateKey, value: bytes) -> None:
        await self._put(key, value)

    async def delete(self, key: StateKey) -> None:
        await self._put(key, None)

    async def _put(self, key: StateKey, value: bytes | None) -> None:
        store = self._store
        has_room = store.take_room_for_state(len(value or b""))
        quota, no_room = store.settings.max_user_state, "" if has_room else store.no_room
        try:
            await store.call(values.put, key, value, quota, no_room, self._host)
        except StoreUnavailable:
            raise StateError(
                "the run store is unavailable, so the change to block state may not have been made"
            ) from None
