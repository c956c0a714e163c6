"""Makes a credential from one object that holds its provider, its type and its fields."""

from collections.abc import Mapping
from typing import Any

from blockhost._errors import UserError
from blockhost.model.credentials import Entry
from blockhost.secrets.fields import checked_entry

RULE_KEYS = ("owner", "allowed_blocks")
"""The keys that say who may use a credential."""


def entry_from(entry_id: str, document: Mapping[str, Any]) -> Entry:
    """Returns the credential, or raises UserError. No error message quotes a value."""
    fields = dict(document)
    for key in ("provider", "type"):
        if fields.get(key) is None:
            raise UserError(f'the credential has no "{key}"')
    provider, kind, title = fields.pop("provider"), fields.pop("type"), fields.pop("title", None)
    owner, blocks = fields.pop("owner", None), fields.pop("allowed_blocks", [])
    if not isinstance(blocks, list):
        raise UserError('"allowed_blocks" must be a list of names')
    return checked_entry(
        entry_id, provider, kind, fields, title=title, owner=owner, allowed_blocks=blocks
    )


def document_of(entry: Entry) -> dict[str, Any]:
    """Returns the object from which `entry_from` makes this credential."""
    optional = {
        "title": entry.title,
        "owner": entry.owner,
        "allowed_blocks": list(entry.allowed_blocks),
    }
    given = {key: value for key, value in optional.items() if value}
    return {"provider": entry.provider, "type": entry.type, **given, **entry.fields}
