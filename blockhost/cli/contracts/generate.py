"""`blockhost generate` and `blockhost proto`: source files for callers in other languages."""

from pathlib import Path

import click

from blockhost._errors import ConfigError, UserError
from blockhost._resources import proto_root
from blockhost.cli.contracts.catalog import load, partial_option, save
from blockhost.cli.location import BlockLocation, location_options
from blockhost.cli.parameters import FILE

_out_option = click.option(
    "--out", required=True, type=FILE, metavar="DIR", help="The folder to write into."
)


@click.command()
@_out_option
def proto(out: Path) -> None:
    """Write the proto files, to generate stubs for any language."""
    root = proto_root()
    for path in sorted(root.rglob("*.proto")):
        target = out / path.relative_to(root)
        save(target, path.read_bytes())
        click.echo(target)


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--lang", required=True, type=click.Choice(["go", "typescript"]))
@_out_option
@click.option("--only", multiple=True, metavar="BLOCK", help="Only this block; repeatable.")
@click.option("--package", metavar="NAME", help="Go: the package.  [default: that of DIR]")
@click.option("--big-integers", is_flag=True, help="Go: *big.Int where int64 may not do.")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if DIR is out of date.")
@partial_option
@location_options
def generate(
    location: BlockLocation,
    paths: tuple[str, ...],
    lang: str,
    out: Path,
    only: tuple[str, ...],
    package: str | None,
    big_integers: bool,
    check: bool,
    partial: bool,
) -> None:
    """Write typed bindings for the blocks.

    PATH is a folder, a .py file, or a file from `schema export`.
    """
    from blockhost.contracts.bindings import files, go, typescript

    if lang != "go" and (package or big_integers):
        raise ConfigError("--package and --big-integers are for Go only", "leave them out")
    package = files.go_package(out, package) if lang == "go" else ""
    blocks = files.select(load(location, paths, partial).blocks, only)
    try:
        texts = go.render(blocks, package, big_integers) if package else typescript.render(blocks)
    except RecursionError:
        raise UserError("a schema is nested too deeply", "choose blocks with --only") from None
    stale = files.stale(out, texts)
    if check and stale:
        raise UserError(f"out of date in {out}: {', '.join(stale)}", "run this without --check")
    for name in stale:
        save(out / name, texts[name].encode())
    count = f"{len(blocks)} block{'s' * (len(blocks) != 1)}"
    click.echo(f"{'Wrote' if stale else 'Up to date:'} the bindings of {count} in {out}")
