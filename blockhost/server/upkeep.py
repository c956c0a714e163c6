"""What a host does in the background."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable

from blockhost._errors import UserError
from blockhost.host.host import Host
from blockhost.server.preparation import Preparation
from blockhost.supervisor.zygote_link import DiscoveryInterrupted

log = logging.getLogger("blockhost.server")

_RELOAD_POLL_SECONDS = 0.25
_RELOAD_ATTEMPTS = 3
_RESTART_SECONDS = 1.0


async def keep_running(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Awaits `work()`, and after a pause does so again whenever it has failed."""
    while True:
        try:
            return await work()
        except Exception:
            log.exception('the background task "%s" failed, and will be restarted', name)
        await asyncio.sleep(_RESTART_SECONDS)


async def repeat(seconds: float, chore: Callable[[], object], *, at_once: bool = False) -> None:
    """Runs the chore again and again, in a thread, since a slow disk must not hold up calls."""
    if not at_once:
        await asyncio.sleep(seconds)
    while True:
        try:
            await asyncio.to_thread(chore)
        except Exception:
            log.exception("a background task failed")
        await asyncio.sleep(seconds)


def reap_orphans() -> None:
    """Collects dead orphans. Process 1 inherits all of its container's, as from an exec probe."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


async def follow_edits(host: Host, prepared: Preparation) -> None:
    """Gives the host a new catalogue whenever a block's file changes, for `serve --reload`."""
    loader, attempts = prepared.loader, 0
    while True:
        await asyncio.sleep(_RELOAD_POLL_SECONDS)
        current = prepared.fingerprint
        try:
            current = await asyncio.to_thread(loader.fingerprint)
            if current == prepared.fingerprint:
                continue
            attempts += 1
            catalog = await asyncio.wrap_future(loader.discover(host.registry.catalog))
        except UserError as error:
            if isinstance(error, DiscoveryInterrupted) and attempts < _RELOAD_ATTEMPTS:
                continue
            log.error("could not reload: %s; the last good blocks go on serving", error.message)
        else:
            host.generations.use(catalog, loader.zygotes)
            if prepared.config.eager:
                await host.generations.load_eager_resources()
                catalog = host.registry.catalog
            blocks, failures = len(catalog.blocks), len(catalog.failures)
            log.info("reloaded; blocks: %d, failures: %d", blocks, failures)
        prepared.fingerprint, attempts = current, 0
