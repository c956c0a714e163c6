"""How the `blockhost vault` commands print their results."""

from collections.abc import Sequence

import click

from blockhost.cli.parameters import print_json


def report(as_json: bool, result: object, message: str) -> None:
    if as_json:
        print_json(result)
    else:
        click.echo(message)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a table without its empty columns. No cell is cut or wrapped, so grep finds it.

    We lay it out ourselves because rich's table takes seconds for 10,000 rows.
    """
    from rich.cells import cell_len

    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    lines = [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in zip(*columns, strict=True)
    ]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))
