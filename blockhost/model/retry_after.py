"""Reads how long a caller should wait before it tries again."""

import math
import numbers
import re
import time
from datetime import timedelta
from decimal import Decimal

# Every client's type for a duration can hold a year.
MAX_SECONDS = 365 * 24 * 3600.0


def seconds_to_wait(value: object) -> float | None:
    """Returns the seconds in a number, a timedelta or the text of a `Retry-After` header.

    A time in the past gives 0. A value that is none of these gives None.
    """
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, str):
        value = _from_header(value.strip())
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        return None
    try:
        seconds = float(value)
    except OverflowError:
        return MAX_SECONDS
    return None if math.isnan(seconds) else max(0.0, min(seconds, MAX_SECONDS))


def _from_header(text: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(text)
        return mktime_tz(date) - time.time() if date else None
    except (ValueError, OverflowError):
        return None
