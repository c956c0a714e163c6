"""`blockhost list` and `blockhost show`."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from blockhost._messages import plain
from blockhost.cli.location import BlockLocation, location_options
from blockhost.cli.parameters import TEXT, json_option, print_json
from blockhost.model.config_file import DEFAULT_ENVIRONMENT

if TYPE_CHECKING:
    from blockhost.v1 import blockhost_pb2 as pb


@click.command("list")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--category", type=TEXT, default="", metavar="NAME", help="Only this category, such as TEXT."
)
@click.option(
    "--query", type=TEXT, default="", metavar="WORDS", help="Only blocks that mention these words."
)
@json_option
@location_options
def list_blocks(
    location: BlockLocation, paths: Sequence[str], category: str, query: str, as_json: bool
) -> None:
    """List blocks, and what failed to load."""
    catalog = location.with_paths(paths).catalog(category, query)
    if as_json:
        blocks, failures = map(plain, catalog.blocks), map(plain, catalog.load_failures)
        print_json({"blocks": list(blocks), "load_failures": list(failures)})
        return
    rows = [
        (block.name, ", ".join(_traits(block)), block.description.strip().partition("\n")[0])
        for block in catalog.blocks
    ]
    _table(("Block", "Notes", "Description"), rows, "No blocks.")
    for failure in catalog.load_failures:
        click.echo(f"failed to load {failure.path}:{failure.line}: {failure.message}", err=True)


@click.command()
@click.argument("block", type=TEXT)
@json_option
@location_options
def show(location: BlockLocation, block: str, as_json: bool) -> None:
    """Show a block's inputs, outputs and credentials. BLOCK is a name or an id."""
    found = location.block(block)
    if as_json:
        print_json(plain(found))
        return
    click.secho(found.name, bold=True)
    facts = ", ".join([*found.categories, *_traits(found)])
    click.echo(f"{found.description}\n\nid: {found.id}\ndigest: {found.schema_digest}\n{facts}\n")
    _table(("Input", "Type", "Default", "Description"), _inputs(found), "No inputs.")
    pins = json.loads(found.output_schema_json).get("properties", {})
    outputs = [(n, _type(s), s.get("description", "")) for n, s in pins.items() if n != "error"]
    click.echo()
    _table(("Output", "Type", "Description"), outputs, "No outputs.")
    if found.credential_fields:
        click.echo()
        headers = ("Credential", "Need", "Providers", "Types", "Scopes")
        _table(headers, map(_credential, found.credential_fields), "")
    if found.HasField("limits"):
        click.echo()
        rows = [(name, str(value)) for name, value in plain(found.limits).items() if value]
        _table(("Limit", "Value"), rows, "")
    if found.HasField("webhook"):
        click.echo()
        _table(("Webhook", "Value"), [row for row in plain(found.webhook).items() if row[1]], "")


def _traits(block: "pb.Block") -> list[str]:
    traits = {
        "disabled": block.disabled,
        "needs approval": block.is_sensitive_action,
        "trigger": block.HasField("webhook"),
        "credentials": bool(block.credential_fields),
        f"environment {block.environment}": block.environment not in ("", DEFAULT_ENVIRONMENT),
    }
    return [name for name, holds in traits.items() if holds]


def _inputs(block: "pb.Block") -> Iterable[tuple[str, ...]]:
    schema = json.loads(block.input_schema_json)
    credentials = {field.name for field in block.credential_fields}
    for name, field in schema.get("properties", {}).items():
        if name not in credentials:
            default = json.dumps(field["default"], ensure_ascii=False) if "default" in field else ""
            need = "required" if name in schema.get("required", ()) else default
            yield name, _type(field), need, field.get("description", "")


def _credential(field: "pb.CredentialField") -> tuple[str, ...]:
    lists = (", ".join(values) or "any" for values in (field.providers, field.types))
    return field.name, "required" if field.required else "optional", *lists, ", ".join(field.scopes)


def _type(schema: Any) -> str:
    from blockhost.model.files import FORMAT

    if not isinstance(schema, dict):
        return "any"
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        shown = [json.dumps(choice, ensure_ascii=False) for choice in choices[:8]]
        return " | ".join(shown) + " | ..." * (len(choices) > 8)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type, members)))
    if schema.get("type") == "array":
        return f"list of {_type(schema.get('items'))}"
    if schema.get("contentEncoding"):
        return "base64"
    if schema.get("format") == FORMAT:
        return "file"
    return str(schema.get("type", "object" if "$ref" in schema else "any"))


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        table.add_column(
            header, style="" if number else "bold", no_wrap=not number, overflow="fold"
        )
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # Keep each row on one line, so that grep finds it.
    with console.capture() as captured:
        console.print(table if table.rows else if_empty)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
