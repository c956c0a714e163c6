"""`blockhost schema`: export the catalogue, and fail on a change that breaks callers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blockhost._errors import ConfigError
from blockhost.cli.contracts.catalog import load, load_paths, partial_option, printable, save
from blockhost.cli.location import BlockLocation, location_options
from blockhost.cli.parameters import FILE, json_option, print_json

if TYPE_CHECKING:
    from blockhost.contracts.diff import Change

_PINNED = "its digest changed, so bindings get SCHEMA_MISMATCH until they are generated again"


@click.group()
def schema() -> None:
    """Export the catalogue, or compare two of them."""


@schema.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--out", type=FILE, metavar="FILE", help="Write here; a failure leaves it as it is.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@partial_option
@location_options
def export(
    location: BlockLocation, paths: tuple[str, ...], out: Path | None, partial: bool
) -> None:
    """Print the catalogue as JSON, to commit beside the blocks."""
    from blockhost.contracts.export import dumps

    data = dumps(load(location, paths, partial)).encode()
    if out:
        save(out, data)
    else:
        click.echo(data, nl=False)


@schema.command()
@click.argument("old")
@click.argument("new", required=False)
@click.option("--pinned", is_flag=True, help="Callers pin digests, so a new one breaks them.")
@json_option
@partial_option
@location_options
def diff(
    location: BlockLocation, old: str, new: str | None, pinned: bool, as_json: bool, partial: bool
) -> None:
    """Compare two catalogues. Exit 1 if NEW breaks callers of OLD.

    Each is an export, a folder or a .py file. --connect or --blocks can stand for NEW.
    """
    from blockhost.contracts import diff as comparing

    if not (new or location.blocks or location.config or location.connection.connect):
        raise ConfigError("NEW is missing", "give an export, a folder, a .py file or --connect")
    before = load_paths(location, [old], partial)
    after = load(location, [new] if new else [], partial)
    try:
        found = comparing.diff(before.blocks, after.blocks)
    except RecursionError:
        raise ConfigError("the schemas are nested too deeply to compare") from None
    breaking = [change for change in found.changes if change.breaking]
    compatible = [change for change in found.changes if not change.breaking]
    if pinned:
        breaking += [comparing.Change(name, _PINNED, True) for name in found.new_digests]
    if as_json:
        lists = {"breaking": _plain(breaking), "compatible": _plain(compatible)}
        print_json({**lists, "new_digests": found.new_digests})
    else:
        _print(breaking, compatible, [] if pinned else found.new_digests)
    if breaking:
        sys.exit(1)


def _plain(changes: "list[Change]") -> list[dict[str, str]]:
    return [{"block": change.block, "message": change.message} for change in changes]


def _print(breaking: "list[Change]", compatible: "list[Change]", new_digests: list[str]) -> None:
    sections = {
        "Breaking": [f"{change.block}: {change.message}" for change in breaking],
        "Compatible": [f"{change.block}: {change.message}" for change in compatible],
        "New digests, which bindings pin (generate them again)": new_digests,
    }
    for heading, lines in sections.items():
        if lines:
            click.echo(f"{heading}:\n" + "".join(f"  {printable(line)}\n" for line in lines))
    if any(sections.values()):
        click.echo(f"{len(breaking)} breaking, {len(compatible)} compatible")
    else:
        click.echo("No changes that callers can notice.")
