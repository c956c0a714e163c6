"""Narrows a catalogue to the blocks that the author names."""

import difflib
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from blockhost._errors import UserError
from blockhost.model.catalog import Catalog, LoadFailure


def select(catalog: Catalog, patterns: Sequence[str]) -> Catalog:
    """Keeps the matching blocks, and the load failures of files that may define a matching one."""
    if not patterns:
        return catalog
    lost = {failure: _names_in(catalog, failure) for failure in catalog.failures}
    ids = {block.id: block.name for block in catalog.blocks}
    names = [*ids.values(), *(name for found in lost.values() for name in found)]
    chosen = {name for pattern in patterns for name in _matches(ids.get(pattern, pattern), names)}
    return replace(
        catalog,
        blocks=[block for block in catalog.blocks if block.name in chosen],
        failures=[failure for failure, found in lost.items() if chosen.intersection(found)],
    )


def _matches(pattern: str, names: list[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    glob = pattern if "*" in pattern else f"*{pattern}*"
    if found := [name for name in names if fnmatchcase(name.lower(), glob.lower())]:
        return found
    near = difflib.get_close_matches(pattern, names, 1, 0.5)
    hint = f'did you mean "{near[0]}"?' if near else "`blockhost list` shows the names"
    raise UserError(f'no block matches "{pattern}"', hint)


def _names_in(catalog: Catalog, failure: LoadFailure) -> list[str]:
    if failure.block:
        return [failure.block]
    texts = [source.text for source in catalog.sources.values() if source.path == failure.path]
    return re.findall(r"(?m)^class (\w+)", b"".join(texts).decode("utf-8-sig", "replace"))
