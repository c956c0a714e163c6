"""Adds, replaces and removes credentials for the callers that may."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from blockhost._errors import UserError
from blockhost._secret_files import MAX_SECRET_FILE_BYTES
from blockhost.host import admission
from blockhost.host.logs import Log
from blockhost.model.callers import Caller
from blockhost.model.channel import Channel
from blockhost.model.credentials import Entry
from blockhost.model.run import Refusal, RefusalReason
from blockhost.secrets.errors import CredentialUnavailable, UnfitId
from blockhost.secrets.fields import check_name, checked_entry, parse_object
from blockhost.secrets.store import SecretStore

T = TypeVar("T")

_NO_VAULT = Refusal(
    RefusalReason.FAILED_PRECONDITION,
    "the host has no vault to keep credentials in; start it with --vault and --key-file",
)


class CredentialWrites:
    def __init__(
        self,
        store: SecretStore | None,
        log: Log,
        deny: Callable[[Caller, str], Refusal],
        is_draining: Callable[[], bool],
    ) -> None:
        self._store = store
        self._log = log
        self._deny = deny
        self._is_draining = is_draining
        self._writing: set[asyncio.Task[object]] = set()

    async def put(
        self,
        caller: Caller,
        channel: Channel,
        *,
        id: str,
        provider: str,
        type: str,
        fields_json: str,
        title: str = "",
        owner: str = "",
        allowed_blocks: Sequence[str] = (),
    ) -> Entry | Refusal:
        """Stores a credential in place of any with its id, and returns it once it is in effect."""
        if refusal := self._objection(caller, id):
            return refusal
        if refusal := admission.refusal_of_secrets(channel, "a credential"):
            return self._deny(caller, refusal.message)
        try:
            entry = checked_entry(
                id,
                provider,
                type,
                _fields_of(fields_json),
                title=title,
                owner=owner or None,
                allowed_blocks=allowed_blocks,
            )
        except UserError as error:
            return admission.invalid(error.explanation)

        async def write(store: SecretStore) -> Entry:
            await store.put(entry)
            self._audit("credential_stored", caller, id, {"owner": owner} if owner else {})
            return entry

        return await self._write(write, id)

    async def delete(self, caller: Caller, id: str) -> Refusal | None:
        """Removes a credential, and returns once no new run can get it."""
        if refusal := self._objection(caller, id):
            return refusal

        async def write(store: SecretStore) -> Refusal | None:
            if not await store.delete(id):
                return Refusal(RefusalReason.NOT_FOUND, f'there is no credential "{id}"')
            self._audit("credential_deleted", caller, id, {})
            return None

        return await self._write(write, id)

    def _objection(self, caller: Caller, id: str) -> Refusal | None:
        if not caller.manage_credentials:
            who = f'caller "{caller.name}"' if caller.name else "this caller"
            return self._deny(
                caller,
                f"{who} may not change credentials; that needs `manage_credentials = true` "
                "in a [callers.NAME] table of the host's --config file",
            )
        try:
            check_name(id, "the id")
        except UserError as error:
            return admission.invalid(error.message)
        if not caller.may_use_credential(id):
            message = f'credential "{id}" is not among the credentials of caller "{caller.name}"'
            return self._deny(caller, message)
        if self._is_draining():
            return Refusal(RefusalReason.UNAVAILABLE, "the host is shutting down")
        return None

    async def _write(self, write: Callable[[SecretStore], Awaitable[T]], id: str) -> T | Refusal:
        store = self._store
        if store is None:
            return _NO_VAULT

        async def attempt() -> T | Refusal:
            try:
                return await write(store)
            except CredentialUnavailable as error:
                refusal = Refusal(RefusalReason.UNAVAILABLE, str(error))
            except UnfitId as error:
                return admission.invalid(error.explanation)
            except UserError as error:
                refusal = Refusal(RefusalReason.FAILED_PRECONDITION, error.explanation)
            fields = {"credential": id, "error": refusal.message}
            self._log.write(logging.ERROR, "could not change a credential", fields)
            return refusal

        # The write goes on if its call is cancelled, and must still get its audit line.
        task = asyncio.create_task(attempt())
        self._writing.add(task)
        task.add_done_callback(self._writing.discard)
        return await asyncio.shield(task)

    def _audit(self, event: str, caller: Caller, id: str, more: dict[str, str]) -> None:
        if self._log.level <= logging.WARNING:
            fields = {"event": event, "credential": id, **caller.log_fields(), **more}
            self._log.write(logging.INFO, event.replace("_", " "), fields)


def _fields_of(text: str) -> dict[str, object]:
    if len(text.encode(errors="replace")) > MAX_SECRET_FILE_BYTES:
        raise UserError("fields_json is larger than 1 MiB, the limit for a credential")
    return parse_object(text.removeprefix("\ufeff"), "fields_json")
