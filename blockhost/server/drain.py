"""Stops the host in good order, so that every accepted run gets its final frame."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable, Sequence
from time import monotonic

from blockhost.host.host import Host
from blockhost.server.config import Config
from blockhost.server.transport import Transport

log = logging.getLogger("blockhost.server")

# Final frames get this long to reach callers who are still reading. A large batch has many.
_LAST_FRAMES_SECONDS, _FAREWELL_SECONDS = 5.0, 1.0
# A balancer on a busy machine gets this long to act on NOT_SERVING, even if it sends no calls.
_BALANCER_SECONDS = 2.0


class Drain:
    """Listens for the order to stop from the moment that it is made."""

    def __init__(self, host: Host, transports: Sequence[Transport], config: Config) -> None:
        self._host = host
        self._transports = transports
        self._config = config
        self._loop = asyncio.get_running_loop()
        self._ordered = asyncio.Event()
        self._hurry = False
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._on_signal)
        if config.exit_with_stdin:
            threading.Thread(target=self._read_stdin, name="stdin", daemon=True).start()

    def _on_signal(self) -> None:
        self._hurry = self._host.gate.draining
        self._ordered.set()

    def _read_stdin(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        with contextlib.suppress(RuntimeError):  # The loop may have closed already.
            self._loop.call_soon_threadsafe(self._ordered.set)

    async def when_ordered(self) -> None:
        await self._ordered.wait()
        self._host.gate.draining = True
        for transport in self._transports:
            await transport.announce(False)
        balancers_gone = monotonic() + _BALANCER_SECONDS
        await self._end_runs()
        # A call that arrives as gRPC closes gets no trailer, and so cannot be retried safely.
        await _wait(lambda: self._hurry or not self._is_watched(), balancers_gone - monotonic())
        await self._wait_for_quiet()
        if self._host.keyed_calls.opened:
            self._host.keyed_calls.opened.interrupt_followers()
        await asyncio.gather(*(each.stop(_FAREWELL_SECONDS) for each in self._transports))
        await self._host.supervisor.close_resources()
        log.info("stopped")

    def _is_watched(self) -> bool:
        return any(transport.has_watchers for transport in self._transports)

    async def _end_runs(self) -> None:
        host, config = self._host, self._config
        log.info("draining: %d runs have %g s to finish", host.runs_in_flight, config.drain_seconds)

        def is_idle() -> bool:
            if host.keyed_calls.opened and host.keyed_calls.opened.is_busy:
                return False
            return not (host.runs_in_flight or host.slots.taken or host.files.transfers)

        await _wait(lambda: is_idle() or self._hurry, config.drain_seconds)
        host.stop_runs()
        await _wait(lambda: not host.runs_in_flight, config.kill_grace + 0.5)
        host.give_up_runs()
        await _wait(is_idle, _FAREWELL_SECONDS if self._hurry else _LAST_FRAMES_SECONDS)

    async def _wait_for_quiet(self) -> None:
        """Waits up to a second for a tenth of a second in which no call arrives."""
        seen = 0
        for _ in range(10):
            if seen == self._host.gate.calls_seen or self._hurry:
                return
            seen = self._host.gate.calls_seen
            await asyncio.sleep(0.1)


async def _wait(done: Callable[[], bool], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not done():
                await asyncio.sleep(0.01)
