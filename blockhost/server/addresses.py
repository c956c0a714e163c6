"""The addresses that a host listens on."""

import ipaddress
import socket
from urllib.parse import quote

from msgspec import Struct

from blockhost._errors import ConfigError

DEFAULT_ADDRESS = "127.0.0.1:50051"

_FORMS = "write HOST:PORT, such as 127.0.0.1:50051 or [::1]:0, or unix:PATH"
# What fits in `sun_path` on Linux.
_MAX_SOCKET_PATH = 107


class Address(Struct, frozen=True):
    host: str = ""
    port: int = 0
    path: str = ""
    """Set for a unix socket."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        if text.startswith("unix:"):
            path = text.removeprefix("unix:").removeprefix("//")
            if not 0 < len(path.encode(errors="replace")) <= _MAX_SOCKET_PATH:
                raise ConfigError(
                    f'"{text}" cannot name a socket', f"use a path of 1 to {_MAX_SOCKET_PATH} bytes"
                )
            return cls(path=path)
        host, colon, port = text.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and int(port) < 65536) or "/" in host:
            raise ConfigError(f'"{text}" is not an address', _FORMS)
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def target(self) -> str:
        """As gRPC wants it, which reads a socket's path as part of a URL."""
        return f"unix:{quote(self.path)}" if self.path else str(self)

    def resolve(self) -> list[tuple[socket.AddressFamily, str]]:
        # Given text, Python loads its codec for international names, and Unicode's tables with it.
        host = self.host.encode() if self.host.isascii() else self.host
        try:
            found = socket.getaddrinfo(host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f'cannot resolve "{self.host}": {error}', _FORMS) from None
        return [(family, str(address[0])) for family, _, _, _, address in found]

    def is_local(self) -> bool:
        """Whether only this machine can connect."""
        return bool(self.path) or all(
            ipaddress.ip_address(ip).is_loopback for _, ip in self.resolve()
        )
