"""The errors that blocks raise, and the rules that tell their kinds apart."""

from collections.abc import Iterable
from datetime import timedelta

from blockhost.model.retry_after import seconds_to_wait
from blockhost.model.violations import Violation


class BlockError(Exception):
    """A run failed. `str()` gives the message, without the block's name or id."""

    def __init__(self, message: str, block_name: str = "", block_id: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.block_name = block_name
        self.block_id = block_id


class BlockInputError(BlockError, ValueError):
    """The input cannot be used."""


class BlockOutputError(BlockError, ValueError):
    """The block yielded a value that its schema does not allow."""


class BlockExecutionError(BlockError, ValueError):
    """The block failed in a way that it foresaw."""


class RetryableError(BlockExecutionError):
    """The block failed for a reason that will pass, so the caller may try the same run again.

    `retry_after` is how long the caller should wait first: seconds, a timedelta, or the text of a
    `Retry-After` header. The attribute of that name holds seconds, or None.
    """

    def __init__(
        self, message: str = "", retry_after: float | timedelta | str | None = None
    ) -> None:
        super().__init__(message)
        self.retry_after = seconds_to_wait(retry_after)


class BlockUnknownError(BlockError):
    """The block raised something that it did not foresee."""

    def __init__(self, message: str, block_name: str = "", block_id: str = "") -> None:
        super().__init__(message or "The block failed without a message", block_name, block_id)


class _WithViolations(BlockError):
    def __init__(self, message: str, violations: Iterable[Violation] = ()) -> None:
        super().__init__(message)
        self.violations = list(violations)


class InvalidInput(_WithViolations, BlockInputError):
    """The input does not fit the block's schema."""

    retryable = False
    """Whether a file that it names could not be fetched for a transient cause."""


class InvalidOutput(_WithViolations, BlockOutputError):
    """A yielded item does not fit the block's schema, or has no JSON form."""


class UndeclaredPin(InvalidOutput, BlockExecutionError):
    """The block yielded on a pin that its schema lacks. In AutoGPT that is an execution error."""


class ErrorYielded(Exception):
    """The block yielded on the pin `error`. The text is the message for the caller."""


def is_foreseen(error: BaseException) -> bool:
    """Returns whether a block raises such an error on purpose, as opposed to through a bug."""
    return isinstance(error, ValueError | BlockError)


def message_of(error: BaseException, if_blank: str = "") -> str:
    """Returns the message for an error that a block raised.

    A foreseen error is given by its text, and any other by its type as well. An error that has
    no text is given by its type, followed by `if_blank`.
    """
    if is_foreseen(error) and (text := _text(error)):
        return text
    return _with_type(error, if_blank)


def _with_type(error: BaseException, if_blank: str) -> str:
    name = type(error).__name__
    if isinstance(error, SystemExit):
        return f"the block called sys.exit({error.code!r}); raise an exception instead"
    if name == "CancelledError":  # asyncio and concurrent.futures each have one.
        return "the block raised CancelledError, though nobody cancelled the run"
    if isinstance(error, BaseExceptionGroup):
        members = (_with_type(member, if_blank) for member in error.exceptions[:10])
        return f"{name}: {'; '.join(members)}"
    text = _text(error)
    return f"{name}: {text}" if text else name + if_blank


def _text(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return ""
