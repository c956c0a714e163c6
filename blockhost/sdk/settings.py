"""Reads settings from environment variables and a `.env` file. Their names ignore case."""

import os
from functools import lru_cache

ENABLE_VARIABLE = "BLOCKHOST_ENABLE_PROVIDER"
DEFAULT_MAX_FILE_MB = 100
# A placeholder for an OAuth client's id and secret. The real ones stay in the vault.
_HELD_BY_HOST = "held-by-blockhost"
_CLIENT_SUFFIXES = ("_client_id", "_client_secret")
# A setting with such a name reads as "" while it is unset, since any service may have one.
_SECRET_SUFFIXES = (
    *_CLIENT_SUFFIXES,
    "_api_key",
    "_author_id",
    "_bot_token",
    "_jwt_key",
    "_password",
    "_username",
)


class Secrets:
    """Secret settings as attributes, such as `acme_api_key` for the variable `ACME_API_KEY`."""

    def __init__(self, **values: str) -> None:
        self._values = {**read_variables(), **values}
        for provider in enabled_providers():
            for suffix in _CLIENT_SUFFIXES:
                if not self._values.get(provider + suffix):
                    self._values[provider + suffix] = _HELD_BY_HOST

    def __getattr__(self, name: str) -> str:
        if not name.startswith("_") and (name in self._values or name.endswith(_SECRET_SUFFIXES)):
            return self._values.get(name, "")
        raise AttributeError(f"There is no setting {name!r}: set the variable {name.upper()}")


def max_file_bytes() -> int:
    """Returns the size limit of a file. An invalid value of another setting does not affect it."""
    text = read_variables().get("max_file_size_mb", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise ValueError("The setting MAX_FILE_SIZE_MB must be a whole number above 0")
    return int(text or DEFAULT_MAX_FILE_MB) * 1024**2


def enabled_providers() -> set[str]:
    """Returns the providers that the operator has enabled with --enable-provider."""
    names = os.environ.get(ENABLE_VARIABLE, "").lower().split(",")
    return {name.strip() for name in names} - {""}


def read_variables() -> dict[str, str]:
    """Returns the variables by lower-case name, without the host's own, which include its keys."""
    entries = [*_dotenv().items(), *os.environ.items()]
    lowered = {name.lower(): value for name, value in entries if value is not None}
    return {name: value for name, value in lowered.items() if not name.startswith("blockhost_")}


def _dotenv() -> dict[str, str | None]:
    try:
        with open(".env", encoding="utf-8-sig", errors="replace") as file:
            return _parse_dotenv(file.read())
    except OSError:  # It is absent, or it is a virtual environment, which is often called .env.
        return {}


@lru_cache(maxsize=1)
def _parse_dotenv(text: str) -> dict[str, str | None]:
    import io

    from dotenv import dotenv_values

    return dict(dotenv_values(stream=io.StringIO(text)))
