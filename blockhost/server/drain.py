"""Stopping in good order: every call that was taken gets its final frame."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable
from time import monotonic

import grpc

from blockhost.host.host import Host
from blockhost.server.grpc.health import Health

log = logging.getLogger("blockhost.server")

# For final frames to reach callers who are still reading; a large batch has many.
_LAST_FRAMES_SECONDS, _FAREWELL_SECONDS = 5.0, 1.0
# For a balancer on a busy machine to act on NOT_SERVING. Its silence until then proves nothing.
_BALANCER_SECONDS = 2.0


class Drain:
    """Listens for the order to stop from the moment that it is made."""

    def __init__(self, host: Host, health: Health) -> None:
        self._host = host
        self._health = health
        self._ordered = asyncio.Event()
        self._hurry = False
        for number in (signal.SIGTERM, signal.SIGINT):
            host.loop.add_signal_handler(number, self._on_signal)
        if host.config.exit_with_stdin:
            threading.Thread(target=self._read_stdin, name="stdin", daemon=True).start()

    def _on_signal(self) -> None:
        self._hurry = self._host.draining
        self._ordered.set()

    def _read_stdin(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        with contextlib.suppress(RuntimeError):  # The loop may have closed already.
            self._host.loop.call_soon_threadsafe(self._ordered.set)

    async def when_ordered(self, server: grpc.aio.Server) -> None:
        await self._ordered.wait()
        self._host.draining = True
        await self._health.publish(False)
        balancers_gone = monotonic() + _BALANCER_SECONDS
        await self._end_runs()
        # A call that arrives as gRPC closes gets no trailer, and so cannot be retried safely.
        await _wait(lambda: self._hurry or not self._health.watchers, balancers_gone - monotonic())
        await self._wait_for_quiet()
        await server.stop(_FAREWELL_SECONDS)
        log.info("stopped")

    async def _end_runs(self) -> None:
        host, config = self._host, self._host.config
        log.info("draining: %d runs have %g s to finish", len(host.runs), config.drain_seconds)

        def is_idle() -> bool:
            return not host.runs and not host.slots_taken

        await _wait(lambda: is_idle() or self._hurry, config.drain_seconds)
        host.stop_runs()
        await _wait(lambda: not host.runs, config.kill_grace + 0.5)
        for run in list(host.runs):
            run.end(host.stop_reason, block_started=True)
        await _wait(is_idle, _FAREWELL_SECONDS if self._hurry else _LAST_FRAMES_SECONDS)

    async def _wait_for_quiet(self) -> None:
        seen = 0
        for _ in range(10):
            if seen == self._host.calls_seen or self._hurry:
                return
            seen = self._host.calls_seen
            await asyncio.sleep(0.1)


async def _wait(done: Callable[[], bool], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not done():
                await asyncio.sleep(0.01)
