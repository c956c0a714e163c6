"""Decides which URLs a host-scoped credential may be sent to."""

import ipaddress
from urllib.parse import urlsplit


def host_matches(pattern: str, url: str) -> bool:
    """Returns whether a credential for `pattern` may be sent to `url`.

    A pattern is `host` or `*.domain` (the domain and all below it), with an optional `:port`.
    Plain http would expose the secret on the network, so it matches only on loopback or when
    the pattern begins with `http://`.
    """
    try:
        wanted_scheme, wanted_host, wanted_port = _split(pattern, default_scheme="")
        scheme, host, port = _split(url, default_scheme="http")
    except ValueError:
        return False
    plain_is_safe = wanted_scheme == "http" or (not wanted_scheme and is_loopback(host))
    if scheme != "https" and not (scheme == "http" and plain_is_safe):
        return False
    if port not in ((None, 80, 443) if wanted_port is None else (wanted_port,)):
        return False
    if wanted_host.startswith("*."):
        return host == wanted_host[2:] or host.endswith(wanted_host[1:])
    return host == wanted_host


def _split(text: str, default_scheme: str) -> tuple[str, str, int | None]:
    text = text.strip()
    scheme, separator, _ = text.partition("://")
    if not (separator and scheme.isalpha()):
        text = "//" + text
    parts = urlsplit(text, scheme=default_scheme)
    # HTTP clients disagree about where an authority with a backslash ends.
    if not parts.hostname or "\\" in parts.netloc:
        raise ValueError("no clear host")
    host = parts.hostname.removesuffix(".")
    if not host.isascii():
        encoded = host.encode("idna")
        # Editions of IDNA disagree about letters such as ß, and would reach different hosts.
        if encoded.decode("idna") != host:
            raise ValueError("no clear host")
        host = encoded.decode()
    return parts.scheme, host, parts.port


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
