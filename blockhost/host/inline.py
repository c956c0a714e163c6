"""Reads the credentials that a request carries itself."""

import dataclasses
import hmac
import json
import os
from collections.abc import Mapping

import msgspec

from blockhost._errors import UserError
from blockhost.host.references import invalid_input
from blockhost.model.credentials import INLINE_PREFIX, Entry
from blockhost.model.redaction import SECRET_FIELDS
from blockhost.secrets.documents import entry_from

# The ids appear in logs. With a key that never leaves this process, a reader of the logs cannot
# use an id to test guesses at a password.
_ID_KEY = os.urandom(32)
_IDENTIFYING_FIELDS = (*SECRET_FIELDS, "username", "host", "headers")


def inline_entries(documents: Mapping[str, str]) -> dict[str, Entry]:
    """Returns the credentials by the name of their field, or raises RunFailed."""
    entries = {}
    for name, text in documents.items():
        try:
            entry = entry_from("", _parse(text))
        except UserError as error:
            problem = "; ".join(filter(None, (error.message, error.hint)))
            raise invalid_input(name[:100], f"its inline credential is wrong: {problem}") from None
        entries[name] = dataclasses.replace(entry, id=_id_of(entry))
    return entries


def _parse(text: str) -> dict[str, object]:
    try:
        document = msgspec.json.decode(text)
        json.dumps(document)  # This is how it travels to the worker, and it fails at less depth.
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise UserError('it must be a JSON object of "provider", "type" and the fields of the type')
    return document


def _id_of(entry: Entry) -> str:
    """Returns an id that is the same for the same secret.

    Blocks and limits tell credentials apart by id. If the caller chose it, one user could pass
    for another or for a stored credential.
    """
    identity = json.dumps([entry.fields.get(name) for name in _IDENTIFYING_FIELDS], sort_keys=True)
    return INLINE_PREFIX + hmac.digest(_ID_KEY, identity.encode(), "sha256")[:12].hex()
