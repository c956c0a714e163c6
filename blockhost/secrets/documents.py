"""Makes a credential from one object that holds its provider, its type and its fields."""

from collections.abc import Mapping
from typing import Any

from blockhost._errors import UserError
from blockhost.model.credentials import TYPES, Entry
from blockhost.secrets.fields import check_fields, check_name


def entry_from(entry_id: str, document: Mapping[str, Any]) -> Entry:
    """Returns the credential, or raises UserError. No error message quotes a value."""
    fields = dict(document)
    for key in ("provider", "type"):
        if fields.get(key) is None:
            raise UserError(f'the credential has no "{key}"')
    provider = check_name(fields.pop("provider"), '"provider"')
    kind, title = fields.pop("type"), fields.pop("title", None)
    if kind not in TYPES:
        raise UserError(f'"type" must be one of {", ".join(TYPES)}')
    title = None if title in (None, "") else check_name(title, '"title"')
    return Entry(entry_id, provider, kind, check_fields(kind, fields), title)
