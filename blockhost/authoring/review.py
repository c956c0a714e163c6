"""Applies the rules to each block of a catalogue."""

from dataclasses import replace
from typing import TYPE_CHECKING

from blockhost.authoring.findings import Finding
from blockhost.authoring.visits import visit
from blockhost.model.catalog import BlockDescription, Catalog
from blockhost.model.static_imports import dependencies, imported_roots
from blockhost.model.text import printable

if TYPE_CHECKING:
    from blockhost.sdk.block import Block


def load_findings(catalog: Catalog) -> list[Finding]:
    return [
        Finding(failure.path, failure.line, failure.block, "error", "load", failure.message, "")
        for failure in catalog.failures
    ]


def review(catalog: Catalog, import_timeout: float) -> list[Finding]:
    """Returns the findings about the blocks that loaded, in order of file and line."""
    findings = set()
    for done in visit(catalog, catalog.blocks, _apply_rules, import_timeout, import_timeout):
        block = done.block
        if done.result is None:
            problem = printable(f"it could not be examined: {done.fault}")
            findings.add(Finding(block.path, block.line, block.name, "error", "load", problem, ""))
        else:
            findings.update(done.result)
    return sorted(findings)


def api_imports(catalog: Catalog) -> dict[str, set[str]]:
    """Returns which of `backend` and `blockhost` each block imports, itself or through a file."""
    return {
        block.name: {
            root
            for key in dependencies({block.module}, part.sources) & part.sources.keys()
            for root in imported_roots(part.sources[key].text) & {"backend", "blockhost"}
        }
        for part in catalog.by_environment().values()
        for block in part.blocks
    }


async def _apply_rules(block: "Block", description: BlockDescription) -> list[Finding]:
    # Only the child imports these, because they load pydantic.
    from blockhost.authoring import (
        autogpt_rules,
        code_rules,
        declaration_rules,
        provider_rules,
        resource_rules,
    )
    from blockhost.authoring.subject import Subject

    subject = Subject(block, description)
    rules = (
        *declaration_rules.RULES,
        *code_rules.RULES,
        *provider_rules.RULES,
        *resource_rules.RULES,
        *autogpt_rules.RULES,
    )
    return [
        replace(found, path=printable(found.path), message=printable(found.message))
        for rule in rules
        for found in rule(subject)
    ]
