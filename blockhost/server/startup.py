"""What has to happen before gRPC is imported, in the order that keeps start-up short.

The zygote starts first: it then never holds the vault's key, and it warms up and finds the
blocks on one CPU while the front imports gRPC on another.
"""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Callable, Mapping, Sequence

from blockhost.process import allocator
from blockhost.secrets.store import SecretStore
from blockhost.server.config import Config
from blockhost.supervisor.forker import Forker


class Startup:
    def __init__(
        self,
        config: Config,
        forker: Forker,
        open_vault: Callable[[], SecretStore | None],
        log_format: str,
    ) -> None:
        self.config = config
        self.forker = forker
        self.fingerprint: object = None
        if config.reload:
            from blockhost.process.block_files import fingerprint

            self.fingerprint = fingerprint(config.paths)
        self.catalog = forker.discover(config.paths, config.import_timeout)

        from blockhost.host.logs import Log

        self.log = Log(config.log_level, log_format)
        self.log.install()
        self.vault = open_vault()


def serve(
    config: Config,
    environment: Mapping[str, str],
    preload: Sequence[str],
    open_vault: Callable[[], SecretStore | None],
    log_format: str,
) -> None:
    """Serves until it is told to stop."""
    _raise_descriptor_limit()
    allocator.keep_freed_memory(one_arena=True)
    # Before it is ready there is nothing to drain. Process 1 would otherwise ignore these.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    with contextlib.closing(Forker(environment, preload)) as forker:
        startup = Startup(config, forker, open_vault, log_format)

        import uvloop

        from blockhost.server.lifecycle import Lifecycle

        try:
            uvloop.run(Lifecycle(startup).run())
        finally:
            startup.log.flush()
            sys.stdout.flush()


def _raise_descriptor_limit() -> None:
    """A thousand runs may each hold a socket, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
