"""`blockhost new`, `test` and `check`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockhost._errors import ConfigError, UserError
from blockhost.cli.author import output
from blockhost.cli.parameters import (
    DURATION,
    FILE,
    block_options,
    combine,
    json_option,
    print_json,
)

if TYPE_CHECKING:
    from blockhost.model.catalog import Catalog

_which_blocks = combine(
    click.argument(
        "paths", nargs=-1, metavar="[PATH]...", envvar="BLOCKHOST_BLOCKS", type=click.Path()
    ),
    click.option(
        "-k",
        "--filter",
        "patterns",
        multiple=True,
        metavar="NAME",
        help="Only the blocks with this name or id, this part of a name, or this pattern.",
    ),
    block_options,
)


@click.command()
@click.argument("name")
@click.option("--dir", "folder", type=FILE, default=".", help="The folder to write it to.")
@json_option
def new(name: str, folder: Path, as_json: bool) -> None:
    """Write a new block, with a fresh id and a fixture that passes.

    NAME may be spelt SendInvoice, send_invoice or "send invoice".
    """
    from blockhost.authoring.scaffold import write_block

    block = write_block(name, folder)
    if as_json:
        print_json({"block": block.name, "id": block.id, "path": block.path})
    else:
        output.say(f"Wrote {block.name} to {block.path}")
        output.say(f"Try it: blockhost test {shlex.quote(block.path)}")


@click.command()
@_which_blocks
@click.option(
    "--timeout",
    type=DURATION,
    default="30s",
    show_default=True,
    help="How long one block's fixture may take.",
)
@click.option("--junit-xml", "--junit", type=FILE, help="Also write the results as JUnit XML.")
@json_option
def test(timeout: float, junit_xml: Path | None, as_json: bool, **which: Any) -> None:
    """Run the blocks' own fixtures.

    PATH names a folder or one .py file, and defaults to the starter blocks. Blocks see this
    shell's variables, or with --pass-env only those that they would see when served.
    """
    from blockhost.authoring import suite
    from blockhost.cli.author.loading import load

    if timeout <= 0:
        raise ConfigError("--timeout must be more than 0", "give a time such as 30s or 5m")
    if junit_xml:
        # Empty the file first. A bad path then shows before the tests run, and an aborted command
        # does not leave an older report behind.
        _write_report(junit_xml, b"")
    outcomes = []
    with load(**which) as loaded:
        catalog, timeouts = loaded.catalog, (timeout, which["import_timeout"])
        for outcome in loaded.in_each_environment(suite.run_fixtures, *timeouts):
            outcomes.append(outcome)
            if not as_json:
                output.print_progress(outcome)
    if junit_xml:
        _write_report(junit_xml, suite.junit_xml(outcomes, catalog.failures))
    output.print_outcomes(outcomes, catalog.failures, as_json)
    _finish(catalog, bool(catalog.failures) or any(o.status == "failed" for o in outcomes))


@click.command()
@_which_blocks
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "note"]),
    default="warning",
    show_default=True,
    help="Exit with status 1 from this level up.",
)
@json_option
def check(fail_on: str, as_json: bool, **which: Any) -> None:
    """Hold blocks to the checklist, and say where and how to fix them.

    An error means that a block does not load or run, and a warning that it works but breaks the
    checklist. For blocks that import `backend`, notes say what AutoGPT would refuse. PATH names a
    folder or one .py file, and defaults to the starter blocks.
    """
    from blockhost.authoring.findings import LEVELS
    from blockhost.authoring.review import load_findings, review
    from blockhost.cli.author.loading import load

    with load(**which) as loaded:
        catalog = loaded.catalog
        found = loaded.in_each_environment(review, which["import_timeout"])
        findings = sorted({*load_findings(catalog), *found})
    output.print_findings(findings, catalog, as_json, notes_fail=fail_on == "note")
    failing = LEVELS[: LEVELS.index(fail_on) + 1]
    _finish(catalog, any(finding.level in failing for finding in findings))


def _write_report(path: Path, content: bytes) -> None:
    # In `--junit-xml block.py` the user has left out the report's name, and meant a PATH.
    if path.suffix == ".py":
        raise ConfigError(f"--junit-xml would overwrite {path}", "give it a file such as junit.xml")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise ConfigError(f"--junit-xml: cannot write {path}: {error.strerror}") from None


def _finish(catalog: "Catalog", failed: bool) -> None:
    if not (catalog.blocks or catalog.failures):
        where = ", ".join(catalog.roots)
        raise UserError(f"there are no blocks in {where}", "write one with `blockhost new NAME`")
    if failed:
        sys.exit(1)
