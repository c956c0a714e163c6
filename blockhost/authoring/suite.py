"""Runs the fixtures of a catalogue, and writes the outcome as JUnit XML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from blockhost.authoring.visits import visit
from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure
from blockhost.model.text import printable

if TYPE_CHECKING:
    from blockhost.fixtures.running import Verdict
    from blockhost.sdk.block import Block

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Outcome:
    block: BlockDescription
    status: str
    message: str
    seconds: float
    output: str


def run_fixtures(catalog: Catalog, timeout: float, import_timeout: float) -> Iterator[Outcome]:
    """Runs each block's fixture, and yields its outcome.

    The blocks are taken file by file, so that a replacement child has fewer files to import.
    """
    blocks = sorted(catalog.blocks, key=lambda block: (block.path, block.line))
    for done in visit(catalog, blocks, partial(_run_fixture, timeout), timeout, import_timeout):
        status = done.result.status if done.result else "failed"
        message = done.result.message if done.result else done.fault
        yield Outcome(done.block, status, printable(message), done.seconds, done.output)


async def _run_fixture(timeout: float, block: "Block", description: BlockDescription) -> "Verdict":
    from blockhost.fixtures.running import run_fixture

    return await run_fixture(block, timeout)


def junit_xml(outcomes: Sequence[Outcome], failures: Sequence[LoadFailure]) -> bytes:
    statuses = [outcome.status for outcome in outcomes]
    totals = {
        "tests": len(outcomes) + len(failures),
        "failures": statuses.count("failed"),
        "errors": len(failures),
        "skipped": statuses.count("skipped"),
        "time": f"{sum(outcome.seconds for outcome in outcomes):.3f}",
    }
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name="blockhost", **totals)
    for outcome in outcomes:
        block = outcome.block
        place = {"classname": block.module, "file": block.path, "line": block.line}
        case = _add(suite, "testcase", name=block.name, time=f"{outcome.seconds:.3f}", **place)
        if outcome.status != "passed":
            _add_message(case, "failure" if outcome.status == "failed" else "skipped", outcome)
        elif outcome.message:
            _add(case, "system-err", outcome.message)
        if outcome.output:
            _add(case, "system-out", outcome.output)
    for failure in failures:
        place = {"classname": "load", "file": failure.path, "line": failure.line}
        case = _add(suite, "testcase", name=failure.block or Path(failure.path).name, **place)
        _add_message(case, "error", failure)
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_message(case: ElementTree.Element, tag: str, item: Outcome | LoadFailure) -> None:
    _add(case, tag, item.message, message=item.message.partition("\n")[0])


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: object
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {k: _legal(v) for k, v in attributes.items()})
    element.text = _legal(text) or None
    return element


def _legal(value: object) -> str:
    """Returns the value as text, with Python's escapes for the characters that XML cannot hold."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))
