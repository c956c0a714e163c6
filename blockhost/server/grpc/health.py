"""The gRPC health service, kept in step with the host."""

from typing import Any

from grpc_health.v1 import health, health_pb2

from blockhost.server.grpc import service

_STATUS = health_pb2.HealthCheckResponse


class Health(health.aio.HealthServicer):
    watchers = 0
    """Open `Watch` calls: balancers that will act on a change."""

    async def publish(self, ready: bool) -> None:
        for name in ("", service.NAME):
            await self.set(name, _STATUS.SERVING if ready else _STATUS.NOT_SERVING)

    async def Watch(self, request: Any, context: Any) -> None:
        self.watchers += 1
        try:
            await super().Watch(request, context)
        finally:
            self.watchers -= 1
