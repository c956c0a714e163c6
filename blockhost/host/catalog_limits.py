"""Applies the operator's limits to a catalogue."""

from collections.abc import Mapping

from msgspec.structs import replace

from blockhost._errors import ConfigError
from blockhost.model.catalog import Catalog
from blockhost.model.limits import NO_LIMITS, Limits, resolve
from blockhost.model.suggestions import close_matches


def with_limits(catalog: Catalog, tables: Mapping[str, Limits]) -> Catalog:
    """Returns the catalogue with the limits that apply in place of those that blocks declare."""
    names = {block.id: block.name for block in catalog.blocks}
    by_name = {names.get(key, key): limits for key, limits in tables.items()}
    resolved = resolve({block.name: block.limits for block in catalog.blocks}, by_name)
    blocks = []
    for block in catalog.blocks:
        limits = resolved[block.name]
        # Each run checks `limits is NO_LIMITS`, which is far cheaper than comparing fields.
        blocks.append(replace(block, limits=NO_LIMITS if limits == NO_LIMITS else limits))
    return replace(catalog, blocks=blocks)


def unknown_table(catalog: Catalog, tables: Mapping[str, Limits]) -> ConfigError | None:
    """Returns an error for the first table that names nothing in a catalogue from `with_limits`."""
    known = {block.name for block in catalog.blocks}
    known |= {block.limits.group for block in catalog.blocks if block.limits.group}
    for name in tables:
        if name not in known and all(block.id != name for block in catalog.blocks):
            near = close_matches(name, sorted(known), 1)
            hint = f'did you mean "{near[0]}"?' if near else "`blockhost list` shows the blocks"
            return ConfigError(f"[limits.{name}] names no block and no group", hint)
    return None
