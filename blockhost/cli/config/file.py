"""Turns the configuration file into a `ConfigFile`."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost._secret_files import decode_text
from blockhost.cli.config.callers import check_certificates_differ, read_caller
from blockhost.cli.config.credentials import read_credential
from blockhost.cli.config.stores import read_store
from blockhost.cli.config.table import Table
from blockhost.model.config_file import DEFAULT_ENVIRONMENT, ConfigFile, EnvironmentSpec
from blockhost.model.limits import LIMIT_NAMES, BadLimit, Limits, checked

# This keeps a wrong path, such as a log or a device, from being read whole.
_MAX_BYTES = 1 << 20


def _environment(table: Table) -> EnvironmentSpec:
    table.allow_only(("paths", "requirements", "python"))
    # The name becomes part of a folder's name.
    table.check_name("an environment")
    paths_hint = 'list the folders or .py files of its blocks, as in paths = ["legacy"]'
    paths = table.texts("paths", paths_hint)
    if not paths and table.name != DEFAULT_ENVIRONMENT:
        raise table.error("paths", "is missing or empty", paths_hint)
    requirements = table.text("requirements", 'name a file, as in "legacy/requirements.txt"')
    python = table.text("python", 'write it in quotes, as in "/opt/old/bin/python" or "3.12"')
    if re.fullmatch(r"[\d.]+", python) and not requirements:
        hint = "add `requirements`, or give the path of an interpreter"
        raise table.error("python", "can be a version only together with `requirements`", hint)
    return EnvironmentSpec(
        table.name,
        tuple(map(table.resolve, paths)),
        requirements and table.resolve(requirements),
        table.resolve(python) if "/" in python else python,
    )


def _limits(table: Table) -> Limits:
    table.allow_only(LIMIT_NAMES)
    given = Limits(
        concurrency=table.get("concurrency", int),
        rate=table.get("rate", str, 'write it in quotes, as in "5/s"'),
        workers=table.get("workers", int),
        timeout=table.get("timeout", float, "give it in seconds"),
        group=table.get("group", str),
        per=table.get("per", str),
    )
    try:
        return checked(given)
    except BadLimit as error:
        raise table.error(error.name, error.problem) from None


# Each table of the file, and the function that reads one of its entries. `ConfigFile` has a field
# of the same name.
_TABLES: dict[str, Callable[[Table], Any]] = {
    "environments": _environment,
    "limits": _limits,
    "callers": read_caller,
    "credentials": read_credential,
    "stores": read_store,
}


def read(path: Path) -> ConfigFile:
    """Reads and checks the file. Raises ConfigError for the first mistake in it."""
    top = Table(path, (), _parse(path))
    top.allow_only(list(_TABLES))
    tables = {
        key: {entry.name: read_entry(entry) for entry in top.tables(key)}
        for key, read_entry in _TABLES.items()
    }
    check_certificates_differ(path, tables["callers"].values())
    file = ConfigFile(**tables)
    secret = frozenset(file.secret_variables())
    environments = {name: replace(e, withheld=secret) for name, e in file.environments.items()}
    return replace(file, environments=environments)


def _parse(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read the configuration file {path}: {error.strerror}"
        raise ConfigError(message, "check --config and BLOCKHOST_CONFIG") from None
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path} is larger than 1 MiB", "check that it is the right file")
    try:
        return tomllib.loads(re.sub(r"\r+\n|\r", "\n", decode_text(data)))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        hint = "use plain spaces, straight quotes around strings, and forward slashes in paths"
        raise ConfigError(f"{path} is not valid TOML: {error}", hint) from None
