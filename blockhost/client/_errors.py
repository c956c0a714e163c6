"""What a call can raise. Each error carries its facts as attributes."""

from enum import StrEnum
from typing import Any

import grpc

from blockhost.client._output import Output
from blockhost.v1 import blockhost_pb2 as pb


class ErrorCode(StrEnum):
    """Why a run failed. The proto describes each code."""

    INVALID_INPUT = "INVALID_INPUT"
    SCHEMA_MISMATCH = "SCHEMA_MISMATCH"
    BLOCK_DISABLED = "BLOCK_DISABLED"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    CREDENTIAL_NOT_FOUND = "CREDENTIAL_NOT_FOUND"
    CREDENTIAL_REJECTED = "CREDENTIAL_REJECTED"
    CREDENTIAL_EXPIRED = "CREDENTIAL_EXPIRED"
    CREDENTIAL_UNAVAILABLE = "CREDENTIAL_UNAVAILABLE"
    BLOCK_FAILED = "BLOCK_FAILED"
    BLOCK_EXCEPTION = "BLOCK_EXCEPTION"
    INVALID_OUTPUT = "INVALID_OUTPUT"
    TIMEOUT = "TIMEOUT"
    RESOURCE_LIMIT = "RESOURCE_LIMIT"
    WORKER_LOST = "WORKER_LOST"
    SHUTTING_DOWN = "SHUTTING_DOWN"
    INTERNAL = "INTERNAL"
    HOST_LOST = "HOST_LOST"
    CANCELLED = "CANCELLED"


_CODES: dict[int, ErrorCode] = {
    pb.ErrorCode.Value(f"ERROR_CODE_{code}"): code for code in ErrorCode
}

# How gRPC's message begins when a call found no connection. Nothing else tells that apart from a
# connection that broke, and an unknown text errs on the safe side.
_NO_CONNECTION = (
    "failed to connect to all addresses",
    "connections to all backends failing",
    "DNS resolution failed",
    "errors resolving",
)


class ClientError(Exception):
    """The root of this package's errors."""

    # The outputs that `run` had collected when it failed. They stay valid.
    outputs: tuple[Output, ...] = ()


class RunError(ClientError):
    """The run ended with an error frame. Branch on `code`, never on `message`."""

    def __init__(self, frame: pb.ErrorFrame, run_id: str) -> None:
        super().__init__(frame, run_id)
        self.run_id = run_id
        self.code = _CODES.get(frame.code, ErrorCode.INTERNAL)
        self.message = frame.message
        self.exception_type = frame.exception_type
        self.violations = list(frame.violations)
        self.retryable = frame.retryable
        # The seconds to wait before a retry, or None if the cause did not say.
        self.retry_after: float | None = (
            frame.retry_after.ToNanoseconds() / 1e9 if frame.HasField("retry_after") else None
        )
        self.block_started = frame.block_started
        self.usage = frame.usage

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class CallError(ClientError):
    """The call ended with a gRPC status.

    If `refused` is true the host did not accept the call, and if `not_sent` is true no host was
    reached. In both cases nothing ran. Otherwise the outcome is unknown.
    """

    def __init__(
        self, status: grpc.StatusCode, message: str, refused: bool = False, not_sent: bool = False
    ) -> None:
        super().__init__(status, message, refused)
        self.status = status
        self.message = message
        self.refused = refused
        self.not_sent = not_sent

    def __str__(self) -> str:
        return f"{self.status.name}: {self.message}"


class IncompleteError(ClientError):
    """The stream ended without a final frame, so the outcome is unknown."""


class StartError(ClientError):
    """A child host did not become ready."""


def call_error(error: Any) -> CallError:
    """Translates an RpcError of blocking or asyncio gRPC, which share methods but no type."""
    refused = any(
        (key, value) == ("blockhost-accepted", "false")
        for key, value in error.trailing_metadata() or ()
    )
    status, message = error.code(), error.details() or ""
    not_sent = status is grpc.StatusCode.UNAVAILABLE and message.startswith(_NO_CONNECTION)
    return CallError(status, message, refused, not_sent)


def cancelled() -> CallError:
    return CallError(grpc.StatusCode.CANCELLED, "the caller cancelled the call")


def closed() -> CallError:
    return CallError(grpc.StatusCode.CANCELLED, "the client was closed")


def forgotten() -> CallError:
    return CallError(
        grpc.StatusCode.DATA_LOSS,
        "the connection was lost, and the host no longer has the run, so its outcome is unknown;"
        " a host keeps its runs across restarts and replicas only with --state",
    )
