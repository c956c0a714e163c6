"""The gRPC health service, kept in step with the host.

The servicer in grpcio-health-checking is not used. Before version 1.86, one watcher that leaves
silences all the others, and they would miss a drain.
"""

import asyncio
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from blockhost.server.grpc import service

NAME = "grpc.health.v1.Health"

_Response = health_pb2.HealthCheckResponse
# The empty name stands for the server as a whole.
_KNOWN_SERVICES = ("", service.NAME)


class Health(health_pb2_grpc.HealthServicer):
    def __init__(self) -> None:
        self._ready = False
        self._wakeups: set[asyncio.Event] = set()

    @property
    def watchers(self) -> int:
        """The number of open `Watch` calls. Each is a balancer that will act on a change."""
        return len(self._wakeups)

    async def publish(self, ready: bool) -> None:
        """Sets the status, and tells the watchers."""
        self._ready = ready
        for wakeup in self._wakeups:
            wakeup.set()

    async def Check(self, request: Any, context: Any) -> Any:
        if request.service not in _KNOWN_SERVICES:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return self._status(request.service)

    async def Watch(self, request: Any, context: Any) -> None:
        wakeup, sent = asyncio.Event(), None
        self._wakeups.add(wakeup)
        try:
            while True:
                wakeup.clear()
                if (status := self._status(request.service)) != sent:
                    await context.write(sent := status)
                await wakeup.wait()
        finally:
            self._wakeups.remove(wakeup)

    def _status(self, name: str) -> _Response:
        if name not in _KNOWN_SERVICES:
            return _Response(status=_Response.SERVICE_UNKNOWN)
        return _Response(status=_Response.SERVING if self._ready else _Response.NOT_SERVING)
