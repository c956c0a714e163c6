"""The interface of a store for block state."""

from typing import NamedTuple, Protocol


class StateKey(NamedTuple):
    caller: str
    """The caller's name, or "" if callers have no names."""
    user_id: str
    """The `user_id` of the request, or "" if it had none."""
    name: str
    """The key that the block chose."""


class StateStore(Protocol):
    """Keeps JSON texts by key. A method raises StateError with a message for the block's author."""

    async def get(self, key: StateKey) -> bytes | None:
        """Returns the value, or None if there is none."""

    async def set(self, key: StateKey, value: bytes) -> None:
        """Creates or replaces the value. If that fails, the earlier value stays."""

    async def delete(self, key: StateKey) -> None:
        """Removes the value, if there is one."""
