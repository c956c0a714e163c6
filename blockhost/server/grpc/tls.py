"""The server's certificate, followed as it is renewed."""

import codecs
import logging
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from blockhost._errors import ConfigError

log = logging.getLogger("blockhost.server")


class Certificates:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self.cert, self.key, self.client_ca = cert, key, client_ca
        self.files = self._read()
        """Their contents. It becomes another list when they have been renewed."""
        self._problem = ""
        self._configure(self.files)

    def credentials(self) -> grpc.ServerCredentials:
        """For one port: gRPC uses up a configuration when it takes it."""
        served = self.files

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            """Called before each handshake. None keeps the configuration in use."""
            nonlocal served
            if served is self.files:
                return None
            served = self.files
            return self._configure(served)

        return grpc.dynamic_ssl_server_credentials(
            self._configure(served),
            renewed,  # type: ignore[arg-type]
            require_client_authentication=self.client_ca is not None,
        )

    def reload(self) -> None:
        """Renewal writes two files. Until they match, the old pair goes on serving."""
        try:
            files = self._read()
            if files != self.files:
                self._configure(files)
                self.files = files
                log.info("reloaded TLS certificate %s", self.cert)
            self._problem = ""
        except ConfigError as error:
            if error.message != self._problem:
                log.error("%s; keeping the certificate in use", error.message)
            self._problem = error.message

    def _read(self) -> list[bytes]:
        paths = filter(None, (self.cert, self.key, self.client_ca))
        try:
            return [path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in paths]
        except OSError as error:
            message = f"cannot read {error.filename}: {error.strerror}"
            raise ConfigError(message, "check the path and its permissions") from None

    def _configure(self, files: list[bytes]) -> grpc.ServerCertificateConfiguration:
        """Checks the files first: given bad ones, gRPC only fails every handshake."""
        cert, key, *authorities = files
        leaf = _certificates(cert, self.cert)[0]
        for bundle in authorities:
            _certificates(bundle, self.client_ca)
        try:
            public = load_pem_private_key(key, password=None).public_key()
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ConfigError(
                f"{self.key} is not a private key", "give an unencrypted key in PEM form"
            ) from None
        if public != leaf.public_key():
            raise ConfigError(
                f"{self.key} is not the key of {self.cert}",
                "the server's own certificate comes first in its file",
            )
        return grpc.ssl_server_certificate_configuration([(key, cert)], *authorities)


def _certificates(data: bytes, path: Path | None) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(data)
    except ValueError:
        raise ConfigError(f"{path} holds no certificate", "give it in PEM form") from None
