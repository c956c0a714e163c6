"""Gets a credential's fields from standard input, a file or prompts, never from an argument."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from blockhost._errors import ConfigError, UserError
from blockhost._secret_files import (
    MAX_SECRET_FILE_BYTES,
    decode_text,
    read_secret_bytes,
    strip_line_ending,
)
from blockhost.cli.pasted import has_fence, likely_mistake, unwrapped
from blockhost.cli.vault.options import ask_secret
from blockhost.secrets.fields import parse_object

_EXACT_HINT = "if this text is itself the API key, add --exact"
_OBJECT = re.compile(r"""\s*\{\s*["'}\u201c\u2018]""")
_KEY_FIELD = re.compile(r"""api_key\\?["'\u201d\u2019]\s*:|\{\s*api_key\s*:""")
_COMMENT_LINE = re.compile(r"^[ \t]*(#|//\s|/\*)", re.MULTILINE)
_EXAMPLES = {
    "oauth2": '{"access_token": "...", "scopes": ["read"]}',
    "user_password": '{"username": "...", "password": "..."}',
    "host_scoped": '{"host": "api.example.com", "headers": {"X-Api-Key": "..."}}',
}


def read_fields(kind: str, *, exact: bool, path: Path | None = None) -> dict[str, Any]:
    if exact and kind != "api_key":
        raise ConfigError("--exact is for --type api_key", "strings in JSON are always exact")
    if path:
        return parse_fields(
            read_secret_bytes(path, "the file"), kind, exact=exact, origin=str(path)
        )
    if sys.stdin and sys.stdin.isatty():
        return _ask(kind)
    data = sys.stdin.buffer.read(MAX_SECRET_FILE_BYTES + 1) if sys.stdin else b""
    return parse_fields(data, kind, exact=exact)


def parse_fields(
    data: bytes, kind: str, *, exact: bool, origin: str = "standard input"
) -> dict[str, Any]:
    if len(data) > MAX_SECRET_FILE_BYTES:
        raise UserError(f"{origin} is larger than 1 MiB, the limit for a credential")
    try:
        text = data.decode() if exact else strip_line_ending(decode_text(data))
        is_text = exact or "\0" not in text  # UTF-16 with no mark decodes as UTF-8 with NULs.
    except UnicodeDecodeError:
        is_text = False
    if not is_text:
        raise UserError(
            f"{origin} is not UTF-8 text", "encode a binary secret, for example as base64"
        )
    if not text.strip():
        raise UserError(f"{origin} is empty", "pipe the secret in, or run this on a terminal")
    if kind != "api_key":
        return _parse_object(
            unwrapped(text), origin, f"pipe in an object such as {_EXAMPLES[kind]}"
        )
    if exact:
        return {"api_key": text}
    if not _OBJECT.match(inner := unwrapped(text)):
        if extra := _more_than_a_key(text):
            raise UserError(
                f"{origin} is neither a bare key nor one JSON object: it has {extra}",
                f"pipe in only the key or the object; {_EXACT_HINT}",
            )
        return {"api_key": text}
    fields = _parse_object(inner, origin, _EXACT_HINT)
    if "api_key" not in fields:
        raise UserError(f'the JSON object from {origin} has no "api_key"', _EXACT_HINT)
    return fields


def _more_than_a_key(text: str) -> str:
    """Returns what shows that more than the key was pasted, or "" if nothing does."""
    if has_fence(text) or re.fullmatch(r"\s*`[^`]+`\s*|\s*```.+```\s*", text):
        return "a code fence"
    several_lines = "\n" in text.strip()
    if _KEY_FIELD.search(text) or (several_lines and re.search(r'\{\s*"', text)):
        return "an array around the JSON" if text.lstrip()[0] == "[" else "JSON among other text"
    # A PEM file may have any text before its first block.
    if several_lines and _COMMENT_LINE.search(text) and "-----BEGIN " not in text:
        return "a comment"
    return ""


def _parse_object(text: str, origin: str, hint: str) -> dict[str, Any]:
    try:
        return parse_object(text, origin)
    except UserError as error:
        hint = "; ".join(filter(None, [likely_mistake(text), hint]))
        raise UserError(error.message, hint) from None


def _ask(kind: str) -> dict[str, Any]:
    if kind == "api_key":
        return {"api_key": ask_secret("API key")}
    if kind == "user_password":
        return {"username": _ask_plain("User name"), "password": ask_secret("Password")}
    if kind == "host_scoped":
        host, headers = _ask_plain("Host"), {}
        while name := _ask_plain("Header name (empty to finish)", default=""):
            headers[name] = ask_secret(f"Value of {name}")
        return {"host": host, "headers": headers}
    return _ask_oauth2()


def _ask_oauth2() -> dict[str, Any]:
    fields: dict[str, Any] = {
        "access_token": ask_secret("Access token"),
        "scopes": _ask_plain("Scopes, separated by spaces", default=""),
    }
    if token_url := _ask_plain("Token URL (empty for no refresh)", default=""):
        fields |= {
            "token_url": token_url,
            "refresh_token": ask_secret("Refresh token"),
            "client_id": _ask_plain("Client id"),
            "client_secret": ask_secret("Client secret (empty for none)", optional=True) or None,
            # This makes the first run refresh the token, and the issuer's reply has the expiry.
            "access_token_expires_at": 0,
        }
    return fields


def _ask_plain(label: str, default: str | None = None) -> str:
    return str(click.prompt(label, default, show_default=False, err=True))
