"""Decides whether a run may have a credential."""

import json
import shlex
import time
from collections.abc import Mapping
from typing import NamedTuple

from blockhost.host.references import Reference, input_matters, invalid_input, references
from blockhost.model.callers import Caller
from blockhost.model.catalog import BlockDescription
from blockhost.model.credential_fit import objection
from blockhost.model.credentials import Entry
from blockhost.model.outcome import ErrorCode, Failure, RunFailed
from blockhost.model.redaction import secrets_of
from blockhost.model.run import Input, RunSpec
from blockhost.secrets.errors import (
    CredentialAbsent,
    CredentialExpired,
    CredentialMalformed,
    CredentialUnavailable,
)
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


class _Choice(NamedTuple):
    """The credential that a request gives to one field."""

    reference: Reference
    entry: Entry
    is_inline: bool = False


class Grant:
    """The credentials that a run may have, ready to be handed over."""

    def __init__(self, block: BlockDescription, user_id: str, choices: list[_Choice]) -> None:
        for choice in choices:
            _check(block, user_id, choice)
        self.block = block
        self.user_id = user_id
        self.is_personal = any(choice.entry.owner is not None for choice in choices)
        """Whether it is only for runs with its `user_id`."""
        self.choices = choices
        stored = [choice.entry for choice in choices if not choice.is_inline]
        self.expiring = [entry for entry in stored if entry.expires_at is not None]
        credentials = {ref.field.name: entry.for_worker() for ref, entry, _ in choices}
        self.credentials_json = json.dumps(credentials) if credentials else ""
        self.secrets = tuple(s for fields in credentials.values() for s in secrets_of(fields))
        self.ids = tuple(choice.entry.id for choice in choices)
        self.audits = [_audit_fields("credential_used", choice.reference) for choice in choices]


class Keeper:
    """Hands out credentials to the runs that may have them."""

    def __init__(self, store: SecretStore | None) -> None:
        self._store = store
        self._entries: Mapping[str, Entry] = {}
        self._grants: dict[tuple[object, ...], Grant] = {}

    def grant_for(self, block: BlockDescription, spec: RunSpec, input: Input) -> Grant | None:
        """Returns the credentials that a request names, or raises RunFailed or LookupNeeded.

        The decision is reused while the store stays the same, unless a credential is inline.
        """
        given = spec.credentials
        if not (block.credential_fields or given or spec.inline_credentials):
            return None
        text = _text(input)
        if self._store and (entries := self._store.entries) is not self._entries:
            self._entries, self._grants = entries, {}
        if spec.inline_credentials or input_matters(block, text):
            return self._decide(block, spec, text)
        # The user is not part of the key, so that all users share the grant of a company's key.
        key = (block.name, spec.caller.credentials, *given.items())
        grant = self._grants.get(key)
        if (
            grant is None
            or grant.block is not block
            or (grant.is_personal and grant.user_id != spec.context.user_id)
        ):
            if len(self._grants) >= _REMEMBERED_GRANTS:
                self._grants.clear()
            grant = self._grants[key] = self._decide(block, spec, "")
        return grant

    async def look_up(self, block: BlockDescription, spec: RunSpec, input: Input) -> Grant:
        """Does what `grant_for` does, but asks the store for the ids that are not in memory."""
        choices = [
            _Choice(reference, inline or await self._find(block, reference), bool(inline))
            for reference, inline in _requested(block, spec, _text(input))
        ]
        return Grant(block, spec.context.user_id, choices)

    def entries_for(
        self, block: BlockDescription | None, caller: Caller, user_id: str
    ) -> list[Entry]:
        """Returns the caller's credentials in order of id.

        A block or a user, if given, narrows them to those that could serve it.
        """
        entries = [
            entry
            for entry in (self._store.entries.values() if self._store else ())
            if caller.may_use_credential(entry.id) and (not user_id or entry.serves(user_id))
        ]
        entries.sort(key=lambda entry: entry.id)
        if block is None:
            return entries
        fields = block.credential_fields
        return [e for e in entries if any(not objection(block, field, e) for field in fields)]

    def is_stale(self, grant: Grant) -> bool:
        return self._store is not None and any(map(self._store.needs_refresh, grant.expiring))

    async def refresh(self, grant: Grant, user_id: str) -> Grant:
        assert self._store
        choices = []
        for reference, entry, is_inline in grant.choices:
            try:
                fresh = entry if is_inline else await self._store.refresh(entry.id)
            except (CredentialExpired, CredentialUnavailable) as error:
                expired = isinstance(error, CredentialExpired)
                code = ErrorCode.CREDENTIAL_EXPIRED if expired else ErrorCode.CREDENTIAL_UNAVAILABLE
                raise CredentialFailed(reference, code, str(error)) from None
            choices.append(_Choice(reference, fresh, is_inline))
        # This checks them again: an issuer may grant fewer scopes, and the store may have changed.
        return Grant(grant.block, user_id, choices)

    def _decide(self, block: BlockDescription, spec: RunSpec, text: str) -> Grant:
        choices = [
            _Choice(reference, inline or self._in_memory(block, reference), bool(inline))
            for reference, inline in _requested(block, spec, text)
        ]
        return Grant(block, spec.context.user_id, choices)

    def _in_memory(self, block: BlockDescription, reference: Reference) -> Entry:
        if entry := self._entries.get(reference.id):
            return entry
        if self._store:
            raise LookupNeeded
        problem = (
            "but the host has no credentials; start it with --vault and --key-file, "
            "or with a --config that names some"
        )
        raise _not_found(block, reference, problem)

    async def _find(self, block: BlockDescription, reference: Reference) -> Entry:
        assert self._store
        try:
            entry = self._store.entries.get(reference.id) or await self._store.find(reference.id)
        except CredentialUnavailable as error:
            code = ErrorCode.CREDENTIAL_UNAVAILABLE
            raise CredentialFailed(reference, code, str(error)) from None
        except CredentialMalformed as error:
            raise _rejected(block, reference, str(error)) from None
        except CredentialAbsent as error:
            raise _not_found(block, reference, str(error)) from None
        if entry is None:
            command = f"blockhost vault set {shlex.quote(reference.id[:200])}"
            raise _not_found(
                block, reference, f"which is not in the vault; add it with `{command}`"
            )
        return entry


