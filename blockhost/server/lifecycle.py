"""A host from start to exit: binds, announces itself, and serves until it has drained."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import grpc
from grpc_health.v1 import health_pb2_grpc

from blockhost._errors import ConfigError
from blockhost.host.host import Host
from blockhost.host.tokens import Tokens
from blockhost.host.tracing_setup import start_tracing
from blockhost.model.catalog import Catalog
from blockhost.process import allocator
from blockhost.process.scratch import sweep
from blockhost.server import upkeep
from blockhost.server.drain import Drain
from blockhost.server.grpc import health, listeners, reflection, service
from blockhost.server.grpc.health import Health
from blockhost.server.grpc.router import Router
from blockhost.server.startup import Startup

if TYPE_CHECKING:
    from blockhost.server.grpc.tls import Certificates

log = logging.getLogger("blockhost.server")

_FILE_POLL_SECONDS = 1.0
# gRPC's own limit lies this far above ours, so that a near miss is refused by the flag's name.
_REQUEST_SLACK = 4 * 2**20


class Lifecycle:
    def __init__(self, startup: Startup) -> None:
        self._startup = startup
        self._config = startup.config
        self._cleanup = contextlib.AsyncExitStack()
        self._health = Health()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self) -> None:
        async with self._cleanup:
            tracing = start_tracing()
            if tracing:
                self._cleanup.callback(_within, 5, tracing.close)
            startup = self._startup
            catalog = startup.catalog.result()
            host = self._host = Host(
                self._config, startup.forker, startup.vault, startup.log, tracing
            )
            self._cleanup.callback(host.pool.close)
            host.use(catalog)
            self._check(catalog)
            ready_line = await self._listen()
            self._start_upkeep()
            drain = Drain(host, self._health)
            # What start-up built lives for good, so no collection needs to look at it again.
            gc.freeze()
            print(json.dumps(ready_line), flush=True)
            log.info(
                "serving on %s; blocks: %d", ", ".join(ready_line["listen"]), len(catalog.blocks)
            )
            await drain.when_ordered(self._server)

    def _check(self, catalog: Catalog) -> None:
        if self._config.strict and catalog.failures:
            first = catalog.failures[0]
            raise ConfigError(
                f"{len(catalog.failures)} failed to load, and --strict is set; "
                f"{first.path}:{first.line}: {first.message}",
                "mend them, or start without --strict to serve the rest",
            )
        for name in self._config.exclusive:
            if name not in self._host.registry:
                raise ConfigError(f'--exclusive names no block: "{name}"', "see `blockhost list`")

    async def _listen(self) -> dict[str, Any]:
        config, host = self._config, self._host
        server = self._server = grpc.aio.server(handlers=[self._router()], options=self._options())
        tls = self._tls()
        bound = [
            listeners.bind(
                server,
                address,
                tls.credentials() if tls else None,
                config.socket_mode,
                self._cleanup,
            )
            for address in config.listen
        ]
        await host.pool.wait_until_ready()
        ready_line = {
            "ready": True,
            "listen": [str(address) for address in bound],
            "blocks": len(host.registry.catalog.blocks),
            "pid": os.getpid(),
        }
        if config.admin_listen:
            from blockhost.server.http.admin import Admin

            ready_line["admin"] = str(await Admin(host).start(config.admin_listen, self._cleanup))
        host.on_health = lambda: self._spawn(self._health.publish(host.ready))
        await self._health.publish(host.ready)
        await server.start()
        return ready_line

    def _options(self) -> list[tuple[str, Any]]:
        age = self._config.max_connection_age
        # With no grace set, calls on an aged connection finish however long they take.
        ageing = [("grpc.max_connection_age_ms", min(int(age * 1000), 2**31 - 1))] if age else []
        return [
            *ageing,
            ("grpc.max_receive_message_length", self._config.max_request_size + _REQUEST_SLACK),
            ("grpc.so_reuseport", 0),
            # By default gRPC cancels part of a burst of over 1,000 calls.
            ("grpc.server.max_pending_requests", 100_000),
            ("grpc.server.max_pending_requests_hard_limit", 100_000),
            # By default it also drops clients that ping through a silent run.
            ("grpc.http2.max_ping_strikes", 0),
            ("grpc.http2.min_ping_interval_without_data_ms", 100),
            ("grpc.keepalive_permit_without_calls", 1),
            # Finds a caller that vanished without closing, so that its runs are cancelled.
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.enable_channelz", 0),
        ]

    def _router(self) -> Router:
        tokens = Tokens(self._config.token_file) if self._config.token_file else None
        if tokens:
            self._spawn(upkeep.repeat(_FILE_POLL_SECONDS, tokens.reload))
        blocks = service.Service(self._host)
        router: Any = Router(blocks, tokens)
        router.add_registered_method_handlers(service.NAME, blocks.handlers())
        health_pb2_grpc.add_HealthServicer_to_server(self._health, router)
        reflection.add_reflection(router, [service.NAME, health.NAME])
        return router  # type: ignore[no-any-return]

    def _tls(self) -> "Certificates | None":
        config = self._config
        if not (config.tls_cert and config.tls_key):
            return None
        from blockhost.server.grpc.tls import Certificates

        certificates = Certificates(config.tls_cert, config.tls_key, config.tls_client_ca)
        self._spawn(upkeep.repeat(_FILE_POLL_SECONDS, certificates.reload))
        return certificates

    def _start_upkeep(self) -> None:
        config, startup = self._config, self._startup
        interval = max(0.5, min(config.file_ttl / 4, 60))
        self._spawn(
            upkeep.repeat(
                interval, lambda: sweep(config.scratch_dir, config.file_ttl), at_once=True
            )
        )
        if startup.vault:
            self._cleanup.push_async_callback(startup.vault.close)
            self._spawn(startup.vault.watch())
        if config.reload:
            self._spawn(upkeep.follow_edits(self._host, startup.forker, startup.fingerprint))
        self._spawn(upkeep.repeat(allocator.TRIM_SECONDS, allocator.return_freed_memory))
        if os.getpid() == 1:
            self._spawn(upkeep.repeat(1.0, upkeep.reap_orphans))
        self._cleanup.callback(self._cancel_tasks)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()


def _within(seconds: float, work: Callable[[], None]) -> None:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
