"""Block state: small JSON values that outlast a run, kept separately for each `user_id`."""

import asyncio
from typing import Any

from blockhost.model.redaction import redactor_for
from blockhost.model.state import MAX_KEY_BYTES, Action, StateError
from blockhost.sdk import state_scope, state_values

__all__ = ["StateError", "delete", "delete_sync", "get", "get_sync", "set", "set_sync"]


async def get(key: str, default: Any = None) -> Any:
    """Returns the value under the key, or `default` if there is none."""
    text = await asyncio.wrap_future(_ask("get", key))
    return default if text is None else state_values.decode(text)


async def set(key: str, value: Any) -> None:
    """Stores a JSON value of up to 1 MiB. The secrets of the run's credentials are redacted."""
    await asyncio.wrap_future(_ask("set", key, value))


async def delete(key: str) -> None:
    """Removes the value under the key, if there is one."""
    await asyncio.wrap_future(_ask("delete", key))


def get_sync(key: str, default: Any = None) -> Any:
    """Does what `get` does, in a synchronous `run`."""
    text = _wait_for("get", key)
    return default if text is None else state_values.decode(text)


def set_sync(key: str, value: Any) -> None:
    """Does what `set` does, in a synchronous `run`."""
    _wait_for("set", key, value)


def delete_sync(key: str) -> None:
    """Does what `delete` does, in a synchronous `run`."""
    _wait_for("delete", key)


def _wait_for(action: Action, key: str, value: Any = None) -> bytes | None:
    # The reply arrives through the worker's event loop, so waiting in that loop would never end.
    if asyncio._get_running_loop():
        raise StateError(f"async code cannot use {action}_sync; write `await state.{action}(...)`")
    return _ask(action, key, value).result()


def _ask(action: Action, key: str, value: Any = None) -> state_scope.Answer:
    scope = state_scope.current.get()
    if scope is None:
        raise StateError(
            "block state can be used only within a run: in `run`, in its tasks, and in threads "
            "that asyncio.to_thread starts"
        )
    _check_key(key)
    text = state_values.encode(value) if action == "set" else b""
    if scope.secrets:
        redactor = redactor_for(scope.secrets)
        # A redacted key would be the same for every credential, and so would mix their values.
        if redactor.text(key) != key:
            raise StateError("a key of block state cannot hold a secret; use the credential's id")
        text = redactor.json(text)
    return scope.ask(scope.run, action, str.__str__(key), text)


def _check_key(key: object) -> None:
    if not isinstance(key, str):
        raise StateError(f"a key of block state must be a str, and not {type(key).__name__}")
    try:
        size = len(key.encode())
    except UnicodeError:
        raise StateError("a key of block state cannot hold a lone surrogate") from None
    if size > MAX_KEY_BYTES:
        raise StateError(f"a key of block state has {size:,} bytes; the limit is {MAX_KEY_BYTES:,}")
