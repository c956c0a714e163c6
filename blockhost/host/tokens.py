"""The bearer tokens that callers may present."""

import hashlib
import hmac
import logging
from pathlib import Path

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_lines

log = logging.getLogger("blockhost.server")


class Tokens:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests = self._read()
        self._problem = ""

    def _read(self) -> list[bytes]:
        lines = read_secret_lines(self._path, "token file")
        if not all(line.isascii() and line.isprintable() for line in lines):
            raise ConfigError(
                f"token file {self._path} has characters that gRPC metadata cannot carry",
                "make a token with `openssl rand -hex 32`",
            )
        return [_digest(line) for line in lines]

    def reload(self) -> None:
        """Reads the file again. While it is missing or empty, the earlier tokens stay valid."""
        try:
            digests = self._read()
        except ConfigError as error:
            if error.message != self._problem:
                log.error("%s; keeping the tokens that it held before", error.message)
            self._problem = error.message
            return
        if digests != self._digests:
            log.info("reloaded token file %s", self._path)
        self._digests, self._problem = digests, ""

    def admit(self, authorization: str) -> bool:
        """Returns whether this value of the `authorization` header holds one of the tokens."""
        scheme, _, token = authorization.partition(" ")
        given = _digest(token.strip())
        # Digests have one length and all are compared, so timing tells nothing.
        matches = [hmac.compare_digest(given, known) for known in self._digests]
        return scheme.lower() == "bearer" and any(matches)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
