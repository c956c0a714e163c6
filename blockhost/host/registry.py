"""Looks up the blocks of one catalogue."""

import re

from msgspec.structs import replace

from blockhost.model.callers import Caller
from blockhost.model.catalog import BlockDescription, Catalog, LoadFailure
from blockhost.model.run import Refusal, RefusalReason
from blockhost.model.suggestions import close_matches

_SEE_THE_LOG = "the host's log has the cause"


class Registry:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        # Ids come second, so that they win over names.
        self._blocks = {block.name: block for block in catalog.blocks}
        self._blocks |= {block.id: block for block in catalog.blocks}
        self._views: dict[Caller, Registry] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._blocks

    @property
    def whole(self) -> "Registry":
        """The registry of all the host's blocks, whichever of them this one has."""
        return self

    def seen_by(self, caller: Caller) -> "Registry":
        """Returns a registry of the blocks that the caller may use."""
        if caller.blocks is None:
            return self
        if caller not in self._views:
            self._views[caller] = _CallersView(self, caller)
        return self._views[caller]

    def find(self, key: str) -> BlockDescription | Refusal:
        """Returns the block with this id or name, or a refusal that says why there is none."""
        return self._blocks.get(key) or self._refusal(key[:200])

    def search(self, category: str, query: str) -> list[BlockDescription]:
        """Returns the blocks of the category whose name or description has each word, by name."""
        words = set(query[:1024].casefold().split())
        found = (b for b in self.catalog.blocks if _matches(b, category.upper(), words))
        return sorted(found, key=lambda block: block.name)

    def _refusal(self, key: str) -> Refusal:
        if failure := self._failure_of(key):
            place = f"{failure.path}:{failure.line}"
            return _not_found(f'block "{key}" failed to load: {place}: {failure.message}')
        hint = self._near_names(key)
        if not hint and self.catalog.failures:
            hint = "; some files failed to load, and listing the blocks shows which"
        return _not_found(f'there is no block "{key}"{hint}')

    def _near_names(self, key: str) -> str:
        """Returns the end of a message that suggests blocks with a similar name, or ""."""
        names = {block.name.casefold(): block.name for block in self.catalog.blocks}
        containing = [name for name in names if key and key.casefold() in name]
        near = containing[:3] or close_matches(key.casefold(), names, 3, 0.7)
        choices = " or ".join(f'"{names[name]}"' for name in near)
        return f"; did you mean {choices}?" if near else ""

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


class _CallersView(Registry):
    """Shows only the blocks of one caller, and gives no sign of which others exist."""

    def __init__(self, whole: Registry, caller: Caller) -> None:
        catalog, allowed = whole.catalog, caller.may_use_block
        blocks = [block for block in catalog.blocks if allowed(block.name, block.id)]
        # The path and the message of a failure may name other blocks.
        failed = (each.block for each in catalog.failures if each.block and allowed(each.block))
        failures = [LoadFailure("", 0, name, _SEE_THE_LOG) for name in failed]
        super().__init__(replace(catalog, blocks=blocks, failures=failures))
        self._whole = whole
        self._caller = caller

    @property
    def whole(self) -> Registry:
        return self._whole

    def _refusal(self, key: str) -> Refusal:
        if key in self._whole or not self._caller.may_use_block(key, key):
            message = f'caller "{self._caller.name}" may not use a block "{key}"'
            return Refusal(RefusalReason.PERMISSION_DENIED, message + self._near_names(key))
        if self._whole._failure_of(key):
            return _not_found(f'block "{key}" failed to load; {_SEE_THE_LOG}')
        return _not_found(f'there is no block "{key}"{self._near_names(key)}')


def _not_found(message: str) -> Refusal:
    return Refusal(RefusalReason.NOT_FOUND, message)


def _matches(block: BlockDescription, category: str, words: set[str]) -> bool:
    text = f"{block.name} {block.description}".casefold()
    return (not category or category in block.categories) and all(w in text for w in words)