def _requested(
    block: BlockDescription, spec: RunSpec, text: str
) -> list[tuple[Reference, Entry | None]]:
    """Returns what the request names for each field, with the credential itself if it is inline.

    The caller's rights are checked here, before any store is asked, so that the answer is the same
    whether or not the id exists.
    """
    inline: dict[str, Entry] = {}
    if spec.inline_credentials:
        from blockhost.host.inline import inline_entries

        inline = inline_entries(spec.inline_credentials)
    for name in inline.keys() & spec.credentials.keys():
        raise invalid_input(name[:100], "it has both an id and an inline credential; give one")
    given = {**spec.credentials, **{name: entry.id for name, entry in inline.items()}}
    found = references(block, given, text)
    for reference in found:
        if reference.field.name not in inline and not spec.caller.may_use_credential(reference.id):
            problem = f'it is not among the credentials of caller "{spec.caller.name}"'
            raise _rejected(block, reference, problem)
    return [(reference, inline.get(reference.field.name)) for reference in found]


def _check(block: BlockDescription, user_id: str, choice: _Choice) -> None:
    reference, entry, is_inline = choice
    # This comes first, so that another user learns nothing about the credential.
    if not entry.serves(user_id):
        raise _rejected(block, reference, "it is not available to the run's context.user_id")
    if problem := objection(block, reference.field, entry, reference.choice):
        raise _rejected(block, reference, problem)
    if is_inline and entry.has_expired(time.time()):
        message = (
            f'the inline credential of field "{reference.field.name}" has expired; '
            "send a new one, since the host does not refresh a token that it cannot save"
        )
        raise CredentialFailed(reference, ErrorCode.CREDENTIAL_EXPIRED, message)


def _not_found(block: BlockDescription, reference: Reference, problem: str) -> CredentialFailed:
    message = f'block "{block.name}" needs credential "{reference.id[:200]}", {problem}'
    return CredentialFailed(reference, ErrorCode.CREDENTIAL_NOT_FOUND, message)


def _rejected(block: BlockDescription, reference: Reference, problem: str) -> CredentialFailed:
    message = f'block "{block.name}" cannot use credential "{reference.id[:256]}": {problem}'
    return CredentialFailed(reference, ErrorCode.CREDENTIAL_REJECTED, message)


def _text(input: Input) -> str:
    # The worker gets the bytes themselves, and rejects any that are not UTF-8.
    return input if isinstance(input, str) else str(input, "utf-8", "replace")


def _audit_fields(event: str, reference: Reference) -> dict[str, str]:
    return {"event": event, "credential": reference.id[:200], "field": reference.field.name}
