"""The errors that blocks raise and meet."""

from collections.abc import Iterable

from blockhost.model.violations import Violation


class BlockError(Exception):
    """A run failed. The text is the message alone."""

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


class BlockUnknownError(BlockError):
    """The block raised something that it did not foresee."""

    def __init__(self, message: str, block_name: str = "", block_id: str = "") -> None:
        super().__init__(message or "The block failed without a message", block_name, block_id)


class _WithViolations(BlockError):
    def __init__(self, message: str, violations: Iterable[Violation] = ()) -> None:
        super().__init__(message)
        self.violations = list(violations)


class InvalidInput(_WithViolations, BlockInputError):
    """The host refused the input."""


class InvalidOutput(_WithViolations, BlockOutputError):
    """The host refused a yielded value."""


class UndeclaredPin(InvalidOutput, BlockExecutionError):
    """A yield on a pin that the schema lacks. AutoGPT's callers catch it as an execution error."""
