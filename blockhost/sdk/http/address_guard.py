"""Stops a block from contacting private addresses through a URL that a caller supplied.

A name is resolved once, and the caller connects to the addresses that were checked:
resolving it again would let a DNS server answer differently the second time.
"""

import asyncio
import os
import socket
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_address

from blockhost.model.allow_list import ALLOW_HOST_VARIABLE, Address, AllowList, as_address
from blockhost.model.urls import URL, normal_host, parse_url, port_of

_BLOCKED_IPV4 = [
    IPv4Network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's agent endpoint, which sits in public space.
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "224.0.0.0/4",
        "240.0.0.0/4",
    )
]
# All public IPv6 is in one range, so naming that leaves no special range to forget.
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")


class AddressRefused(ValueError):
    """The host is not public, and the operator has not allowed it."""


def is_blocked(address: Address) -> bool:
    """Returns whether `address` is private, local or reserved, or a tunnel to such an address."""
    if isinstance(address, IPv4Address):
        return any(address in network for network in _BLOCKED_IPV4)
    if address in _NAT64:
        return is_blocked(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_blocked(inner)
    return address not in _GLOBAL_UNICAST or address.teredo is not None


_parse_allow_list = lru_cache(maxsize=1)(AllowList)


def allow_list() -> AllowList:
    return _parse_allow_list(os.environ.get(ALLOW_HOST_VARIABLE, ""))


def permitted(host: str, port: int | None, addresses: list[str], allowed: AllowList) -> list[str]:
    """Returns those of a host's addresses that may be contacted, or raises AddressRefused."""
    if allowed.names(host, port):
        return addresses
    # `localhost` is also ::1 on most machines, which must not undo allowing 127.0.0.1.
    if exempt := [text for text in addresses if allowed.covers(ip_address(text), port)]:
        return exempt
    if any(is_blocked(ip_address(text)) for text in addresses):
        # The addresses are left out, or the message would map the internal network.
        name = f"[{host}]" if ":" in host else host
        raise AddressRefused(
            f"{name} is blocked because it is a private or reserved address. The operator can "
            f"allow it with --allow-host {name}{f':{port}' if port else ''} "
            f"(or {ALLOW_HOST_VARIABLE})"
        )
    return addresses


async def resolve_and_check_blocked(hostname: str, port: int | None = None) -> list[str]:
    """Returns the checked addresses of `hostname`. Connect to these, and not to the name.

    Raises `AddressRefused`, or ValueError if the name does not resolve. Without `port`,
    the operator's `host:port` exemptions do not apply.
    """
    host = normal_host(hostname)
    addresses = [host] if as_address(host) else await _look_up(host)
    return permitted(host, port, addresses, allow_list())


async def validate_url_host(
    url: str, trusted_hostnames: Iterable[str] | None = None
) -> tuple[URL, bool, list[str]]:
    """Returns the parsed URL, whether its host is trusted, and if not, its checked addresses."""
    parsed = parse_url(url)
    if is_trusted(parsed, trusted_hostnames or ()):
        return parsed, True, []
    return parsed, False, await resolve_and_check_blocked(parsed.hostname or "", port_of(parsed))


def is_trusted(url: URL, origins: Iterable[str]) -> bool:
    """Returns whether one of `origins` has the URL's host, and either its port or no port."""
    for origin in origins:
        try:
            trusted = parse_url(origin)
        except ValueError:
            continue  # Blocks pass settings here, which may be empty.
        if trusted.hostname == url.hostname and trusted.port in (None, port_of(url)):
            return True
    return False


async def _look_up(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise ValueError(f"Cannot resolve the host name {host}: {error.strerror}") from error
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
