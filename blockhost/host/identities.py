"""Decides who makes a call, from its token and its client certificate."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from blockhost._errors import ConfigError
from blockhost.host.tokens import TokenFile, digest_of
from blockhost.model.callers import ANYONE, Caller
from blockhost.model.config_file import CallerSpec
from blockhost.model.run import Refusal, RefusalReason

log = logging.getLogger("blockhost.server")

_RECHECK_SECONDS = 0.5


def _unknown(message: str) -> Refusal:
    return Refusal(RefusalReason.UNAUTHENTICATED, message)


_NO_TOKEN = _unknown('the token is missing or wrong; send the header "authorization: Bearer ..."')
_SHARED_TOKEN = _unknown("the token is in two of the host's token files, so it identifies nobody")
_NO_NAME = _unknown("no name in the client certificate is that of a caller, and no token was sent")
_TWO_NAMES = _unknown("the client certificate has the names of several callers")
_DISAGREE = _unknown("the token and the client certificate belong to different callers; send one")
_REASSIGNED = _unknown("the token now belongs to another caller")


class Proof(NamedTuple):
    """What a call shows of who makes it."""

    authorization: str = ""
    """The value of its `authorization` header."""
    certificate: bytes = b""
    """The client certificate that TLS has verified, as PEM or DER."""


class Identities:
    def __init__(self, token_file: Path | None, callers: Iterable[CallerSpec]) -> None:
        """Reads the token files. Raises ConfigError if one is unusable, or two share a token."""
        self._files = [(TokenFile(token_file), ANYONE)] if token_file else []
        self._by_name: dict[str, Caller] = {}
        for spec in callers:
            if spec.token_file:
                self._files.append((TokenFile(Path(spec.token_file)), spec.caller))
            else:
                self._by_name[spec.certificate] = spec.caller
        self.required = bool(self._files or self._by_name)
        """Whether calls need an identity. If not, every call is made by ANYONE."""
        self.uses_certificates = bool(self._by_name)
        self._by_digest, clashes = self._index()
        if clashes:
            raise ConfigError(clashes[0], "give each caller its own: `openssl rand -hex 32`")

    def identify(self, proof: Proof) -> Caller | Refusal:
        if not self.required:
            return ANYONE
        holder = self._holder(proof.authorization) if proof.authorization else None
        if isinstance(holder, Refusal) or not (self._by_name and proof.certificate):
            return holder or _NO_TOKEN
        from blockhost.host.certificate_names import names_in

        named = [self._by_name[n] for n in names_in(proof.certificate) if n in self._by_name]
        if not named:
            return holder or _NO_NAME
        if len(named) > 1:
            return _TWO_NAMES
        # A token of --token-file names nobody, so it cannot contradict the certificate.
        return named[0] if holder is None or holder is ANYONE else _DISAGREE

    async def revoked(self, proof: Proof, caller: Caller) -> Refusal:
        """Waits until the proof no longer identifies this caller, and returns why."""
        while (found := self.identify(proof)) is caller:
            await asyncio.sleep(_RECHECK_SECONDS)
        return found if isinstance(found, Refusal) else _REASSIGNED

    def reload(self) -> None:
        """Reads the token files again. It may be called from another thread."""
        changed = [file for file, _ in self._files if file.reload()]
        if changed:
            self._by_digest, clashes = self._index()
            for clash in clashes:
                log.error("%s; that token is refused until it is in only one", clash)

    def _holder(self, authorization: str) -> Caller | Refusal:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return _NO_TOKEN
        return self._by_digest.get(digest_of(token.strip()), _NO_TOKEN)

    def _index(self) -> tuple[dict[bytes, Caller | Refusal], list[str]]:
        """Returns whom each token identifies, and a message for each two files that share one."""
        holders: dict[bytes, Caller | Refusal] = {}
        first_seen: dict[bytes, str] = {}
        clashes = set()
        for file, caller in self._files:
            whose = f'caller "{caller.name}"' if caller.name else "--token-file"
            place = f"{file.path} ({whose})"
            for digest in file.digests:
                earlier = first_seen.setdefault(digest, place)
                holders[digest] = caller if earlier == place else _SHARED_TOKEN
                if earlier != place:
                    clashes.add(f"{earlier} and {place} hold the same token")
        return holders, sorted(clashes)
