"""Looks up the blocks of one catalogue."""

import difflib
import re

from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure
from blockhost.model.run import Refusal, RefusalReason


class Registry:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        # Ids come second, so that they win over names.
        self._blocks = {block.name: block for block in catalog.blocks}
        self._blocks |= {block.id: block for block in catalog.blocks}

    def __contains__(self, key: str) -> bool:
        return key in self._blocks

    def find(self, key: str) -> BlockDescription | Refusal:
        """Returns the block with this id or name, or a refusal that says why there is none."""
        found = self._blocks.get(key)
        return found or Refusal(RefusalReason.NOT_FOUND, self._why_missing(key[:200]))

    def search(self, category: str, query: str) -> list[BlockDescription]:
        """Returns the blocks of the category whose name or description has each word, by name."""
        words = set(query[:1024].casefold().split())
        found = (b for b in self.catalog.blocks if _matches(b, category.upper(), words))
        return sorted(found, key=lambda block: block.name)

    def _why_missing(self, key: str) -> str:
        if failure := self._failure_of(key):
            return f'block "{key}" failed to load: {failure.path}:{failure.line}: {failure.message}'
        names = {block.name.casefold(): block.name for block in self.catalog.blocks}
        containing = [name for name in names if key and key.casefold() in name]
        near = containing[:3] or difflib.get_close_matches(key.casefold(), names, 3, 0.7)
        message = f'there is no block "{key}"'
        if near:
            message += "; did you mean " + " or ".join(f'"{names[name]}"' for name in near) + "?"
        elif self.catalog.failures:
            message += "; some files failed to load, and listing the blocks shows which"
        return message

    def _failure_of(self, key: str) -> LoadFailure | None:
        """Returns why this block did not load. A file that failed as a whole is searched for it."""
        if not key:
            return None
        wanted = re.escape(key.encode())
        claims = re.compile(rb"\bclass\s+%b\b|\bid\s*=\s*[\"']%b[\"']" % (wanted, wanted))
        texts = {source.path: source.text for source in self.catalog.sources.values()}
        failures = self.catalog.failures
        named = (failure for failure in failures if failure.block == key)
        in_file = (failure for failure in failures if claims.search(texts.get(failure.path, b"")))
        return next(named, None) or next(in_file, None)


def _matches(block: BlockDescription, category: str, words: set[str]) -> bool:
    text = f"{block.name} {block.description}".casefold()
    return (not category or category in block.categories) and all(w in text for w in words)
