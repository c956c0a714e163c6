"""The front from start to exit: it binds, announces itself, and serves until it has drained."""

import asyncio
import contextlib
import functools
import gc
import json
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from blockhost._errors import ConfigError
from blockhost.host.catalog_limits import unknown_table
from blockhost.host.host import Host
from blockhost.host.telemetry import Telemetry
from blockhost.host.tracing_setup import start_tracing
from blockhost.process import allocator
from blockhost.process.scratch import sweep, sweep_interval
from blockhost.server import upkeep
from blockhost.server.addresses import Address
from blockhost.server.drain import Drain
from blockhost.server.grpc.transport import GrpcTransport
from blockhost.server.preparation import Preparation
from blockhost.server.transport import Transport

if TYPE_CHECKING:
    from blockhost.server.grpc.tls import Certificates

log = logging.getLogger("blockhost.server")

_FILE_POLL_SECONDS = 1.0


class Lifecycle:
    def __init__(self, prepared: Preparation) -> None:
        self._prepared = prepared
        self._config = prepared.config
        self._cleanup = contextlib.AsyncExitStack()
        self._transports: list[Transport] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self) -> None:
        async with self._cleanup:
            # These are made while the zygote is still finding the blocks.
            host = self._host = self._make_host()
            over_grpc = GrpcTransport(host, self._config)
            host.generations.use(self._prepared.wait_for_catalog(), self._prepared.loader.zygotes)
            self._cleanup.push_async_callback(host.keyed_calls.close_store)
            await host.keyed_calls.open_store()
            self._check_strict()
            self._check_named_blocks()
            ready_line = await self._listen(over_grpc)
            self._start_upkeep()
            drain = Drain(host, self._transports, self._config)
            # What start-up built lives for good, so no collection needs to look at it again.
            gc.freeze()
            allocator.return_freed_memory()
            print(json.dumps(ready_line), flush=True)
            addresses = ", ".join(ready_line["listen"])
            log.info("serving on %s; blocks: %d", addresses, ready_line["blocks"])
            if "ui" in ready_line:
                log.info("open %s in a browser", ready_line["ui"])
            await drain.when_ordered()

    def _make_host(self) -> Host:
        prepared, tracing = self._prepared, start_tracing()
        if tracing:
            self._cleanup.callback(_within, 5, tracing.close)
        telemetry = Telemetry(prepared.log, tracing)
        host = Host(self._config.host_settings(), prepared.secrets, telemetry)
        self._cleanup.callback(host.close)
        self._cleanup.push_async_callback(host.supervisor.close_resources)
        return host

    def _check_strict(self) -> None:
        failures = self._host.registry.catalog.failures
        if self._config.strict and failures:
            first = failures[0]
            raise ConfigError(
                f"{len(failures)} failed to load, and --strict is set; "
                f"{first.path}:{first.line}: {first.message}",
                "mend them, or start without --strict to serve the rest",
            )

    def _check_named_blocks(self) -> None:
        catalog = self._host.registry.catalog
        if error := unknown_table(catalog, self._config.file.limits):
            if not catalog.failures:
                raise error
            log.warning("%s; its block may be among those that failed to load", error.message)
        for name in self._config.exclusive:
            if name not in self._host.registry:
                message = f'--exclusive names no block: "{name}"'
                # An environment that failed must not stop the host through this flag either.
                if not (catalog.parts and catalog.failures):
                    raise ConfigError(message, "see `blockhost list`")
                log.warning("%s; it may be among those that failed to load", message)

    async def _listen(self, over_grpc: GrpcTransport) -> dict[str, Any]:
        """Binds and starts every transport, and returns the ready line."""
        config, host = self._config, self._host
        certificates = self._certificates()
        bound = over_grpc.bind(certificates, self._cleanup)
        self._transports.append(over_grpc)
        about_http = self._bind_http(certificates, bound)
        await self._wait_for_workers()
        if config.eager:
            await host.generations.load_eager_resources()
            self._check_strict()
        ready_line = {
            "ready": True,
            "listen": [str(address) for address in bound],
            "blocks": len(host.registry.catalog.blocks),
            "pid": os.getpid(),
            **about_http,
        }
        if config.admin_listen:
            from blockhost.server.http.admin import Admin

            ready_line["admin"] = str(await Admin(host).start(config.admin_listen, self._cleanup))
        host.on_health = lambda: self._spawn(upkeep.keep_running("announce", self._announce))
        await self._announce()
        for transport in self._transports:
            await transport.start()
        return ready_line

    def _bind_http(
        self, certificates: "Certificates | None", grpc_addresses: list[Address]
    ) -> dict[str, str]:
        """Binds the port of `--http-listen`, and returns what the ready line says about it."""
        settings = self._config.http
        if settings is None:
            return {}
        from blockhost.server.http.transport import HttpTransport, page_address

        transport = HttpTransport(self._host, self._config, settings, grpc_addresses)
        address = transport.bind(certificates, self._cleanup)
        self._transports.append(transport)
        page = {"ui": page_address(address, bool(certificates))} if settings.ui else {}
        return {"http": str(address), **page}

    async def _wait_for_workers(self) -> None:
        supervisor = self._host.supervisor
        await supervisor.wait_until_ready()
        for cause in supervisor.outages.values():
            if not self._config.file.environments:
                raise ConfigError(cause, "check --worker-memory and --preload")
            self._check_strict()  # The outage is a load failure, which --strict refuses.

    async def _announce(self) -> None:
        for transport in self._transports:
            await transport.announce(self._host.ready)

    def _certificates(self) -> "Certificates | None":
        config = self._config
        if not (config.tls_cert and config.tls_key):
            return None
        from blockhost.server.grpc.tls import Certificates

        certificates = Certificates(config.tls_cert, config.tls_key, config.tls_client_ca)
        self._spawn(upkeep.repeat(_FILE_POLL_SECONDS, certificates.reload))
        return certificates

    def _start_upkeep(self) -> None:
        config, prepared = self._config, self._prepared
        interval = sweep_interval(config.files.ttl)
        self._spawn(
            upkeep.repeat(
                interval, lambda: sweep(config.files.scratch_dir, config.files.ttl), at_once=True
            )
        )
        if prepared.secrets:
            self._cleanup.push_async_callback(prepared.secrets.close)
            self._spawn(upkeep.keep_running("watch the vault", prepared.secrets.watch))
        if self._host.identities.required:
            self._spawn(upkeep.repeat(_FILE_POLL_SECONDS, self._host.identities.reload))
        if config.reload:
            follow_edits = functools.partial(upkeep.follow_edits, self._host, prepared)
            self._spawn(upkeep.keep_running("reload", follow_edits))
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
    """Calls `work` in a thread, and stops waiting for it after this many seconds."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
