"""The gRPC server: its options, its services and its listeners."""

import contextlib
from typing import TYPE_CHECKING, Any

import grpc
from grpc_health.v1 import health_pb2_grpc

from blockhost.host.host import Host
from blockhost.server.addresses import Address
from blockhost.server.config import Config
from blockhost.server.grpc import health, listeners, reflection, service
from blockhost.server.grpc.router import Router

if TYPE_CHECKING:
    from blockhost.server.grpc.tls import Certificates

# gRPC's own limit lies this far above ours, so that a near miss is refused by the flag's name.
_REQUEST_SLACK = 4 * 2**20


class GrpcTransport:
    """Implements `server.transport.Transport`."""

    def __init__(self, host: Host, config: Config) -> None:
        self._config = config
        self._health = health.Health()
        router: Any = Router(host)
        blocks = service.Service(host, config.max_request_size, config.max_connection_age)
        self._host, self._sessions = host, blocks.sessions
        router.add_registered_method_handlers(service.NAME, blocks.handlers())
        health_pb2_grpc.add_HealthServicer_to_server(self._health, router)
        reflection.add_reflection(router, [service.NAME, health.NAME])
        self._server = grpc.aio.server(handlers=[router], options=_options(config))

    def bind(self, tls: "Certificates | None", cleanup: contextlib.AsyncExitStack) -> list[Address]:
        """Takes the addresses of `--listen`, and returns them with their real ports."""
        mode = self._config.socket_mode
        return [
            listeners.bind(self._server, address, tls.credentials() if tls else None, mode, cleanup)
            for address in self._config.listen
        ]

    async def start(self) -> None:
        await self._server.start()

    @property
    def has_watchers(self) -> bool:
        return self._health.watchers > 0

    async def announce(self, ready: bool) -> None:
        if self._host.gate.draining:
            for session in self._sessions:
                session.finish()
        await self._health.publish(ready)

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)


def _options(config: Config) -> list[tuple[str, Any]]:
    age = config.max_connection_age
    # With no grace set, calls on an aged connection finish however long they take.
    ageing = [("grpc.max_connection_age_ms", min(int(age * 1000), 2**31 - 1))] if age else []
    return [
        *ageing,
        ("grpc.max_receive_message_length", config.max_request_size + _REQUEST_SLACK),
        # With probing, gRPC buffers 4 MiB or more of each call that has not been read. Without it,
        # it buffers 64 KiB, and opens the window by 1 MiB at a time once the call is read.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.max_frame_size", 2**20),
        ("grpc.so_reuseport", 0),
        # By default gRPC cancels part of a burst of over 1,000 calls.
        ("grpc.server.max_pending_requests", 100_000),
        ("grpc.server.max_pending_requests_hard_limit", 100_000),
        # By default it also drops clients that ping through a silent run.
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.keepalive_permit_without_calls", 1),
        # This finds a caller that vanished without closing, so that its runs are cancelled.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.enable_channelz", 0),
    ]
