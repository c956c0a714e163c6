"""Decides whether a run may have a credential, and leaves an audit line either way."""

import logging
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from blockhost.catalog.model import BlockDescription, CredentialField
from blockhost.engine.outcome import ErrorCode, Failure, Refused
from blockhost.sdk.hosts import host_matches
from blockhost.server.references import Reference
from blockhost.vault.entry import Entry

if TYPE_CHECKING:
    from blockhost.vault.live import LiveVault

Audit = Callable[[int, str, dict[str, Any]], None]


class Grants:
    """The credentials of one run."""

    def __init__(self, vault: "LiveVault | None", block: BlockDescription, audit: Audit) -> None:
        self._vault = vault
        self._block = block
        self._audit = audit
        self._granted: list[tuple[Reference, Entry]] = []

    def check(self, wanted: list[Reference]) -> bool:
        """Raises Refused. Returns whether `refresh` has to be awaited."""
        vault, stale = self._vault, False
        for reference in wanted:
            entry = vault.entries.get(reference.id) if vault else None
            if vault is None or entry is None:
                raise self._refuse(
                    reference, ErrorCode.CREDENTIAL_NOT_FOUND, self._missing(reference)
                )
            self._enforce(reference, entry)
            self._granted.append((reference, entry))
            stale = stale or vault.needs_refresh(entry)
        return stale

    async def refresh(self) -> None:
        from blockhost.vault.errors import CredentialExpired, CredentialUnavailable

        assert self._vault
        for index, (reference, entry) in enumerate(self._granted):
            try:
                entry = await self._vault.refresh(entry.id)
            except CredentialExpired as error:
                raise self._refuse(reference, ErrorCode.CREDENTIAL_EXPIRED, str(error)) from None
            except CredentialUnavailable as error:
                raise self._refuse(
                    reference, ErrorCode.CREDENTIAL_UNAVAILABLE, str(error)
                ) from None
            # An issuer may grant fewer scopes than before, and the vault may have changed.
            self._enforce(reference, entry)
            self._granted[index] = (reference, entry)

    def hand_over(self) -> dict[str, dict[str, Any]]:
        """The plain fields for the worker, by keyword."""
        for reference, _ in self._granted:
            fields = {"event": "credential_used", **_audit_fields(reference)}
            self._audit(logging.INFO, "credential used", fields)
        return {reference.field.name: entry.for_worker() for reference, entry in self._granted}

    def _enforce(self, reference: Reference, entry: Entry) -> None:
        problem = objection(self._block, reference.field, entry) or _mismatch(reference, entry)
        if problem:
            message = f'block "{self._block.name}" cannot use credential "{entry.id}": {problem}'
            raise self._refuse(reference, ErrorCode.CREDENTIAL_REJECTED, message)

    def _missing(self, reference: Reference) -> str:
        name = reference.id[:200]
        needs = f'block "{self._block.name}" needs credential "{name}"'
        if self._vault is None:
            return f"{needs}, but the host has no vault; start it with --vault and --key-file"
        command = f"blockhost vault set {shlex.quote(name)}"
        return f"{needs}, which is not in the vault; add it with `{command}`"

    def _refuse(self, reference: Reference, code: ErrorCode, message: str) -> Refused:
        fields = {"event": "credential_refused", **_audit_fields(reference), "code": code.name}
        self._audit(logging.WARNING, "credential refused", fields)
        return Refused(Failure(code, message, retryable=code is ErrorCode.CREDENTIAL_UNAVAILABLE))


def _audit_fields(reference: Reference) -> dict[str, str]:
    return {"credential": reference.id[:200], "field": reference.field.name}


def objection(block: BlockDescription, field: CredentialField, entry: Entry) -> str:
    """Why no input could make the entry fit the field, or ""."""
    allowed = entry.allowed_blocks
    if allowed and block.name not in allowed and block.id not in allowed:
        return "it is not allowed for this block; see `blockhost vault set --allow-block`"
    if field.providers and entry.provider not in field.providers:
        return f'its provider is "{entry.provider}", and the block takes {_either(field.providers)}'
    if field.types and entry.type not in field.types:
        return f'its type is "{entry.type}", and the block takes {_either(field.types)}'
    if entry.type == "oauth2" and (missing := sorted({*field.scopes} - {*entry.scopes})):
        return f"it lacks the scopes {', '.join(missing)}"
    return ""


def _mismatch(reference: Reference, entry: Entry) -> str:
    """Why the entry does not fit this run's input, or ""."""
    field, choice = reference.field, reference.choice
    if field.discriminator_mapping and choice is not None:
        provider = field.discriminator_mapping[choice]
        if entry.provider != provider:
            return f'its provider is "{entry.provider}", and "{choice}" needs "{provider}"'
    elif field.discriminator and entry.host and choice and not host_matches(entry.host, choice):
        return (
            f'it is only for {entry.host}, which the input "{field.discriminator}" does not match'
        )
    return ""


def _either(options: list[str]) -> str:
    return " or ".join(f'"{option}"' for option in options)
