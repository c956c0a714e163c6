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


_CODES: dict[int, ErrorCode] = {
    pb.ErrorCode.Value(f"ERROR_CODE_{code}"): code for code in ErrorCode
}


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

    If `refused` is true the host did not accept the call, and nothing ran. Otherwise the outcome is
    unknown.
    """

    def __init__(self, status: grpc.StatusCode, message: str, refused: bool = False) -> None:
        super().__init__(status, message, refused)
        self.status = status
        self.message = message
        self.refused = refused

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
    return CallError(error.code(), error.details() or "", refused)
