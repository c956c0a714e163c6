"""The error of an environment that cannot be used."""

import re

from blockhost._errors import UserError
from blockhost.model.urls import without_url_secrets

_QUOTED_CHARACTERS = 1200


class EnvironmentFailed(UserError):
    """Its message holds the next step too, because a load failure has no place for a hint."""


def quoted(output: bytes) -> str:
    """Returns the end of a program's output on one line, without URLs' passwords and queries."""
    text = output.decode(errors="replace")
    text = re.sub(r"://\S+", lambda url: without_url_secrets(url[0]), text)
    text = " ".join(re.sub("[\u00d7\u2500-\u25ff]", " ", text).split())  # uv draws boxes.
    return text if len(text) <= _QUOTED_CHARACTERS else "... " + text[-_QUOTED_CHARACTERS:]
