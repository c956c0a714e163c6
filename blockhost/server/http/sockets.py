"""Opens the listening sockets of an HTTP port, so that an address means what it does to gRPC."""

import errno
import ipaddress
import socket

from blockhost.server.addresses import Address


def listen(address: Address) -> list[socket.socket]:
    """Returns a socket for each IP address of the host name, all on one port. Raises OSError.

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
