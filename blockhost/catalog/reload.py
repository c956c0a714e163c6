"""After an edit, takes back just the changes that broke something."""

from collections.abc import Callable
from dataclasses import replace

from blockhost.catalog.model import Catalog, LoadFailure, Source
from blockhost.catalog.names import PACKAGE, is_init
from blockhost.catalog.static_imports import imported_names

_KEPT = " (the last good version is still being served)"


def keep_last_good(
    edited: Catalog, previous: Catalog, build: Callable[[dict[str, Source]], Catalog]
) -> Catalog:
    """The catalogue to serve. It also has the failures of the files as they are on disk."""
    current = edited
    while suspects := _suspects(current, previous):
        sources = {key: item for key, item in current.sources.items() if key not in suspects}
        sources |= {key: previous.sources[key] for key in suspects if key in previous.sources}
        current = build({key: _unjudged(sources[key]) for key in sorted(sources)})
    if current is edited:
        return edited
    served = {block.path for block in current.blocks}
    failures = [
        replace(item, message=item.message + _KEPT)
        if item.path in served and item not in current.failures
        else item
        for item in edited.failures
    ]
    reported = {(item.path, item.block) for item in failures}
    failures += [item for item in current.failures if (item.path, item.block) not in reported]
    return replace(current, failures=failures)


def _unjudged(source: Source) -> Source:
    return Source(source.path, source.text, source.is_package, source.listed)


def _suspects(current: Catalog, previous: Catalog) -> set[str]:
    """The next changes to take back, the most certain first."""
    before, now = previous.sources, current.sources
    changed = {
        key
        for key in before.keys() | now.keys()
        if key not in before or key not in now or before[key].text != now[key].text
    }
    lost = _lost(current, previous)
    causes = _dependencies({key for key in before if before[key].path in lost}, now) & changed
    # A file with an error of its own, as opposed to one that it inherits from an import.
    broken = {key for key in changed & now.keys() if now[key].broken or now[key].fatal}
    regressed = {key for key in broken if key in before and not before[key].broken}
    innermost = {key for key in regressed if not _dependencies({key}, now) & regressed - {key}}
    rivals = {
        key
        for key in changed & now.keys()
        if any(_is_rival(item, lost) for item in current.failures if item.path == now[key].path)
    }
    # A new file that is broken has no earlier text, and stays in to be reported.
    return innermost or regressed or rivals or causes - (broken - before.keys())


def _lost(current: Catalog, previous: Catalog) -> set[str]:
    """The files with a block that is missing through a failure, rather than by removal."""
    present = {block.name for block in current.blocks}
    known = {(item.path, item.block) for item in previous.failures}
    failed = {(item.path, item.block) for item in current.failures}
    newly_failed = {path for path, _ in failed - known}
    return {
        block.path
        for block in previous.blocks
        if block.name not in present
        and (block.path in newly_failed or failed & {(block.path, ""), (block.path, block.name)})
    }


def _is_rival(failure: LoadFailure, lost: set[str]) -> bool:
    return failure.message.startswith("duplicate") and any(
        f" in {path}, " in failure.message for path in lost
    )


def _dependencies(keys: set[str], sources: dict[str, Source]) -> set[str]:
    """These modules and all that they import, present or not."""
    found, pending = set(keys), list(keys)
    while pending:
        key = pending.pop()
        source = sources.get(key)
        names = set(imported_names(key, source.text, source.is_package) if source else ())
        if PACKAGE in names:
            # Only the `__init__.py` itself: what it imports cannot fail another file.
            found.update(filter(is_init, sources))
        pending += names - found
        found |= names
    return found
