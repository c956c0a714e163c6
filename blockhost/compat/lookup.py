"""`get_block` and `get_blocks`, with which one block finds another."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Discovery's parent process imports this module, and does not load pydantic.
    from blockhost.sdk.block import Block

Search = Callable[[str], Iterable["Block"]]
"""Yields a new instance of each served block. The argument is the id that is wanted, or ""."""

_search: Search | None = None


def search_with(search: Search) -> None:
    """Sets where the blocks come from. Discovery calls this when it installs the block files."""
    global _search
    _search = search


def get_blocks() -> "dict[str, type[Block]]":
    """Returns every block class by its id. This imports all block files."""
    return {block.id: type(block) for block in _blocks("")}


def get_block(block_id: str) -> "Block | None":
    """Returns a new instance of the block with this id, or None."""
    return next((block for block in _blocks(block_id) if block.id == block_id), None)


def _blocks(wanted_id: str) -> Iterable["Block"]:
    if _search is None:
        raise RuntimeError("no block folder is installed in this process")
    return _search(wanted_id)
