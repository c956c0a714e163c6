"""Reads keys, passphrases and tokens from files as editors and shells save them."""

import codecs
import os
import re

from blockhost._errors import ConfigError

# This is far above any real secret. It keeps a wrong path, such as a log, from being read whole.
MAX_SECRET_FILE_BYTES = 1 << 20

_LINE_ENDING = re.compile(r"\r\n|\r|\n")


def decode_text(data: bytes) -> str:
    """Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark.

    Windows PowerShell writes UTF-16 when output is redirected with `>`.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    return data.decode("utf-8-sig")


def strip_line_ending(text: str) -> str:
    """Removes one final LF or CRLF. Other white space may be part of a secret."""
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def read_secret_bytes(path: str | os.PathLike[str], what: str) -> bytes:
    """Returns the file's bytes. `what` names the file in error messages, as in "key file"."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SECRET_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"cannot read {what} {path}: {error.strerror}", "check the path and its permissions"
        ) from None
    if len(data) > MAX_SECRET_FILE_BYTES:
        raise ConfigError(f"{what} {path} is larger than 1 MiB", "check that it is the right file")
    return data


def read_secret_text(path: str | os.PathLike[str], what: str) -> str:
    """Returns the file's text without its final line ending."""
    data = read_secret_bytes(path, what)
    try:
        text = strip_line_ending(decode_text(data))
        is_text = "\0" not in text
    except UnicodeDecodeError:
        is_text = False
    if not is_text:
        raise ConfigError(f"{what} {path} is not text", "save it as UTF-8")
    if not text.strip():
        raise ConfigError(f"{what} {path} is empty", "check that it is the right file")
    return text


def read_secret_lines(path: str | os.PathLike[str], what: str) -> list[str]:
    """Returns the file's lines, trimmed and without the blank ones. There is at least one."""
    lines = (line.strip() for line in _LINE_ENDING.split(read_secret_text(path, what)))
    return [line for line in lines if line]
