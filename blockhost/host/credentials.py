"""Decides whether a run may have a credential."""

import json
import shlex
from collections.abc import Mapping

from blockhost.host.references import Reference, input_matters, references
from blockhost.model.catalog import BlockDescription
from blockhost.model.credential_fit import objection
from blockhost.model.credentials import Entry
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.redaction import secrets_of
from blockhost.model.run import Input, RunSpec
from blockhost.secrets.errors import CredentialExpired, CredentialUnavailable
from blockhost.secrets.store import SecretStore

_REMEMBERED_GRANTS = 4096


class CredentialFailed(RunFailed):
    def __init__(self, reference: Reference, code: ErrorCode, message: str) -> None:
        super().__init__(Failure(code, message, retryable=code is ErrorCode.CREDENTIAL_UNAVAILABLE))
        self.audit = {**_audit_fields("credential_refused", reference), "code": code.name}


class LookupNeeded(RunFailed):
    """The request names an id that is not in memory. `Keeper.look_up` has the answer."""

    def __init__(self) -> None:
        super().__init__(Failure(ErrorCode.CREDENTIAL_NOT_FOUND, "a credential is not in memory"))


class Grant:
    """The credentials that a run may have, ready to be handed over."""

    def __init__(self, block: BlockDescription, entries: list[tuple[Reference, Entry]]) -> None:
        for reference, entry in entries:
            if problem := objection(block, reference.field, entry, reference.choice):
                message = f'block "{block.name}" cannot use credential "{entry.id}": {problem}'
                raise CredentialFailed(reference, ErrorCode.CREDENTIAL_REJECTED, message)
        self.block = block
        self.entries = entries
        self.expiring = [entry for _, entry in entries if entry.expires_at is not None]
        credentials = {ref.field.name: entry.for_worker() for ref, entry in entries}
        self.credentials_json = json.dumps(credentials) if credentials else ""
        self.secrets = tuple(s for fields in credentials.values() for s in secrets_of(fields))
        self.ids = tuple(entry.id for _, entry in entries)
        self.audits = [_audit_fields("credential_used", reference) for reference, _ in entries]


class Keeper:
    """Hands out the credentials of a secret store to the runs that may have them."""

    def __init__(self, store: SecretStore | None) -> None:
        self._store = store
        self._entries: Mapping[str, Entry] = {}
        self._grants: dict[tuple[object, ...], Grant] = {}

    def grant_for(self, block: BlockDescription, spec: RunSpec, input: Input) -> Grant | None:
        """Returns the credentials that a request names, or raises RunFailed or LookupNeeded.

        The decision is reused while the store stays the same.
        """
        given = spec.credentials
        if not (block.credential_fields or given):
            return None
        text = _text(input)
        if self._store and self._store.entries is not self._entries:
            self._entries, self._grants = self._store.entries, {}
        if input_matters(block, text):
            return self._decide(block, given, text)
        key = (block.name, *given.items())
        grant = self._grants.get(key)
        if grant is None or grant.block is not block:
            if len(self._grants) >= _REMEMBERED_GRANTS:
                self._grants.clear()
            grant = self._grants[key] = self._decide(block, given, "")
        return grant

    async def look_up(self, block: BlockDescription, spec: RunSpec, input: Input) -> Grant:
        """Does what `grant_for` does, but asks the store for the ids that are not in memory."""
        assert self._store
        entries = []
        for reference in references(block, spec.credentials, _text(input)):
            try:
                entry = self._store.entries.get(reference.id) or await self._store.find(
                    reference.id
                )
            except CredentialUnavailable as error:
                code = ErrorCode.CREDENTIAL_UNAVAILABLE
                raise CredentialFailed(reference, code, str(error)) from None
            if entry is None:
                raise self._not_found(block, reference)
            entries.append((reference, entry))
        return Grant(block, entries)

    def entries_for(self, block: BlockDescription | None) -> list[Entry]:
        """Returns the credentials in order of id: all, or those that the block could be given."""
        entries = sorted(self._store.entries.values(), key=lambda e: e.id) if self._store else []
        if block is None:
            return entries
        fields = block.credential_fields
        return [e for e in entries if any(not objection(block, field, e) for field in fields)]

    def is_stale(self, grant: Grant) -> bool:
        return self._store is not None and any(map(self._store.needs_refresh, grant.expiring))

    async def refresh(self, grant: Grant) -> Grant:
        assert self._store
        entries = []
        for reference, entry in grant.entries:
            try:
                entries.append((reference, await self._store.refresh(entry.id)))
            except (CredentialExpired, CredentialUnavailable) as error:
                expired = isinstance(error, CredentialExpired)
                code = ErrorCode.CREDENTIAL_EXPIRED if expired else ErrorCode.CREDENTIAL_UNAVAILABLE
                raise CredentialFailed(reference, code, str(error)) from None
        # This checks them again: an issuer may grant fewer scopes, and the store may have changed.
        return Grant(grant.block, entries)

    def _decide(self, block: BlockDescription, given: Mapping[str, str], text: str) -> Grant:
        wanted = references(block, given, text)
        return Grant(block, [(reference, self._entry(block, reference)) for reference in wanted])

    def _entry(self, block: BlockDescription, reference: Reference) -> Entry:
        if entry := self._entries.get(reference.id):
            return entry
        raise LookupNeeded if self._store else self._not_found(block, reference)

    def _not_found(self, block: BlockDescription, reference: Reference) -> CredentialFailed:
        name = reference.id[:200]
        command = f"blockhost vault set {shlex.quote(name)}"
        problem = f"which is not in the vault; add it with `{command}`"
        if self._store is None:
            problem = "but the host has no vault; start it with --vault and --key-file"
        message = f'block "{block.name}" needs credential "{name}", {problem}'
        return CredentialFailed(reference, ErrorCode.CREDENTIAL_NOT_FOUND, message)


def _text(input: Input) -> str:
    # The worker gets the bytes themselves, and rejects any that are not UTF-8.
    return input if isinstance(input, str) else str(input, "utf-8", "replace")


def _audit_fields(event: str, reference: Reference) -> dict[str, str]:
    return {"event": event, "credential": reference.id[:200], "field": reference.field.name}
