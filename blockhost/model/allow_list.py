"""Reads --allow-host: the private addresses that the operator lets blocks contact."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from blockhost.model.urls import parse_url

ALLOW_HOST_VARIABLE = "BLOCKHOST_ALLOW_HOST"

Address = IPv4Address | IPv6Address


class _Rule(NamedTuple):
    target: str | IPv4Network | IPv6Network
    port: int | None


class AllowList:
    """The operator's exemptions from the address guard.

    An entry is an address range, or one of `host`, `*.domain` and `*` with an optional `:port`.
    """

    def __init__(self, text: str) -> None:
        self._rules = [_parse_rule(entry) for entry in text.replace(",", " ").split()]

    def names(self, host: str, port: int | None) -> bool:
        """Returns whether an entry allows this host by its name."""
        return any(
            target in ("*", host) or (target.startswith("*.") and f".{host}".endswith(target[1:]))
            for target in self._targets(port)
            if isinstance(target, str)
        )

    def covers(self, address: Address, port: int | None) -> bool:
        """Returns whether an entry allows this IP address."""
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(
            address in target for target in self._targets(port) if not isinstance(target, str)
        )

    def _targets(self, port: int | None) -> list[str | IPv4Network | IPv6Network]:
        return [rule.target for rule in self._rules if rule.port in (None, port)]


def _parse_rule(entry: str) -> _Rule:
    wildcard = entry == "*" or entry.startswith(("*.", "*:"))
    try:
        if "/" in entry or (entry.count(":") > 1 and not entry.startswith("[")):
            return _Rule(ip_network(entry, strict=False), None)
        # The star stands in for one label, so the rest is checked like any other name.
        url = parse_url(f"http://x{entry[1:]}" if wildcard else f"http://{entry}")
    except ValueError:
        raise ValueError(
            f"{entry!r} in --allow-host ({ALLOW_HOST_VARIABLE}) is not a host, a host:port, "
            "a *.domain or a range such as 10.0.0.0/8"
        ) from None
    host = url.hostname or ""
    if wildcard:
        return _Rule(f"*{host[1:]}", url.port)
    address = as_address(host)
    return _Rule(ip_network(address) if address else host, url.port)


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
