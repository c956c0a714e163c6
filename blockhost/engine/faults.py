"""Turns an exception that ended a run into a `Failure`."""

import traceback
from pathlib import Path
from types import TracebackType

from blockhost.model.outcome import OUT_OF_MEMORY, ErrorCode, Failure, RunFailed
from blockhost.sdk.errors import (
    ErrorYielded,
    InvalidInput,
    InvalidOutput,
    is_foreseen,
    message_of,
)
from blockhost.sdk.transient import verdict_on

_ENGINE_FOLDER = str(Path(__file__).parent)


def failure_of(error: BaseException, *, block_started: bool) -> Failure:
    """Returns the failure for any exception. Its texts have not been redacted yet."""
    name = type(error).__name__
    if isinstance(error, RunFailed):
        return error.failure
    if isinstance(error, MemoryError):
        return Failure(ErrorCode.RESOURCE_LIMIT, OUT_OF_MEMORY, name)
    # After the block has started, an invalid input belongs to another block that it called.
    if isinstance(error, InvalidInput) and not block_started:
        code, faults = ErrorCode.INVALID_INPUT, error.violations
        return Failure(code, str(error), violations=faults, retryable=error.retryable)
    verdict = verdict_on(error)
    return Failure(
        ErrorCode.BLOCK_FAILED if is_foreseen(error) else ErrorCode.BLOCK_EXCEPTION,
        message_of(error, if_blank=", with no message"),
        name,
        retryable=verdict.retryable,
        retry_after=verdict.retry_after,
        traceback=_format_traceback(error),
    )


def failure_of_yield(error: InvalidOutput | ErrorYielded) -> Failure:
    """Returns the failure for a yield that did not pass the check of outputs."""
    if isinstance(error, ErrorYielded):
        return Failure(ErrorCode.BLOCK_FAILED, str(error))
    return Failure(ErrorCode.INVALID_OUTPUT, str(error), violations=error.violations)


def block_frames(error: BaseException) -> TracebackType | None:
    """Returns the error's traceback without the engine's own frames at its start."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_ENGINE_FOLDER):
        frames = frames.tb_next
    return frames


def _format_traceback(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(type(error), error, block_frames(error)))
    except Exception:
        return ""
