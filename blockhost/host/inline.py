"""Reads the credentials that a request carries itself."""

import dataclasses
import hmac
import json
import os
from collections.abc import Mapping

from blockhost._errors import UserError
from blockhost.host.references import invalid_input
from blockhost.model.credentials import INLINE_PREFIX, Entry
from blockhost.model.redaction import SECRET_FIELDS
from blockhost.secrets.documents import RULE_KEYS, entry_from
from blockhost.secrets.fields import parse_object

# The ids appear in logs. With a key that never leaves this process, a reader of the logs cannot
# use an id to test guesses at a password.
_ID_KEY = os.urandom(32)
_IDENTIFYING_FIELDS = (*SECRET_FIELDS, "username", "host", "headers")


def inline_entries(documents: Mapping[str, str]) -> dict[str, Entry]:
    """Returns the credentials by the name of their field, or raises RunFailed."""
    entries = {}
    for name, text in documents.items():
        try:
            entry = _entry(text)
        except UserError as error:
            problem = f"its inline credential is wrong: {error.explanation}"
            raise invalid_input(name[:100], problem) from None
        entries[name] = dataclasses.replace(entry, id=_id_of(entry))
    return entries


def _entry(text: str) -> Entry:
    document = parse_object(text.removeprefix("\ufeff"), "it")
    for key in ("id", *RULE_KEYS):
        if key in document:
            raise UserError(f'only a stored credential has "{key}"', "leave it out")
    return entry_from(INLINE_PREFIX, document)


def _id_of(entry: Entry) -> str:
    """Returns an id that is the same for the same secret.

    Blocks and limits tell credentials apart by id. If the caller chose it, one user could pass
    for another or for a stored credential.
    """
    identity = json.dumps([entry.fields.get(name) for name in _IDENTIFYING_FIELDS], sort_keys=True)
    return INLINE_PREFIX + hmac.digest(_ID_KEY, identity.encode(), "sha256")[:12].hex()
