"""What the blocking and the asyncio client have in common, apart from their calls."""

import abc
from collections.abc import Mapping
from typing import Any

import grpc

from blockhost.client import _connection as connection
from blockhost.client._attempts import StreamAttempts
from blockhost.client._connection import TLS
from blockhost.client._session import SessionRun, Sessions
from blockhost.v1 import blockhost_pb2 as pb
from blockhost.v1.blockhost_pb2_grpc import BlockServiceStub


class BaseClient(abc.ABC):
    def __init__(
        self,
        address: str = connection.DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: TLS | None = None,
        retries: int = connection.DEFAULT_RETRIES,
        multiplex: bool = False,
        balance: bool = False,
        proxy: str = "environment",
        keepalive: float = connection.DEFAULT_KEEPALIVE_SECONDS,
        resume_for: float = connection.DEFAULT_RESUME_SECONDS,
        channel_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._metadata = connection.metadata_for(token)
        self._retries = retries
        self._resume_for = resume_for
        self._closed = False
        options = connection.options_for(address, tls, balance, proxy, keepalive)
        credentials = connection.channel_credentials(tls) if tls else None
        self._channel = self._connect(address, credentials, {**options, **(channel_options or {})})
        self._stub = BlockServiceStub(self._channel)
        self._sessions = self._new_sessions(balance) if multiplex else None

    @abc.abstractmethod
    def _connect(
        self, address: str, credentials: grpc.ChannelCredentials | None, options: dict[str, Any]
    ) -> Any: ...

    @abc.abstractmethod
    def _new_sessions(self, balance: bool) -> Sessions[Any]: ...

    def _attempt(self, attempts: StreamAttempts[Any]) -> SessionRun[Any] | Any:
        """Begins the next attempt, and returns its run on a session or else its gRPC call."""
        method, request = attempts.method, attempts.request
        traceparent = attempts.reader.options.get("traceparent")
        sessions = self._sessions if method == "Run" and not self._closed else None
        if sessions and (run := sessions.start(request, traceparent, attempts.end)):
            return run
        metadata = self._metadata + ((("traceparent", traceparent),) if traceparent else ())
        rpc = self._get_run_as_stream() if method == "GetRun" else getattr(self._stub, method)
        return rpc(request, timeout=attempts.time_left(), metadata=metadata)

    def _get_run_as_stream(self) -> Any:
        """One response is a stream on the wire, so it can be read and cancelled like a run."""
        return self._channel.unary_stream(
            "/blockhost.v1.BlockService/GetRun",
            pb.GetRunRequest.SerializeToString,
            pb.GetRunResponse.FromString,
        )
