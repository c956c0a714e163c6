"""The error of an environment that cannot be used."""

import re

from blockhost._errors import UserError

_QUOTED_CHARACTERS = 1200


class EnvironmentFailed(UserError):
    """Its message holds the next step too, because a load failure has no place for a hint."""


def quoted(output: bytes) -> str:
    """Returns the end of a program's output on one line, without the passwords of any URLs."""
    text = re.sub(r"(?<=://)[^/\s]+@", "****@", output.decode(errors="replace"))
    text = " ".join(re.sub("[\u00d7\u2500-\u25ff]", " ", text).split())  # uv draws boxes.
    return text if len(text) <= _QUOTED_CHARACTERS else "... " + text[-_QUOTED_CHARACTERS:]
