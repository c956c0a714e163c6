"""Gives the HTTP port the certificate that gRPC serves, and follows it as it is renewed."""

import logging
import ssl

from blockhost._errors import ConfigError
from blockhost.server.grpc.tls import Certificates

log = logging.getLogger("blockhost.server")


def server_context(certificates: Certificates) -> ssl.SSLContext:
    served = certificates.files
    try:
        first = current = _load(certificates)
    except OSError as error:
        hint = "check --tls-cert, --tls-key and --tls-client-ca"
        raise ConfigError(f"cannot serve HTTP with this certificate: {error}", hint) from None

    def choose(connection: ssl.SSLObject, *_: object) -> None:
        """Runs at the start of every handshake, whether or not the client names a server."""
        nonlocal served, current
        if served is not (files := certificates.files):
            try:
                current, served = _load(certificates), files
            except OSError as error:
                log.error("cannot serve HTTP with the new certificate: %s", error)
        if current is not first:
            connection.context = current

    first.sni_callback = choose
    return first


def _load(certificates: Certificates) -> ssl.SSLContext:
    """Reads the files again, because Python takes a key only from a file."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.cert, certificates.key, password="")
    context.set_alpn_protocols(["http/1.1"])
    if certificates.client_ca:
        context.load_verify_locations(certificates.client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
        # A resumed session would skip the check against an authority that has been replaced.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
    return context
