"""The entry point of the front."""

import contextlib
import gc
import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence

from blockhost.environments.loader import open_loader
from blockhost.environments.settings import LoadSettings
from blockhost.process import allocator
from blockhost.server.config import Config
from blockhost.server.preparation import OpenSecrets, Preparation


def serve(
    config: Config,
    environment: Mapping[str, str],
    preload: Sequence[str],
    open_secrets: OpenSecrets,
    log_format: str,
) -> None:
    """Serves until it is told to stop."""
    _raise_descriptor_limit()
    allocator.keep_freed_memory(one_arena=True)
    # Before it is ready there is nothing to drain. Process 1 would otherwise ignore these.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    settings = LoadSettings(
        config.paths,
        config.file.environments,
        config.env_dir,
        environment,
        config.import_timeout,
        " ".join(preload).split(),
    )
    # A zygote is a new program with only these variables, so it never holds the vault's key.
    with contextlib.closing(open_loader(settings, _announce)) as loader:
        # Importing makes many lasting objects and little garbage, so collections only cost time.
        gc.disable()
        prepared = Preparation(config, loader, open_secrets, log_format)

        import uvloop

        from blockhost.server.lifecycle import Lifecycle

        gc.freeze()
        gc.enable()
        try:
            uvloop.run(Lifecycle(prepared).run())
        finally:
            prepared.log.flush()
            sys.stdout.flush()


def _announce(text: str) -> None:
    import logging  # The zygote is started before anything is imported that can wait.

    logging.getLogger("blockhost.server").info(text)


def _raise_descriptor_limit() -> None:
    """Raises the soft limit, which is usually 1,024: a thousand runs may each hold a socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
