"""Reads one secret from a variable or a file."""

import os
import re

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_text
from blockhost.model.secret_sources import SecretSource


def is_variable_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text))


def read_source(source: SecretSource) -> str:
    """Returns the value without a byte order mark or final blank lines, or raises ConfigError."""
    text = _read_file(source.file) if source.file else _read_variable(source.env)
    end = len(text.rstrip())
    # Spaces on the last line stay, because they may be part of a password.
    return text[:end] + re.split("[\r\n]", text[end:], maxsplit=1)[0]


def _read_file(path: str) -> str:
    # The host reads the file again and again, and a pipe would block it the second time.
    if os.path.exists(path) and not os.path.isfile(path):
        raise ConfigError(f"{path} is not a regular file", "name the file that holds the secret")
    return read_secret_text(path, "the file")


def _read_variable(name: str) -> str:
    # A variable is often filled from a file, and then has that file's byte order mark.
    text = os.environ.get(name, "").removeprefix("\ufeff")
    if not text.strip():
        problem = "is empty" if name in os.environ else "is not set"
        raise ConfigError(f"the variable {name} {problem}", "set it, and export it")
    try:
        text.encode()
    except UnicodeError:
        raise ConfigError(f"the variable {name} is not text", "set it to UTF-8 text") from None
    return text
