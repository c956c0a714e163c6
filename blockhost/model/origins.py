"""The rule that keeps other web sites from using an HTTP port through a visitor's browser.

A browser names the page that makes a request in `Origin`. A site can also point its own name at
this machine, which is called DNS rebinding. Its page then has the origin that it calls, and only
the name in `Host` gives it away.
"""

import ipaddress
import re
from collections.abc import Collection

_AUTHORITY = r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
_HOST = re.compile(_AUTHORITY)
_ORIGIN = re.compile(rf"(?P<scheme>[a-z][a-z0-9+.-]*)://{_AUTHORITY}/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_origin(text: str) -> str:
    """Returns an origin as a browser would send it. Raises ValueError if it is none."""
    match = _ORIGIN.fullmatch(text.strip().lower())
    if not match or int(match["port"] or 0) > 65535:
        raise ValueError(f'"{text}" is not an origin')
    scheme, name, port = match["scheme"], match["name"], int(match["port"] or 0)
    is_default = port in (0, _DEFAULT_PORTS.get(scheme))
    return f"{scheme}://{name}" if is_default else f"{scheme}://{name}:{port}"


def objection(
    origin: str | None,
    host: str,
    allowed: Collection[str],
    names: Collection[str] | None,
    token_flag: str = "--token-file",
) -> str:
    """Returns why a request with these `Origin` and `Host` headers is refused, or "" if it is not.

    `allowed` holds the results of `parse_origin` for `--cors-origin`. `names` holds the names that
    the server listens under. It is None where callers have to prove who they are, which a rebound
    page cannot, and `Host` may then be anything.
    """
    host = host.lower()
    if names is not None and host and not _is_ours(host, allowed, names):
        name = _name_in(host)[:200] or "NAME"
        return (
            f'this server does not answer to the name "{host[:200]}" without a token; '
            f"if the name is yours, start it with --cors-origin http://{name}, or with "
            f"{token_flag}; otherwise call it by its IP address"
        )
    # The scheme is left out, because a proxy in front may have removed TLS.
    if origin is None or origin in allowed or (host and origin.partition("://")[2] == host):
        return ""
    return f'pages of "{origin[:200]}" may not call this server; --cors-origin allows an origin'


def is_json(content_type: str) -> bool:
    """Returns whether this is JSON's media type, which no page can send elsewhere unasked."""
    return content_type.partition(";")[0].strip().lower() == "application/json"


def _is_ours(host: str, allowed: Collection[str], names: Collection[str]) -> bool:
    name = _name_in(host)
    known = [*map(str.lower, names), *(_name_in(each.partition("://")[2]) for each in allowed)]
    if name and (name in known or name == "localhost" or name.endswith(".localhost")):
        return True
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True


def _name_in(authority: str) -> str:
    match = _HOST.fullmatch(authority)
    return match["name"] if match else ""
