"""Checks a credential as it is stored, so that a mistake shows then and not in a run."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from blockhost._errors import UserError
from blockhost.model.credentials import TYPES, WORKER_FIELDS, Entry
from blockhost.model.host_patterns import is_loopback
from blockhost.model.suggestions import close_matches

AUTH_METHODS = ("client_secret_basic", "client_secret_post")
MAX_NAME_LENGTH = 256
# This is in the year 5138. A larger number must be in milliseconds, and would never expire.
_MAX_UNIX_SECONDS = 10**11

_MAX_LIFETIME = 10 * 365 * 24 * 3600
# A value that one process can only just parse would make the whole vault unreadable to another.
_MAX_METADATA_DEPTH = 100

_REFRESH_FIELDS = (
    "token_url",
    "client_id",
    "client_secret",
    "token_endpoint_auth_method",
    "access_token_lifetime",
)
_REQUIRED = {
    "api_key": ("api_key",),
    "oauth2": ("access_token",),
    "user_password": ("username", "password"),
    "host_scoped": ("host",),
}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HOST = re.compile(r"(https?://)?((\*\.)?[\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?/?")


def parse_object(text: str, what: str) -> dict[str, Any]:
    """Returns the JSON object in the text. Errors call the text `what`, and never quote it."""
    try:
        fields = json.loads(text, object_pairs_hook=_without_repeats)
        # Refuses NaN and lone surrogates, which Python's parser lets through.
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " * ("\n" in text) + f"column {error.colno}"
        raise UserError(f"{what} is not JSON ({error.msg}: {place})") from None
    except (ValueError, RecursionError):
        raise UserError(
            f"{what} has a repeated key, a number out of range, a lone surrogate or too many levels"
        ) from None
    if not isinstance(fields, dict):
        raise UserError(f"{what} is not a JSON object")
    return fields


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError
    return fields


def checked_entry(
    entry_id: object,
    provider: object,
    kind: object,
    fields: Mapping[str, Any],
    *,
    title: object = None,
    owner: object = None,
    allowed_blocks: Iterable[object] = (),
) -> Entry:
    """Checks every part of a credential, and returns the entry to store."""
    if not isinstance(kind, str) or kind not in TYPES:
        raise UserError(f"the type must be one of {', '.join(TYPES)}")
    return Entry(
        id=check_name(entry_id, "the id"),
        provider=check_name(provider, "the provider"),
        type=kind,
        title=check_name(title, "the title") if title else None,
        owner=None if owner is None else check_name(owner, "the owner"),
        allowed_blocks=tuple(dict.fromkeys(check_name(name, "a block") for name in allowed_blocks)),
        fields=check_fields(kind, fields),
    )


def check_name(value: object, what: str) -> str:
    """Returns the name if it is valid.

    Names appear on terminals and in audit lines, so they may hold no control characters.
    """
    if not isinstance(value, str) or not value or value != value.strip():
        raise UserError(f"{what} must be text that is not empty and has no space at either end")
    if len(value) > MAX_NAME_LENGTH or not value.isprintable():
        raise UserError(f"{what} must be at most {MAX_NAME_LENGTH} printable characters")
    return value


def check_fields(kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the fields, and returns them in the form in which they are stored.

    A null counts as absent. No error message quotes a value.
    """
    known = [*WORKER_FIELDS[kind], *(_REFRESH_FIELDS if kind == "oauth2" else ())]
    listing = f"the fields of {kind} are {', '.join(known)}"
    fields = {}
    for name, value in given.items():
        if name not in (*known, "is_managed", "metadata"):
            raise _unknown_field(name, known, listing)
        if value is not None:
            try:
                fields[name] = _CHECKS.get(name, _text)(value)
            except _Unfit as error:
                raise UserError(f'"{name}" must be {error}') from None
    for name in _REQUIRED[kind]:
        if name not in fields:
            raise UserError(f'the credential has no "{name}"', listing)
    if kind == "oauth2":
        fields.setdefault("scopes", [])
        _check_refresh_settings(fields)
        if "access_token_lifetime" in fields:
            # The token's age is unknown, so the first run refreshes it.
            fields.setdefault("access_token_expires_at", 0)
    return fields


