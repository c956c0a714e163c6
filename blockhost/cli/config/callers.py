"""Reads the tables `[callers.NAME]`."""

from collections.abc import Iterable
from pathlib import Path

from blockhost._errors import ConfigError
from blockhost.cli.config.table import Table
from blockhost.model.callers import Caller
from blockhost.model.config_file import CallerSpec

_KEYS = ("token_file", "certificate", "blocks", "credentials", "approve", "manage_credentials")
_IDENTITY_HINT = 'write token_file = "NAME.token", or certificate = "a name in its certificate"'


def read_caller(table: Table) -> CallerSpec:
    table.allow_only(_KEYS)
    # The name becomes part of log lines, and of the keys under which its data is stored.
    table.check_name("a caller")
    token_file = table.text("token_file", _IDENTITY_HINT)
    certificate = table.text("certificate", _IDENTITY_HINT)
    if bool(token_file) == bool(certificate):
        raise table.error(None, "needs either token_file or certificate", _IDENTITY_HINT)
    caller = Caller(
        name=table.name,
        blocks=_patterns(table, "blocks", '["Send*"]'),
        credentials=_patterns(table, "credentials", '["billing-*"]'),
        approve=table.get("approve", bool) is not False,
        manage_credentials=bool(table.get("manage_credentials", bool)),
    )
    return CallerSpec(caller, token_file and table.resolve(token_file), certificate)


def check_certificates_differ(file: Path, callers: Iterable[CallerSpec]) -> None:
    owners: dict[str, str] = {}
    for spec in callers:
        name = spec.caller.name
        if spec.certificate and (other := owners.setdefault(spec.certificate, name)) != name:
            message = f'{file}: callers "{other}" and "{name}" have the same certificate'
            raise ConfigError(message, "give each caller a name of its own")


def _patterns(table: Table, key: str, example: str) -> tuple[str, ...] | None:
    """Returns None for an absent list, which allows everything. An empty one allows nothing."""
    hint = f"write a list, as in {key} = {example}"
    return None if table.get(key, list, hint) is None else tuple(table.texts(key, hint))
