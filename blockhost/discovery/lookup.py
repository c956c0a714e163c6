"""`get_block` and `get_blocks`, with which one block finds another."""

from collections.abc import Iterable, Iterator
from typing import Any

from blockhost.discovery.classes import BlockClass, block_classes
from blockhost.discovery.importer import installed_sources, load_module
from blockhost.sdk.block import Block


def get_blocks() -> dict[str, BlockClass]:
    """Every block class by id. This imports all block files."""
    return {block.id: type(block) for block in _instances(installed_sources())}


def get_block(block_id: str) -> Block[Any, Any] | None:
    """A new instance of the block with this id, or None."""
    sources = installed_sources()
    # The file that spells out the id nearly always defines it, which spares the other imports.
    likely_first = sorted(sources, key=lambda key: block_id.encode() not in sources[key].text)
    return next((block for block in _instances(likely_first) if block.id == block_id), None)


def _instances(keys: Iterable[str]) -> Iterator[Block[Any, Any]]:
    # Discovery has reported whatever fails here.
    sources = installed_sources()
    for key in keys:
        if not sources[key].listed or sources[key].broken:
            continue
        try:
            classes = block_classes(load_module(key))
        except (Exception, SystemExit):
            continue
        for name, cls in classes.items():
            if name in sources[key].refused:
                continue
            try:
                block = cls()
            except (Exception, SystemExit):
                continue
            if block.id:
                yield block
