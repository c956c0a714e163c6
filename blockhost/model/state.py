"""Block state: what a block may ask of the store, and the limits that hold everywhere."""

from typing import Final, Literal

Action = Literal["get", "set", "delete"]

MAX_KEY_BYTES: Final = 1024
MAX_VALUE_BYTES: Final = 1 << 20
RUN_HAS_ENDED: Final = "block state cannot be used after the run has ended"


class StateError(ValueError):
    """A value could not be read, stored or deleted. The message says why."""
