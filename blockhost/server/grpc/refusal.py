"""How the host declines a call."""

from typing import Any, NoReturn

import grpc

from blockhost.model.outcome import bounded

Context = grpc.aio.ServicerContext[Any, Any]

# Status text travels percent-encoded in a trailer. A client that finds the trailers larger than
# 8 KB drops the status code and reports RESOURCE_EXHAUSTED instead.
_MAX_STATUS_BYTES = 2048
_NOT_ACCEPTED = (("blockhost-accepted", "false"),)


class Refusal(Exception):
    """Raised before any frame is sent, so the caller knows that nothing has happened."""

    def __init__(self, status: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.status = status

    async def send(self, context: Context) -> NoReturn:
        await context.abort(self.status, bounded(str(self), _MAX_STATUS_BYTES), _NOT_ACCEPTED)


def invalid(message: str) -> Refusal:
    return Refusal(grpc.StatusCode.INVALID_ARGUMENT, message)


def unavailable(message: str) -> Refusal:
    return Refusal(grpc.StatusCode.UNAVAILABLE, message)
