"""What a run in a test gives back."""

from dataclasses import dataclass
from typing import Any

from blockhost.model.outcome import Failure, Usage


@dataclass(frozen=True)
class Output:
    name: str
    value: Any
    """The object that the block yielded."""
    json: str
    """The text that a caller of the host would get."""
    redacted: bool = False
    """Whether a credential's secret was removed from `json`."""


@dataclass(frozen=True)
class Result:
    """A run that ended well."""

    outputs: tuple[Output, ...]
    usage: Usage

    @property
    def pairs(self) -> list[tuple[str, Any]]:
        """The (pin, value) pairs in the order of their yields."""
        return [(output.name, output.value) for output in self.outputs]

    @property
    def pins(self) -> dict[str, list[Any]]:
        """The values of each pin that fired, in order."""
        names = dict.fromkeys(output.name for output in self.outputs)
        return {name: [o.value for o in self.outputs if o.name == name] for name in names}


class RunError(Exception):
    """The run failed, as it would have on a host. What the block raised is the `__cause__`."""

    def __init__(self, failure: Failure, partial: Result, block_started: bool) -> None:
        super().__init__(failure, partial, block_started)
        self.code = failure.code.name
        """The frame's code without its prefix, such as "INVALID_INPUT"."""
        self.message = failure.message
        self.exception_type = failure.exception_type
        self.violations = list(failure.violations)
        """The faults in the input or output, as (JSON Pointer, message) pairs."""
        self.retryable = failure.retryable
        self.retry_after = failure.retry_after
        """The seconds to wait before a retry, or None if the cause did not say."""
        self.block_started = block_started
        self.outputs = partial.outputs
        """What was yielded before the error."""
        self.usage = partial.usage

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
