"""How `blockhost test` and `check` print their results."""

import os
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from blockhost.cli.parameters import print_json

if TYPE_CHECKING:
    from blockhost.authoring.findings import Finding
    from blockhost.authoring.suite import Outcome
    from blockhost.model.catalog import Catalog, LoadFailure

_COLOURS = {"passed": "green", "failed": "red", "error": "red", "note": "cyan"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, label: str = "") -> None:
    """Prints a coloured label and a block's text, with control characters escaped."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    if label and not os.environ.get("NO_COLOR"):
        label = click.style(label, fg=_COLOURS.get(label.strip(" :"), "yellow"), bold=True)
    click.echo(label + text.encode(encoding, "backslashreplace").decode(encoding))


def print_progress(outcome: "Outcome") -> None:
    remark = f"  ({outcome.message})" if outcome.status == "skipped" else ""
    say(outcome.block.name + remark, f"{outcome.status:9}")


def print_outcomes(
    outcomes: Sequence["Outcome"], failures: Sequence["LoadFailure"], as_json: bool
) -> None:
    if as_json:
        results = [
            {"block": outcome.block.name, "status": outcome.status, "message": outcome.message}
            for outcome in sorted(outcomes, key=lambda outcome: outcome.block.name)
        ]
        print_json({"results": results, "load_failures": list(map(asdict, failures))})
        return
    for outcome in outcomes:
        if outcome.message and outcome.status != "skipped":
            details = outcome.message
            if outcome.output and outcome.status == "failed":
                details += f"\nit printed:\n{textwrap.indent(outcome.output, '  ')}"
            block = outcome.block
            _section(outcome.status, f"{block.name} ({_place(block.path, block.line)})", details)
    for failure in failures:
        place = _place(failure.path, failure.line)
        what = f"{failure.block} ({place})" if failure.block else place
        _section("error", f"{what} did not load", failure.message)
    statuses = [outcome.status for outcome in outcomes]
    counts = [f"{statuses.count(status)} {status}" for status in ("passed", "failed", "skipped")]
    say("\n" + ", ".join(counts + [f"{len(failures)} not loaded"] * bool(failures)))


def print_findings(
    findings: Sequence["Finding"], catalog: "Catalog", as_json: bool, notes_fail: bool
) -> None:
    """Prints the findings. AutoGPT's rules are left out for a block that does not use its names.

    They stay in JSON, and whenever a note fails the command.
    """
    from blockhost.authoring.findings import AUTOGPT, LEVELS
    from blockhost.authoring.review import api_imports

    blocks, apis = len(catalog.blocks), api_imports(catalog)
    if not (as_json or notes_fail):
        findings = [f for f in findings if f.rule != AUTOGPT or "backend" in apis[f.block]]
    refused = sorted({finding.block for finding in findings if finding.rule == AUTOGPT})
    if as_json:
        found = list(map(vars, findings))
        print_json({"blocks": blocks, "findings": found, "autogpt_refuses": refused})
        return
    for finding in findings:
        say(f"{_place(finding.path, finding.line)} {finding.block}".rstrip())
        say(f"{finding.message} [{finding.rule}]", f"  {finding.level}: ")
        if finding.fix:
            say(f"  fix: {finding.fix}")
    levels = [finding.level for finding in findings]
    counts = ", ".join(_count(levels.count(level), level) for level in LEVELS)
    say("\n" * bool(findings) + f"{_count(blocks, 'block')} checked: {counts}")
    if refused:
        say(f"AutoGPT would refuse {', '.join(refused)}")
    if any(api >= {"backend", "blockhost"} for api in apis.values()):
        say("To run on AutoGPT, a block must import from backend.*, not from blockhost")


def _section(label: str, title: str, details: str) -> None:
    say("")
    say(f"{title}\n{textwrap.indent(details, '  ')}", f"{label}: ")


def _place(path: str, line: int) -> str:
    return path.removeprefix(os.getcwd() + os.sep) + (f":{line}" if line else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
