"""The catalogue that `schema` and `generate` work on, and the files that they write."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.location import BlockLocation

if TYPE_CHECKING:
    from blockhost.contracts.export import Export

partial_option = click.option(
    "--allow-load-failures",
    "partial",
    is_flag=True,
    help="Go on without the files and blocks that fail to load.",
)


def load(location: BlockLocation, paths: Sequence[str], partial: bool) -> "Export":
    """Loads the catalogue from the command's PATH arguments, or else from its options."""
    return _load(location.with_paths(paths), partial)


def load_paths(location: BlockLocation, paths: Sequence[str], partial: bool) -> "Export":
    """Loads the catalogue from these paths, and ignores --connect, --blocks and --config."""
    offline = replace(location.connection, connect=None)
    return _load(replace(location, blocks=paths, connection=offline, config=None), partial)


def _load(location: BlockLocation, partial: bool) -> "Export":
    from blockhost.contracts import export

    paths = () if location.connection.connect else location.blocks
    if not any(map(_is_export, paths)):
        catalog = location.catalog()
        found = export.from_messages(catalog.blocks, catalog.load_failures)
        problems = [
            (f"{each.path}:{each.line}" if each.line else each.path, each.block, each.message)
            for each in catalog.load_failures
        ]
    elif len(paths) > 1:
        raise ConfigError("an export cannot be combined with other paths", "give it alone")
    else:
        found = export.read(Path(paths[0]))
        cause = f"it failed to load when {paths[0]} was exported"
        problems = [(each.file, each.block, cause) for each in found.load_failures]
    for parts in problems:
        label = "warning" if partial else "error"
        click.echo(f"blockhost: {label}: {printable(': '.join(filter(None, parts)))}", err=True)
    if problems and not partial:
        raise UserError(
            "the catalogue is incomplete, since something failed to load",
            "fix it, or pass --allow-load-failures to go on without it",
        )
    if not found.blocks:  # An empty baseline would pass every later change.
        click.echo(f"blockhost: warning: no blocks in {', '.join(paths) or 'the host'}", err=True)
    return found


def _is_export(path: str) -> bool:
    """Returns whether the path names a schema export.

    Anything but a folder or a Python file counts, so that a pipe from `git show` works.
    """
    if os.path.isdir(path) or path.endswith(".py"):
        return False
    return os.path.exists(path) or path.lower().endswith(".json")


def printable(text: str) -> str:
    """Escapes control characters, so that a block's text cannot control the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def save(path: Path, data: bytes) -> None:
    """Replaces the file in one step, and leaves it alone if it already holds `data`."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(data)
        elif not path.exists() or path.read_bytes() != data:
            _replace(path.resolve(), data)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}", "check --out") from None


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
