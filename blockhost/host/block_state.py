"""Carries out a run's requests for block state."""

from blockhost.ipc.messages import StateRequest
from blockhost.model.run import RunSpec
from blockhost.storage.state import StateKey, StateStore


async def answer(store: StateStore, spec: RunSpec, request: StateRequest) -> bytes | None:
    """Returns the value for a `get`, and otherwise None. Raises StateError."""
    # The spec has the user_id as the caller sent it. Under a generated one, no later run could
    # read or delete a value.
    key = StateKey(spec.caller.name, spec.context.user_id, request.key)
    match request.action:
        case "get":
            return await store.get(key)
        case "set":
            await store.set(key, request.value)
        case "delete":
            await store.delete(key)
    return None
