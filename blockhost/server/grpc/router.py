"""Finds a call's handler, and turns away callers who have no token."""

from collections.abc import Mapping
from typing import Any

import grpc

from blockhost.host.host import Host
from blockhost.host.tokens import Tokens
from blockhost.model.run import Refusal, RefusalReason
from blockhost.server.grpc.refusal import Context, refuse

_OPEN_TO_ALL = "/grpc.health.v1.Health/"
_NO_TOKEN = Refusal(
    RefusalReason.UNAUTHENTICATED,
    'the token is missing or wrong; send the metadata "authorization: Bearer ..."',
)


class Router(grpc.GenericRpcHandler):
    """One generic handler for all services.

    With registered methods, grpc.aio waits on a future for each of them at every call, and an
    interceptor costs a coroutine. This also refuses a caller before its request is read.
    """

    def __init__(self, host: Host, tokens: Tokens | None) -> None:
        self._handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        self._tokens = tokens

        async def turn_away(_: object, context: Context) -> None:
            await refuse(host, _NO_TOKEN, context)

        self._turn_away: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
            turn_away
        )

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        method = details.method
        tokens = None if method.startswith(_OPEN_TO_ALL) else self._tokens
        if tokens and not tokens.admit(_authorization(details)):
            return self._turn_away
        return self._handlers.get(method)

    # Generated `add_..._to_server` functions call these two, so a Router can stand for a server.

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        self._handlers |= {f"/{service}/{name}": handler for name, handler in handlers.items()}

    def add_generic_rpc_handlers(self, _: object) -> None:
        """Ignores the handlers, which are the same as those given to the method above."""


def _authorization(details: grpc.HandlerCallDetails) -> str:
    for key, value in details.invocation_metadata:
        if key == "authorization" and isinstance(value, str):
            return value
    return ""
