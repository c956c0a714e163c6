"""Binds the gRPC server. gRPC by itself would share a taken port and steal a live socket."""

import contextlib
import errno
import fcntl
import os
import socket
import stat

import grpc
from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.server.addresses import Address

_TAKEN = (
    "stop what is listening there, or choose another --listen address (port 0 picks a free one)"
)


def bind(
    server: grpc.aio.Server,
    address: Address,
    tls: grpc.ServerCredentials | None,
    socket_mode: int,
    cleanup: contextlib.AsyncExitStack,
) -> Address:
    """Returns the address with its real port. TLS is for TCP; a socket has its file mode."""
    try:
        if address.path:
            _bind_socket(server, address, socket_mode, cleanup)
            return address
        _check_port(address)
        target = address.target
        port = server.add_secure_port(target, tls) if tls else server.add_insecure_port(target)
        return replace(address, port=port)
    except OSError as error:
        hint = (
            _TAKEN if error.errno == errno.EADDRINUSE else "check the address and its permissions"
        )
        raise ConfigError(f"cannot listen on {address}: {error.strerror}", hint) from None
    except RuntimeError:
        raise ConfigError(f"cannot listen on {address}", _TAKEN) from None


def _check_port(address: Address) -> None:
    """gRPC is content if one of a name's addresses binds, and does not say why none did."""
    unusable: list[OSError] = []
    resolved = address.resolve()
    for family, ip in resolved:
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((ip, address.port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise
            unusable.append(error)
    if len(unusable) == len(resolved):
        raise unusable[0]


def _bind_socket(
    server: grpc.aio.Server, address: Address, mode: int, cleanup: contextlib.AsyncExitStack
) -> None:
    path = address.path
    _lock(path + ".lock", cleanup)
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise ConfigError(f"{path} exists and is not a socket", "choose another path")
        if _is_live(path):
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        os.unlink(path)
    # Created with its final mode, so that there is no moment in which others can connect.
    previous = os.umask(0o777 & ~mode)
    try:
        server.add_insecure_port(address.target)
    finally:
        os.umask(previous)
    cleanup.callback(_remove, path)


def _lock(path: str, cleanup: contextlib.AsyncExitStack) -> None:
    """Two hosts that start at once would both find the socket stale."""
    while True:
        fd = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        cleanup.callback(os.close, fd)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EADDRINUSE, "another host is using it") from None
        # A host that was just leaving may have removed the file that was locked.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(fd), os.stat(path)):
                cleanup.callback(_remove, path)
                return


def _is_live(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            return False
    return True


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
