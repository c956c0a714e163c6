"""Says whose block state the running code uses, and keeps that state where there is no host."""

import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import msgspec

from blockhost.model.redaction import secrets_of
from blockhost.model.state import RUN_HAS_ENDED, Action, StateError
from blockhost.sdk.credentials import _BaseCredentials

Answer = Future[bytes | None]
"""The JSON text that a `get` found, or None. Any thread or event loop may wait for it."""


class Scope(msgspec.Struct):
    """One run's way to its state."""

    ask: Callable[[int, Action, str, bytes], Answer]
    """Takes `run` first, so that all the runs in a worker can share one function."""
    secrets: tuple[str, ...]
    """The secrets of the run's credentials, which must not be stored."""
    run: int = 0


current: ContextVar[Scope | None] = ContextVar("block_state", default=None)
_users: dict[str, dict[str, bytes]] = {}


def check_process(pid: int) -> None:
    """Raises StateError in a forked copy of the process `pid`, whose changes would be lost."""
    if os.getpid() != pid:
        raise StateError("a child process cannot use block state; return the value to the block")


def values_of(user_id: str | None) -> dict[str, bytes]:
    """Returns the state that this process keeps for a user."""
    return _users.setdefault(user_id or "", {})


def clear_state() -> None:
    """Forgets the block state of every run that this process has made."""
    _users.clear()


@contextmanager
def local_scope(values: dict[str, bytes], secrets: tuple[str, ...]) -> Iterator[Scope]:
    """Yields a scope that keeps its state in `values`, and that ends with the context."""
    pid, is_open = os.getpid(), True

    def ask(run: int, action: Action, key: str, value: bytes) -> Answer:
        check_process(pid)
        if not is_open:
            raise StateError(RUN_HAS_ENDED)
        if action == "set":
            values[key] = value
        elif action == "delete":
            values.pop(key, None)
        answer = Answer()
        answer.set_result(values.get(key) if action == "get" else None)
        return answer

    try:
        yield Scope(ask, secrets)
    finally:
        is_open = False


@contextmanager
def using(scope: Scope) -> Iterator[None]:
    token = current.set(scope)
    try:
        yield
    finally:
        current.reset(token)


def with_state(
    outputs: AsyncGenerator[Any, None], keywords: Mapping[str, Any]
) -> AsyncGenerator[Any, None]:
    """Gives state to a block that is called directly. Within a run, it shares that run's."""
    return outputs if current.get() else _with_local_state(outputs, keywords)


async def _with_local_state(
    outputs: AsyncGenerator[Any, None], keywords: Mapping[str, Any]
) -> AsyncGenerator[Any, None]:
    user_id = keywords.get("user_id") or getattr(keywords.get("execution_context"), "user_id", "")
    credentials = [given for given in keywords.values() if isinstance(given, _BaseCredentials)]
    secrets = tuple(text for given in credentials for text in secrets_of(given.model_dump()))
    with local_scope(values_of(user_id), secrets) as scope:
        try:
            while True:
                # A generator shares its caller's context, so the scope must not span a yield.
                with using(scope):
                    try:
                        item = await anext(outputs)
                    except StopAsyncIteration:
                        return
                yield item
        finally:
            with using(scope):
                await outputs.aclose()
