"""Prints the outputs of one run as they come, and then how it ended."""

import contextlib
import io
import json
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from blockhost._errors import UserError
from blockhost._messages import plain
from blockhost.cli.parameters import FILE, combine
from blockhost.cli.run.results import error_object, output_fields, with_paths

if TYPE_CHECKING:
    from blockhost.cli.run.files import RunFiles
    from blockhost.client import RunError, Stream

output_file_options = combine(
    click.option(
        "--output-dir", type=FILE, default=".", metavar="DIR", help="Where output files are saved."
    ),
    click.option("--no-save", is_flag=True, help="Leave output files on the host of --connect."),
)


def use_utf8() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Values are JSON, whatever the locale.


def print_run(
    stream: "Stream", files: "RunFiles", as_json: bool, hint_for: Callable[["RunError"], str]
) -> None:
    from blockhost.client import RunError

    try:
        for output in stream:
            saved = files.save(output)
            if as_json:
                click.echo(f'{{"type":"output",{output_fields(output, saved)}}}')
            else:
                click.echo(f"{click.style(output.name, bold=True)}: {with_paths(output, saved)}")
    except RunError as error:
        if as_json:
            failed = {"type": "error", **error_object(error), "attached": stream.attached}
            click.echo(json.dumps(failed, separators=(",", ":")))
        raise UserError(str(error), hint_for(error)) from None
    if as_json:
        facts = {"run_id": stream.run_id, "usage": plain(stream.usage), "attached": stream.attached}
        click.echo(json.dumps({"type": "done", **facts}, separators=(",", ":")))


@contextlib.contextmanager
def outliving(key: str | None, address: str | None) -> Iterator[None]:
    """Tells a user who interrupts the command that this does not stop a run with a key."""
    try:
        yield
    except KeyboardInterrupt:
        if key and address:
            command = shlex.join(["blockhost", "runs", "cancel", key, "--connect", address])
            click.echo(f"\nblockhost: hint: the run goes on; `{command}` stops it", err=True)
        raise
