"""Imports block folders into the caller's own process."""

import os
from collections.abc import Sequence
from contextlib import suppress

from blockhost.discovery import importer
from blockhost.discovery.discover import assemble
from blockhost.discovery.probe import Prober
from blockhost.model.catalog import LoadFailure, Source
from blockhost.process.block_files import resolve_roots, snapshot
from blockhost.sdk.block import Block


class LoadError(ImportError):
    """A block file could not be loaded."""

    def __init__(self, failures: Sequence[LoadFailure]) -> None:
        super().__init__("\n".join(f"{f.path}:{f.line or 1}: {f.message}" for f in failures))


def load_blocks(*paths: str | os.PathLike[str]) -> dict[str, type[Block]]:
    """Returns the block classes in these paths by name. With no path, it loads the starter blocks.

    The paths become the package `backend.blocks`, in place of those of an earlier call, and the
    other `backend.*` imports work from here on. Raises LoadError.
    """
    roots = resolve_roots([os.fspath(path) for path in paths])
    sources, unreadable = mount(roots)
    classes, failures = examine(sources)
    if failures := unreadable + failures:
        raise LoadError(failures)
    return {name: cls for found in classes.values() for name, cls in found.items()}


def mount(roots: list[str]) -> tuple[dict[str, Source], list[LoadFailure]]:
    """Makes the paths importable. If they already are, their classes are not created again."""
    sources, unreadable = snapshot(roots)
    with suppress(RuntimeError):
        if importer.installed_sources() == sources:
            return sources, unreadable
    importer.install(roots, sources)
    return sources, unreadable


def examine(
    sources: dict[str, Source],
) -> tuple[dict[str, dict[str, type[Block]]], list[LoadFailure]]:
    """Does discovery's work in this process. Returns classes by path and name, and failures."""
    prober = Prober(sources, lambda report: None)
    findings = [prober.examine(key) for key, source in sources.items() if source.listed]
    catalog = assemble([], dict(sources), findings, [])
    classes: dict[str, dict[str, type[Block]]] = {}
    for block in sorted(catalog.blocks, key=lambda block: (block.path, block.line)):
        found = classes.setdefault(block.path, {})
        found[block.name] = importer.load_class(block.module, block.name)
    return classes, catalog.failures
