"""What a host does in the background."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable

from blockhost._errors import UserError
from blockhost.host.host import Host
from blockhost.process.block_files import fingerprint
from blockhost.server.preparation import Preparation

log = logging.getLogger("blockhost.server")

_RELOAD_POLL_SECONDS = 0.25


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
    config, zygote, seen = prepared.config, prepared.zygote, prepared.fingerprint
    while True:
        await asyncio.sleep(_RELOAD_POLL_SECONDS)
        try:
            current = await asyncio.to_thread(fingerprint, config.paths)
            if current == seen:
                continue
            seen = current
            catalog = await asyncio.wrap_future(
                zygote.discover(config.paths, config.import_timeout, host.registry.catalog)
            )
        except UserError as error:
            log.error("could not reload: %s; the last good blocks go on serving", error.message)
            continue
        host.use(catalog)
        log.info("reloaded; blocks: %d, failures: %d", len(catalog.blocks), len(catalog.failures))
