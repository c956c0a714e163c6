"""How a credential is laid out as the keys of one secret."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from blockhost._errors import UserError
from blockhost.model.credentials import Entry
from blockhost.secrets.documents import entry_from
from blockhost.secrets.errors import CredentialMalformed

CLAIM_KEY = "refreshing"
"""While a host refreshes the token, this key names that host."""

# `vault kv put key=value` and the server's web page store every value as a string.
_NOT_STRINGS = (
    "access_token_expires_at",
    "access_token_lifetime",
    "allowed_blocks",
    "expires_at",
    "headers",
    "is_managed",
    "metadata",
    "refresh_token_expires_at",
    "refreshed_at",
    "scopes",
)


def entry_of(entry_id: str, data: Mapping[str, Any]) -> Entry:
    """Returns the credential that a secret holds, or raises CredentialMalformed."""
    document = {key: _typed(key, value) for key, value in data.items() if key != CLAIM_KEY}
    refreshed_at = document.pop("refreshed_at", None)
    try:
        entry = entry_from(entry_id, document)
    except UserError as error:
        raise CredentialMalformed(
            f"its secret in the store is wrong: {error.explanation}"
        ) from None
    if type(refreshed_at) is not int:
        return entry
    return dataclasses.replace(entry, fields={**entry.fields, "refreshed_at": refreshed_at})


def _typed(key: str, value: Any) -> Any:
    if key not in _NOT_STRINGS or not isinstance(value, str):
        return value
    is_list = key in ("allowed_blocks", "scopes")
    if is_list and not value.lstrip().startswith("["):
        return value.replace(",", " ").split()
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    return value
