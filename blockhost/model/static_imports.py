"""Finds which block modules a module imports, by reading its text without running it."""

import ast
import functools
import sys
import warnings
from collections.abc import Iterator

from blockhost.model.catalog import Source
from blockhost.model.module_names import PACKAGE, in_package, is_init, module_of

_NEVER_BESIDE = sys.stdlib_module_names | {"backend", "blockhost", "pydantic"}


@functools.lru_cache(maxsize=512)
def imported_names(key: str, text: bytes, is_package: bool) -> tuple[str, ...]:
    """Returns each imported name that may be a block module, with its parent packages.

    The module's own packages are included, since Python imports them first.
    """
    module = module_of(key)
    package = module if is_package else module.rpartition(".")[0]
    folders = list(_with_packages(package))
    names = set(folders)
    for name in _statements(text, package):
        if in_package(name):
            names.update(_with_packages(name))
        elif name.partition(".")[0] not in _NEVER_BESIDE:
            # A plain name may be a module beside this one, or in a folder above it.
            names.update(*(_with_packages(f"{folder}.{name}") for folder in folders))
    return tuple(sorted(names))


@functools.lru_cache(maxsize=512)
def imported_roots(text: bytes) -> frozenset[str]:
    """Returns the first part of each name that the text imports. A relative import gives "_"."""
    return frozenset(name.partition(".")[0] for name in _statements(text, "_"))


def _with_packages(name: str) -> Iterator[str]:
    while in_package(name):
        yield name
        name = name.rpartition(".")[0]


def _statements(text: bytes, package: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # The cause is reported when the module is imported.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            origin = ".".join(filter(None, (base, node.module)))
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def dependencies(keys: set[str], sources: dict[str, Source]) -> set[str]:
    """Returns these modules and all that they import, whether those exist or not."""
    found, pending = set(keys), list(keys)
    while pending:
        key = pending.pop()
        source = sources.get(key)
        names = set(imported_names(key, source.text, source.is_package) if source else ())
        if PACKAGE in names:
            # The imports of a top-level `__init__.py` are not followed, because their failure
            # cannot make another file fail.
            found.update(filter(is_init, sources))
        pending += names - found
        found |= names
    return found
