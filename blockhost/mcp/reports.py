"""Passes a run's logs and progress on to the MCP client while the run goes on."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext

from blockhost.client import Heartbeat, Log, Output
from blockhost.mcp.credentials import without_ids

# The `logging` module's level for each of MCP's. A block has only four of them.
LEVELS: dict[types.LoggingLevel, int] = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "notice": logging.INFO + 5,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
    "alert": logging.CRITICAL,
    "emergency": logging.CRITICAL,
}
_NAMES = {level: name for name, level in reversed(LEVELS.items())}

# A block logs faster than the SDK sends, and the result comes after the last line. So lines are
# dropped while this much waits.
_MAX_WAITING_BYTES = 1024 * 1024
_BYTES_OF_A_NOTIFICATION = 200
# The first steps of a run are all reported, and later ones only this often.
_FIRST_STEPS, _SECONDS_BETWEEN_STEPS = 100, 0.1
# The TypeScript client reports an error if it reads progress and the result in one piece.
_PAUSE_BEFORE_RESULT = 0.02


class Reports:
    """Queues the notifications of one call. `send` delivers them in order, until `close`."""

    def __init__(
        self, context: ServerRequestContext[Any], block: str, level: int, ids: Collection[str]
    ) -> None:
        self._context, self._block, self._level, self._ids = context, block, level, ids
        self._waiting: deque[tuple[Callable[[], Awaitable[None]], int]] = deque()
        self._waiting_bytes = self._steps = self._outputs = self._dropped = 0
        self._wants_progress = "progress_token" in (context.meta or {})
        self._last_step = 0.0
        self._changed = asyncio.Event()
        self._closed = False

    def on_log(self, log: Log) -> None:
        if log.level >= self._level:
            if self._waiting_bytes < _MAX_WAITING_BYTES:
                self._queue_log(log.level, without_ids(log.message, self._ids))
            else:
                self._dropped += 1
        # A run that logs is not silent, so it has no heartbeats.
        self._step()

    def on_output(self, _: Output) -> None:
        self._outputs += 1
        self._step()

    def on_heartbeat(self, _: Heartbeat) -> None:
        self._step()

    def close(self) -> None:
        if self._dropped:
            text = f"{self._dropped} log lines were dropped, because they came too fast"
            self._queue_log(max(self._level, logging.WARNING), text)
        self._closed = True
        self._changed.set()

    async def send(self) -> None:
        while self._waiting or not self._closed:
            await self._changed.wait()
            self._changed.clear()
            while self._waiting:
                send, size = self._waiting.popleft()
                self._waiting_bytes -= size
                await send()
        if self._wants_progress and self._steps:
            await asyncio.sleep(_PAUSE_BEFORE_RESULT)

    def _step(self) -> None:
        self._steps += 1
        now = time.monotonic()
        is_due = self._steps <= _FIRST_STEPS or now - self._last_step >= _SECONDS_BETWEEN_STEPS
        if is_due and self._wants_progress and self._waiting_bytes < 2 * _MAX_WAITING_BYTES:
            self._last_step = now
            message = f"Outputs so far: {self._outputs}"
            self._queue(partial(self._context.session.report_progress, self._steps, None, message))

    def _queue_log(self, level: int, text: str) -> None:
        send, request = self._context.session.send_log_message, self._context.request_id
        self._queue(partial(send, _NAMES[level], text, self._block, request), len(text))

    def _queue(self, send: Callable[[], Awaitable[None]], size: int = 0) -> None:
        size += _BYTES_OF_A_NOTIFICATION
        self._waiting.append((send, size))
        self._waiting_bytes += size
        self._changed.set()
