"""Rebuilds the catalogue after an edit, and undoes only the changes that broke something."""

from collections.abc import Callable

from msgspec.structs import replace

from blockhost.model.catalog import Catalog, Source
from blockhost.model.static_imports import dependencies

Sources = dict[str, Source]

_KEPT = " (the last good version is still being served)"


def rebuild(sources: Sources, previous: Catalog, build: Callable[[Sources], Catalog]) -> Catalog:
    """Returns the catalogue to serve. Its failures include those of the files now on disk."""
    edited = current = build(_with_known_faults(sources, previous.sources))
    while suspects := _suspects(current, previous):
        sources = {key: item for key, item in current.sources.items() if key not in suspects}
        sources |= {key: previous.sources[key] for key in suspects if key in previous.sources}
        current = build(_with_known_faults(sources, current.sources))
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


def _changed(before: Sources, now: Sources) -> set[str]:
    edited = {key for key in before.keys() & now.keys() if before[key].text != now[key].text}
    return edited | (before.keys() ^ now.keys())


def _with_known_faults(sources: Sources, before: Sources) -> Sources:
    """Carries over the mark of each module whose import hung or crashed, so that it is skipped.

    A module is tried again if it or one of its imports changed, or if nothing changed at all.
    """
    changed = _changed(before, sources)
    result = {}
    for key, source in sorted(sources.items()):
        fatal = before[key].fatal if changed and key in before else None
        if fatal and dependencies({key}, sources) & changed:
            fatal = None
        result[key] = Source(source.path, source.text, source.is_package, source.listed, fatal)
    return result


def _suspects(current: Catalog, previous: Catalog) -> set[str]:
    """Returns the changed modules to undo next, which are the likeliest cause of a new failure."""
    before, now = previous.sources, current.sources
    changed = _changed(before, now)
    broken = {key for key in changed & now.keys() if now[key].broken or now[key].fatal}
    regressed = {key for key in broken if key in before and not before[key].broken}
    # These files have an error of their own, and not one that comes from a file they import.
    innermost = {key for key in regressed if not dependencies({key}, now) & regressed - {key}}
    lost = _lost(current, previous)
    clashing = {source.path for source in now.values() if source.has_duplicate}
    rivals = {key for key in changed & now.keys() if lost & clashing and now[key].path in clashing}
    imported = dependencies({key for key in before if before[key].path in lost}, now) & changed
    return innermost or regressed or rivals or imported


def _lost(current: Catalog, previous: Catalog) -> set[str]:
    """Returns the files with a block that is now missing because it failed, not by its removal."""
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
