"""The flags of `blockhost mcp --listen`, and the port that they open."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError
from blockhost.cli.http_options import parse_origins
from blockhost.cli.parameters import FILE, combine
from blockhost.server.addresses import Address

if TYPE_CHECKING:
    import ssl

    from blockhost.mcp.http import Port

_FILE: dict[str, Any] = {"type": FILE, "metavar": "FILE"}

# `--token-file`, `--tls-cert` and `--tls-key` are taken: they are for the host of `--connect`.
port_options = combine(
    click.option("--listen", metavar="HOST:PORT", help="Serve over HTTP, at the path /mcp."),
    click.option("--listen-token-file", help="The tokens that MCP clients must send.", **_FILE),
    click.option("--listen-tls-cert", help="Serve HTTPS: the certificate chain.", **_FILE),
    click.option("--listen-tls-key", help="Its private key.", **_FILE),
    click.option(
        "--cors-origin",
        multiple=True,
        metavar="ORIGIN",
        help="Let pages of this origin call that port. Repeatable.",
    ),
)


def open_port(flags: Mapping[str, Any]) -> "Port | None":
    """Opens the port, or returns None without `--listen`. Raises ConfigError."""
    if not flags["listen"]:
        for name in ("listen_token_file", "listen_tls_cert", "listen_tls_key", "cors_origin"):
            if flags[name]:
                flag = f"--{name.replace('_', '-')}"
                raise ConfigError(f"{flag} needs an HTTP port", "add --listen 127.0.0.1:8060")
        return None
    from blockhost.mcp.http import Port
    from blockhost.server.http.sockets import listen

    token_file = flags["listen_token_file"]
    address = listen_address(flags["listen"], token_file)
    origins = parse_origins(flags["cors_origin"])
    admits = _token_check(token_file) if token_file else None
    tls = _tls_context(flags["listen_tls_cert"], flags["listen_tls_key"])
    return Port(listen(address, "--listen"), address.host, origins, admits, tls)


def port_url(port: "Port") -> str:
    from blockhost.mcp.http import PATH

    return f"{'https' if port.tls else 'http'}://{Address(port.name, port.number)}{PATH}"


def listen_address(listen: str, token_file: Path | None) -> Address:
    """Returns the address of `--listen`. Raises ConfigError if strangers could use it."""
    address = Address.parse(listen)
    if address.path:
        raise ConfigError("--listen takes a TCP address", "such as 127.0.0.1:8060")
    if not (token_file or address.is_local()):
        raise ConfigError(
            f"anyone who can reach {address} could run blocks with your credentials",
            "add --listen-token-file, or listen on 127.0.0.1",
        )
    return address


def _token_check(token_file: Path) -> Callable[[str], bool]:
    """Returns a judge of `Authorization` headers, which reads the file again for each one."""
    from blockhost.host.identities import Identities, Proof
    from blockhost.model.callers import Caller

    identities = Identities(token_file, ())

    def admits(authorization: str) -> bool:
        identities.reload()
        return isinstance(identities.identify(Proof(authorization)), Caller)

    return admits


def _tls_context(cert: Path | None, key: Path | None) -> "ssl.SSLContext | None":
    """Returns a context that looks for a renewed certificate before each handshake."""
    if not (cert or key):
        return None
    if not (cert and key):
        hint = "give --listen-tls-cert and --listen-tls-key"
        raise ConfigError("TLS needs a certificate and its key", hint)
    from blockhost.server.grpc.tls import Certificates
    from blockhost.server.http.tls import server_context

    certificates = Certificates(cert, key, None)
    try:
        context = server_context(certificates)
    except ConfigError as error:  # Its hint names the flags of `serve`.
        raise ConfigError(error.message, "check --listen-tls-cert and --listen-tls-key") from None
    choose: Any = context.sni_callback

    def renew_and_choose(*handshake: object) -> None:
        certificates.reload()
        choose(*handshake)

    context.sni_callback = renew_and_choose
    return context
