"""How a run ends, as plain data. The front process uses these, so no pydantic here."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

MAX_MESSAGE_BYTES = 8 * 1024
OUT_OF_MEMORY = "the worker ran out of memory; use less in the block, or raise --worker-memory"


class ErrorCode(IntEnum):
    """The proto's `ErrorCode`, number for number."""

    INVALID_INPUT = 1
    SCHEMA_MISMATCH = 2
    BLOCK_DISABLED = 3
    APPROVAL_REQUIRED = 4
    CREDENTIAL_NOT_FOUND = 5
    CREDENTIAL_REJECTED = 6
    CREDENTIAL_EXPIRED = 7
    CREDENTIAL_UNAVAILABLE = 8
    BLOCK_FAILED = 9
    BLOCK_EXCEPTION = 10
    INVALID_OUTPUT = 11
    TIMEOUT = 12
    RESOURCE_LIMIT = 13
    WORKER_LOST = 14
    SHUTTING_DOWN = 15
    INTERNAL = 16
    HOST_LOST = 17
    CANCELLED = 18


@dataclass(frozen=True, slots=True)
class Failure:
    code: ErrorCode
    message: str
    exception_type: str = ""
    violations: Sequence[tuple[str, str]] = ()
    retryable: bool = False
    traceback: str = ""
    """For the host's log; callers never see it."""
    retry_after: float | None = None
    """The seconds that a caller should wait before a retry, if the cause said so."""


@dataclass(slots=True)
class Usage:
    wall_time: float = 0.0
    output_count: int = 0
    credits: int = 0
    tokens: tuple[int, ...] = ()
    """Input, output, cache read and cache creation; empty if the block reported nothing."""
    provider_cost: float | None = None
    provider_cost_type: str = ""


HOST_FAILED = Failure(ErrorCode.INTERNAL, "the host failed; see its log")


class RunFailed(Exception):
    """Ends a run with a failure that is already worded."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def bounded(text: str, limit: int = MAX_MESSAGE_BYTES) -> str:
    """Valid Unicode of at most `limit` bytes. Redact first: a cut secret is not recognised."""
    data = text.encode("utf-8", "backslashreplace")
    if len(data) <= limit:
        return data.decode()
    # Both ends are kept, since a traceback has its point at the end.
    marker = f" [... {len(data):,} bytes in all ...] "
    half = (limit - len(marker)) // 2
    return data[:half].decode(errors="ignore") + marker + data[-half:].decode(errors="ignore")
