"""Parses URLs in one way, so that the host that is checked is the host that is contacted.

Messages never quote a whole URL: its user info and query often hold a secret.
"""

import re
import socket
from ipaddress import IPv6Address
from urllib.parse import ParseResult, quote, urlparse

URL = ParseResult

_DEFAULT_PORTS = {"http": 80, "https": 443}
# In `localhost:8080/path` the text before the colon is a host, not a scheme.
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
# The second form is a password with a "/", "?" or "#" that its writer did not escape.
_USER_INFO = re.compile(r"[^/?#]*@|[^/?#:\[]*:(?!\d+[/?#])[^@]*@")


def parse_url(url: str) -> URL:
    """Parses an http(s) URL, normalises its host and drops its user info. `http` is the default."""
    text = str(url).strip()
    if not _SCHEME.match(text):
        text = f"http://{text.removeprefix('//')}"
    try:
        parsed = urlparse(text)
        port = parsed.port
    except ValueError:
        raise ValueError("The URL has an invalid host or port") from None
    if parsed.scheme not in _DEFAULT_PORTS:
        raise ValueError("The URL's scheme is not allowed: it must be http:// or https://")
    if "\\" in parsed.netloc or port == 0:
        # Browsers end the host at a backslash, so such a URL names two different hosts.
        raise ValueError("The URL has an invalid host or port")
    host = normal_host(parsed.hostname or "")
    netloc = f"[{host}]" if ":" in host else host
    return parsed._replace(netloc=f"{netloc}:{port}" if port else netloc)


def normal_host(host: str) -> str:
    """Returns the host as a lower-case ASCII name, or as an IP address in its standard spelling."""
    if not host:
        raise ValueError("The host name is missing")
    try:
        if ":" in host and "%" not in host:
            return str(IPv6Address(host.removeprefix("[").removesuffix("]")))
        name = (host if host.isascii() else _idna(host)).lower().removesuffix(".")
        if len(name) <= 253 and _NAME.fullmatch(name):
            if _NUMBER.fullmatch(name.rpartition(".")[2]):
                # 2130706433, 0x7f.1 and 0177.0.0.1 all mean 127.0.0.1 to the system.
                return socket.inet_ntoa(socket.inet_aton(name))
            return name
    except (ValueError, OSError):
        pass
    raise ValueError(f"{host[:100]!r} is not a valid host name or IP address")


def _idna(host: str) -> str:
    # Python's own codec is the 2003 standard, which sends straße.example to another domain.
    import yarl

    return yarl.URL.build(scheme="http", host=host).raw_host or ""


def without_url_secrets(text: str) -> str:
    """Masks the user info and drops the query of a URL of any scheme, even of a malformed one."""
    scheme, separator, rest = text.partition("://")
    if user_info := _USER_INFO.match(rest):
        rest = "****@" + rest[user_info.end() :]
    return scheme + separator + rest.partition("?")[0].partition("#")[0]


def port_of(url: URL) -> int:
    return url.port or _DEFAULT_PORTS[url.scheme]


def origin_of(url: URL) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, port_of(url)


def wire_form(url: URL) -> str:
    """Returns the URL with only illegal characters escaped, so that a signed URL stays valid."""
    text = _STRAY_PERCENT.sub("%25", url._replace(fragment="").geturl())
    return quote(text, safe="%/:?@[]!$&'()*+,;=", errors="surrogateescape")