def _unknown_field(name: str, known: list[str], listing: str) -> UserError:
    # Show the name only if it looks like a field's. Otherwise it may be a misplaced secret.
    shown = f' "{name}"' if re.fullmatch(r"[A-Za-z_]{1,32}", name) else ""
    near = close_matches(name[:64], known, n=1)
    hint = f'did you mean "{near[0]}"? ({listing})' if near else listing
    return UserError(f"the credential has an unknown field{shown}", hint)


def _check_refresh_settings(fields: Mapping[str, Any]) -> None:
    if "token_url" in fields and "client_id" not in fields:
        raise UserError('"token_url" needs "client_id"', "add it, so that refreshing can work")
    if "token_endpoint_auth_method" in fields and "client_secret" not in fields:
        raise UserError('"token_endpoint_auth_method" needs "client_secret"')
    if "access_token_lifetime" in fields and not {"token_url", "refresh_token"} <= fields.keys():
        raise UserError(
            '"access_token_lifetime" needs "token_url" and "refresh_token"',
            'for a token that is never refreshed, give "access_token_expires_at"',
        )


class _Unfit(Exception):
    """Says what the value should have been."""


def _text_or_empty(value: object) -> str:
    if not isinstance(value, str):
        raise _Unfit("a string")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _Unfit("a string that is not empty")
    return value


def _time(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _Unfit("a number: a time in Unix seconds")
    if not 0 <= value < _MAX_UNIX_SECONDS:
        raise _Unfit("a time in Unix seconds (not milliseconds)")
    return int(value)


def _lifetime(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _Unfit("a number of seconds")
    if not 1 <= value <= _MAX_LIFETIME:
        raise _Unfit("between 1 second and ten years")
    return int(value)


def _metadata(value: object) -> object:
    if not isinstance(value, dict):
        raise _Unfit("an object")
    level: list[Any] = [value]
    for _ in range(_MAX_METADATA_DEPTH):
        inside = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [v for v in inside if isinstance(v, dict | list)]):
            return value
    raise _Unfit(f"an object of at most {_MAX_METADATA_DEPTH} levels")


def _scopes(value: object) -> list[str]:
    scopes = value.split() if isinstance(value, str) else value
    if not isinstance(scopes, list) or not all(
        isinstance(scope, str) and scope and scope.isprintable() for scope in scopes
    ):
        raise _Unfit("a list of strings")
    return scopes


def _host(value: object) -> str:
    if not isinstance(value, str) or not _HOST.fullmatch(value):
        raise _Unfit("a host with no path, such as example.com:8443, *.example.com or http://db")
    return value


def _headers(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(
        _HEADER_NAME.fullmatch(name) and isinstance(text, str) and not re.search("[\r\n\0]", text)
        for name, text in value.items()
    ):
        raise _Unfit("an object of HTTP header names and one-line strings")
    return value


def _token_url(value: object) -> str:
    url = _text(value)
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise _Unfit("a URL") from None
    if not host or parts.username is not None or re.search(r"[\s\\]", url):
        raise _Unfit("an https:// URL with no user name or spaces in it")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(host)):
        raise _Unfit("an https:// URL (http:// is accepted for loopback only)")
    return url


def _auth_method(value: object) -> object:
    if value not in AUTH_METHODS:
        raise _Unfit(" or ".join(AUTH_METHODS))
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise _Unfit("true or false")
    return value


_CHECKS: dict[str, Callable[[object], object]] = {
    "expires_at": _time,
    "access_token_expires_at": _time,
    "refresh_token_expires_at": _time,
    "access_token_lifetime": _lifetime,
    # Some services take a key as the user name with no password, or the other way round.
    "username": _text_or_empty,
    "password": _text_or_empty,
    "scopes": _scopes,
    "host": _host,
    "headers": _headers,
    "token_url": _token_url,
    "token_endpoint_auth_method": _auth_method,
    "is_managed": _flag,
    "metadata": _metadata,
}
