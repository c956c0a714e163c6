"""Goes through the served blocks, for a block that looks another one up by its id."""

from collections.abc import Callable, Iterator
from types import ModuleType

from blockhost.discovery.classes import block_classes
from blockhost.model.catalog import Source
from blockhost.sdk.block import Block


def served_blocks(
    sources: dict[str, Source], load_module: Callable[[str], ModuleType], wanted_id: str
) -> Iterator[Block]:
    """Yields a new instance of each served block, and imports its file only then.

    Files that contain the text of `wanted_id` come first. One of them nearly always defines that
    block, so the others need not be imported.
    """
    for key in sorted(sources, key=lambda key: wanted_id.encode() not in sources[key].text):
        if not sources[key].listed or sources[key].broken:
            continue
        # Errors are ignored here, because discovery has already reported them as load failures.
        try:
            classes = block_classes(load_module(key))
        except (Exception, SystemExit):
            continue
        for name, cls in classes.items():
            if name in sources[key].failed_blocks:
                continue
            try:
                block = cls()
            except (Exception, SystemExit):
                continue
            if block.id:
                yield block
