"""Finds a call's handler, and turns away callers who have no token."""

from collections.abc import Mapping
from typing import Any

import grpc

from blockhost.host.tokens import Tokens
from blockhost.server.grpc.refusal import Context, Refusal
from blockhost.server.grpc.service import Service

_OPEN_TO_ALL = "/grpc.health.v1.Health/"


class Router(grpc.GenericRpcHandler):
    """One generic handler for all services.

    With registered methods grpc.aio waits on a future for each of them at every call, and an
    interceptor costs a coroutine. This also refuses a caller before its request is read.
    """

    def __init__(self, service: Service, tokens: Tokens | None) -> None:
        self._handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        self._tokens = tokens

        async def refuse(_: object, context: Context) -> None:
            message = 'the token is missing or wrong; send the metadata "authorization: Bearer ..."'
            await service.refuse(Refusal(grpc.StatusCode.UNAUTHENTICATED, message), context)

        self._refuse: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
            refuse
        )

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        method = details.method
        tokens = None if method.startswith(_OPEN_TO_ALL) else self._tokens
        if tokens and not tokens.admit(details.invocation_metadata):
            return self._refuse
        return self._handlers.get(method)

    # Generated `add_..._to_server` functions call these two, so a Router can stand for a server.

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        self._handlers |= {f"/{service}/{name}": handler for name, handler in handlers.items()}

    def add_generic_rpc_handlers(self, _: object) -> None:
        """They hold the same handlers again."""
