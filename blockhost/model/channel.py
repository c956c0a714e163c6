"""Decides whether a connection may carry secrets. Each transport supplies the facts."""

import ipaddress
from typing import NamedTuple

UNIX_SOCKET = "unix"
"""The `peer` of a connection on a unix socket."""


class Channel(NamedTuple):
    """How a call reached the host."""

    encrypted: bool
    peer: str
    """The IP address at the socket's other end, or UNIX_SOCKET. Never take it from a header."""

    @property
    def is_private(self) -> bool:
        """Whether the call was encrypted or stayed on this machine."""
        if self.encrypted or self.peer == UNIX_SOCKET:
            return True
        try:
            address = ipaddress.ip_address(self.peer)
        except ValueError:
            return False
        # A socket that listens on [::] sees an IPv4 peer as ::ffff:127.0.0.1.
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback


UNKNOWN_CHANNEL = Channel(encrypted=False, peer="")
