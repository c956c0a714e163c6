"""Reads the tables `[credentials.ID]`."""

import json
from typing import Any

from blockhost._errors import UserError
from blockhost.cli.config.table import Table
from blockhost.model.credentials import TYPES, WORKER_FIELDS
from blockhost.model.redaction import SECRET_FIELDS
from blockhost.model.secret_sources import CredentialSpec, SecretSource
from blockhost.secrets.documents import RULE_KEYS, entry_from
from blockhost.secrets.sources import is_variable_name

_SOURCE_HINT = 'write { env = "NAME" } or { file = "PATH" }, and keep the secret there'
_REFRESH_KEYS = ("token_url", "client_id", "client_secret")


def read_credential(table: Table) -> CredentialSpec:
    types_hint = f"the types are {', '.join(TYPES)}"
    kind = table.text("type", types_hint)
    fields = WORKER_FIELDS.get(kind) or [name for each in WORKER_FIELDS.values() for name in each]
    for key in _REFRESH_KEYS:
        if kind == "oauth2" and key in table.values:
            problem = "is for refreshing, and the host could not save the new token here"
            raise table.error(key, problem, "keep this credential in the vault or in a store")
    table.allow_only(("provider", "type", "title", *RULE_KEYS, *dict.fromkeys(fields), "metadata"))
    if kind not in TYPES:
        raise table.error(
            "type", "is not a type of credential" if kind else "is missing", types_hint
        )
    if table.get("allowed_blocks", list) == []:
        raise table.error("allowed_blocks", "is empty", "to allow every block, leave it out")
    spec = CredentialSpec(table.name, {key: _value(table, key) for key in table.values})
    _check(table, spec)
    return spec


def source_at(table: Table, key: str) -> SecretSource:
    """Reads a key that says where a secret is, and refuses one that holds the secret itself."""
    if key not in table.values:
        raise table.error(key, "is missing", _SOURCE_HINT)
    if not isinstance(table.values[key], dict):
        raise table.error(key, "must say where the secret is, and not hold it", _SOURCE_HINT)
    inner = table.table(key)
    inner.allow_only(("env", "file"))
    env, file = inner.text("env", _SOURCE_HINT), inner.text("file", _SOURCE_HINT)
    if bool(env) == bool(file):
        raise table.error(key, "needs either env or file", _SOURCE_HINT)
    if env and not is_variable_name(env):
        raise inner.error("env", "is not the name of a variable", "write the name, with no $")
    return SecretSource(env, file and table.resolve(file))


def _value(table: Table, key: str) -> Any:
    value = table.values[key]
    if key == "headers":
        headers = table.table(key, 'write headers = { Authorization = { env = "NAME" } }')
        return {name: source_at(headers, name) for name in headers.values}
    if key in SECRET_FIELDS or (key == "username" and isinstance(value, dict)):
        # Some services take a key as the user name, with no password.
        return "" if (key, value) == ("password", "") else source_at(table, key)
    return value


def _check(table: Table, spec: CredentialSpec) -> None:
    """Checks all that can be checked without the secrets, which `list` and `test` do not need."""
    try:
        document = spec.filled(lambda _: "secret")
        json.dumps(document, allow_nan=False)
        entry_from(spec.id, document)
    except UserError as error:
        raise table.error(None, f"is wrong: {error.message}", error.hint) from None
    except (TypeError, ValueError):
        problem = "has a date or a number that JSON cannot carry"
        raise table.error(None, problem, "give a time in Unix seconds") from None
