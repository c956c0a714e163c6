"""Sends a refusal as a gRPC status."""

from typing import Any, NoReturn

import grpc

from blockhost.host.host import Host
from blockhost.model.outcome import bounded
from blockhost.model.run import Refusal

Context = grpc.aio.ServicerContext[Any, Any]

# Status text travels percent-encoded in a trailer. A client that finds the trailers larger than
# 8 KB drops the status code and reports RESOURCE_EXHAUSTED instead.
MAX_STATUS_BYTES = 2048
_NOT_ACCEPTED = (("blockhost-accepted", "false"),)


async def refuse(host: Host, refusal: Refusal, context: Context) -> NoReturn:
    """Ends the call. First drop all references to its request, which may be large.

    gRPC keeps the traceback of the abort, and so the caller's variables, until the next garbage
    collection.
    """
    host.count_refusal(refusal)
    status = grpc.StatusCode[refusal.reason.name]
    await context.abort(status, bounded(refusal.message, MAX_STATUS_BYTES), _NOT_ACCEPTED)


async def break_off(reason: Refusal, last_response: bytes, context: Context) -> NoReturn:
    """Ends a call that was accepted, and so has no trailer, before its runs have ended."""
    if last_response:
        await context.write(last_response)
    status = grpc.StatusCode[reason.reason.name]
    await context.abort(status, bounded(reason.message, MAX_STATUS_BYTES))
