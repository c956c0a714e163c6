"""Opens the listening sockets of an HTTP port, so that an address means what it does to gRPC."""

import contextlib
import errno
import ipaddress
import os
import socket

from blockhost._errors import ConfigError
from blockhost.server.addresses import Address

_PROBING = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


def listen(address: Address, flag: str) -> list[socket.socket]:
    """Opens the address that was given with this flag. Raises ConfigError."""
    try:
        return _open(address)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        hint = f"choose another {flag}"
        raise ConfigError(f"cannot listen on {address}: {reason}", hint) from None


def probe_when_silent(connection: socket.socket) -> None:
    """Finds a caller that vanished without closing, as soon as gRPC would and not in two hours."""
    for name, value in _PROBING.items():
        with contextlib.suppress(AttributeError, OSError):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _open(address: Address) -> list[socket.socket]:
    """Returns a socket for each IP address of the host name, all on one port.

    `0.0.0.0` and `[::]` both mean every address, IPv4 and IPv6. An address that this machine cannot
    use is left out if another works, as `::1` is for `localhost` where IPv6 is off.
    """
    resolved = list(dict.fromkeys(address.resolve()))
    if any(ipaddress.ip_address(ip).is_unspecified for _, ip in resolved):
        if socket.has_dualstack_ipv6():
            family = socket.AF_INET6
            return [socket.create_server(("::", address.port), family=family, dualstack_ipv6=True)]
        resolved = [(socket.AF_INET, "0.0.0.0")]
    sockets: list[socket.socket] = []
    errors: list[OSError] = []
    for family, ip in resolved:
        port = sockets[0].getsockname()[1] if sockets else address.port
        try:
            sockets.append(socket.create_server((ip, port), family=family))
        except OSError as error:
            errors.append(error)
    taken = [error for error in errors if error.errno == errno.EADDRINUSE]
    if taken or not sockets:
        for opened in sockets:
            opened.close()
        raise (taken or errors)[0]
    return sockets
