"""The limit that a block sets on the time of its own runs."""

import math

from blockhost.sdk.limits import declared_limits

DEFAULT_BLOCK_EXECUTION_TIMEOUT_SECONDS = 1800
"""AutoGPT's default, which a block may refer to. Here a block has no limit unless it sets one."""


def time_limit(block: object) -> float | None:
    """Returns the timeout of `@limits`, or else `execution_timeout_seconds`, or else None."""
    if declared := declared_limits(type(block)).timeout:
        return float(declared)
    seconds = getattr(block, "execution_timeout_seconds", None)
    if seconds is None or seconds == math.inf:
        return None
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds > 0):
        raise ValueError(
            f"execution_timeout_seconds is {seconds!r}; "
            "set it to a number above 0, or to None for no limit"
        )
    return float(seconds)
