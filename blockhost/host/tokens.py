"""A file of bearer tokens, followed as it changes."""

import hashlib
import logging
from pathlib import Path

from blockhost._errors import ConfigError
from blockhost._secret_files import read_secret_lines

log = logging.getLogger("blockhost.server")


class TokenFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.digests = self._read()
        self._problem = ""

    def _read(self) -> frozenset[bytes]:
        lines = read_secret_lines(self.path, "token file")
        if not all(line.isascii() and line.isprintable() for line in lines):
            raise ConfigError(
                f"token file {self.path} has characters that gRPC metadata cannot carry",
                "make a token with `openssl rand -hex 32`",
            )
        return frozenset(map(digest_of, lines))

    def reload(self) -> bool:
        """Reads the file again, and returns whether its tokens have changed.

        While it is missing or empty, the earlier tokens stay valid.
        """
        try:
            digests = self._read()
        except ConfigError as error:
            if error.message != self._problem:
                log.error("%s; keeping the tokens that it held before", error.message)
            self._problem = error.message
            return False
        has_changed = digests != self.digests
        if has_changed:
            log.info("reloaded token file %s", self.path)
        self.digests, self._problem = digests, ""
        return has_changed


def digest_of(token: str) -> bytes:
    """Returns what is compared in place of the token, so that timing tells nothing about it."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
