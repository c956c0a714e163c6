"""Checks a credential as it is stored, so that a mistake shows then and not in a run."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from blockhost._errors import UserError
from blockhost.model.credentials import WORKER_FIELDS
from blockhost.model.host_patterns import is_loopback

AUTH_METHODS = ("client_secret_basic", "client_secret_post")
MAX_NAME_LENGTH = 256
# This is in the year 5138. A larger number must be in milliseconds, and would never expire.
_MAX_UNIX_SECONDS = 10**11

_REFRESH_FIELDS = ("token_url", "client_id", "client_secret", "token_endpoint_auth_method")
_REQUIRED = {
    "api_key": ("api_key",),
    "oauth2": ("access_token",),
    "user_password": ("username", "password"),
    "host_scoped": ("host",),
}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HOST = re.compile(r"(https?://)?((\*\.)?[\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?/?")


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
    return fields


def _unknown_field(name: str, known: list[str], listing: str) -> UserError:
    # Show the name only if it looks like a field's. Otherwise it may be a misplaced secret.
    shown = f' "{name}"' if re.fullmatch(r"[A-Za-z_]{1,32}", name) else ""
    near = difflib.get_close_matches(name[:64], known, n=1)
    hint = f'did you mean "{near[0]}"? ({listing})' if near else listing
    return UserError(f"the credential has an unknown field{shown}", hint)


def _check_refresh_settings(fields: Mapping[str, Any]) -> None:
    if "token_url" in fields and "client_id" not in fields:
        raise UserError('"token_url" needs "client_id"', "add it, so that refreshing can work")
    if "token_endpoint_auth_method" in fields and "client_secret" not in fields:
        raise UserError('"token_endpoint_auth_method" needs "client_secret"')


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


def _instance_of(kind: type, expected: str) -> Callable[[object], object]:
    def check(value: object) -> object:
        if not isinstance(value, kind):
            raise _Unfit(expected)
        return value

    return check


_CHECKS: dict[str, Callable[[object], object]] = {
    "expires_at": _time,
    "access_token_expires_at": _time,
    "refresh_token_expires_at": _time,
    # Some services take a key as the user name with no password, or the other way round.
    "username": _text_or_empty,
    "password": _text_or_empty,
    "scopes": _scopes,
    "host": _host,
    "headers": _headers,
    "token_url": _token_url,
    "token_endpoint_auth_method": _auth_method,
    "is_managed": _instance_of(bool, "true or false"),
    "metadata": _instance_of(dict, "an object"),
}
