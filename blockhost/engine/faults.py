"""Words whatever a block raised as a failure that is safe to send."""

import traceback
from pathlib import Path
from types import TracebackType

from blockhost.model.outcome import (
    OUT_OF_MEMORY,
    ErrorCode,
    Failure,
    RunFailed,
)
from blockhost.sdk.errors import BlockError, InvalidInput, InvalidOutput

_OUR_FOLDER = str(Path(__file__).parent)
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})


def failure_of(error: BaseException, *, block_started: bool) -> Failure:
    name = type(error).__name__
    if isinstance(error, RunFailed):
        return error.failure
    if isinstance(error, MemoryError):
        return Failure(ErrorCode.RESOURCE_LIMIT, OUT_OF_MEMORY, name)
    # Once the block has begun, a rejected input is that of another block which it called.
    if isinstance(error, InvalidInput) and not block_started:
        return Failure(ErrorCode.INVALID_INPUT, str(error), violations=error.violations)
    if isinstance(error, ValueError | BlockError):
        code = ErrorCode.BLOCK_FAILED
        message = _text(error) or f"{name}, with no message"
    else:
        code = ErrorCode.BLOCK_EXCEPTION
        message = _describe(error)
    return Failure(code, message, name, retryable=_is_transient(error), traceback=_trace(error))


def invalid_output(error: InvalidOutput) -> RunFailed:
    return RunFailed(Failure(ErrorCode.INVALID_OUTPUT, str(error), violations=error.violations))


def _text(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return ""


def _describe(error: BaseException) -> str:
    name = type(error).__name__
    if isinstance(error, SystemExit):
        return f"the block called sys.exit({error.code!r}); raise an exception instead"
    if name == "CancelledError":
        return "the block raised CancelledError, though nobody cancelled the run"
    if isinstance(error, BaseExceptionGroup):
        return f"{name}: " + "; ".join(map(_describe, error.exceptions[:10]))
    text = _text(error)
    return f"{name}: {text}" if text else f"{name}, with no message"


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    try:
        return vars(error).get("status_code") in _TRANSIENT_STATUSES
    except TypeError:
        return False


def _trace(error: BaseException) -> str:
    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDER):
        frames = frames.tb_next
    try:
        return "".join(traceback.format_exception(type(error), error, frames))
    except Exception:
        return ""
