"""Finds a call's handler, and turns away callers who have no identity."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from typing import Any

import grpc

from blockhost.host.host import Host
from blockhost.host.identities import Proof
from blockhost.model.callers import ANYONE, Caller
from blockhost.model.run import Refusal
from blockhost.server.grpc.refusal import Context, refuse

_OPEN_TO_ALL = "/grpc.health.v1.Health/"
_KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")

# Each call has a task of its own. With no default, a lookup outside one fails and grants nothing.
_caller: ContextVar[Caller] = ContextVar("caller")


def caller_of_call(host: Host) -> Caller:
    """Returns who makes the call that the current task serves."""
    return _caller.get() if host.identities.required else ANYONE


def proof_of(context: Context, with_certificate: bool = True) -> Proof:
    metadata: Any = context.invocation_metadata() or ()
    authorization = next((value for key, value in metadata if key == "authorization"), "")
    if not with_certificate:
        return Proof(authorization)
    return Proof(authorization, next(iter(context.auth_context().get("x509_pem_cert", ())), b""))


class Router(grpc.GenericRpcHandler):
    """One generic handler for all services.

    With registered methods, grpc.aio waits on a future for each of them at every call, and an
    interceptor costs a coroutine even on a host that needs no identity.
    """

    def __init__(self, host: Host) -> None:
        self._handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        self._host = host
        self._fallback: grpc.RpcMethodHandler[Any, Any] | None = None
        if host.identities.required:  # A stranger does not learn which methods exist.
            self._fallback = self._guarded(grpc.stream_unary_rpc_method_handler(_unimplemented))

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        return self._handlers.get(details.method, self._fallback)

    # Generated `add_..._to_server` functions call these two, so a Router can stand for a server.

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        for name, handler in handlers.items():
            method = f"/{service}/{name}"
            is_open = method.startswith(_OPEN_TO_ALL) or not self._host.identities.required
            self._handlers[method] = handler if is_open else self._guarded(handler)

    def add_generic_rpc_handlers(self, _: object) -> None:
        """Ignores the handlers, which are the same as those given to the method above."""

    def _guarded(self, handler: Any) -> Any:
        """Returns a handler that first identifies the caller.

        Handlers take a request stream, so this happens before the request is read.
        """
        kind = next(kind for kind in _KINDS if getattr(handler, kind))
        serve: Callable[[object, Context], Any] = getattr(handler, kind)
        host, identities = self._host, self._host.identities

        async def admit(context: Context) -> None:
            found = identities.identify(proof_of(context, identities.uses_certificates))
            if isinstance(found, Refusal):
                await refuse(host, found, context)
            _caller.set(found)

        async def answer(requests: object, context: Context) -> object:
            await admit(context)
            return await serve(requests, context)

        async def generate(requests: object, context: Context) -> AsyncIterator[object]:
            await admit(context)
            async for response in serve(requests, context):
                yield response

        return handler._replace(**{kind: generate if inspect.isasyncgenfunction(serve) else answer})


async def _unimplemented(_: object, context: Context) -> None:
    await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")
