"""Finds which block modules a module imports, by reading its text without running it."""

import ast
import functools
import sys
import warnings
from collections.abc import Iterator

from blockhost.model.catalog import Source
from blockhost.model.module_names import BASE, PACKAGE, in_package, is_init, module_of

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


def imported_libraries(text: bytes) -> frozenset[str]:
    """Returns the top-level names that the text imports, apart from those that always exist."""
    return imported_roots(text) - _NEVER_BESIDE - {"_"}


def named_modules(key: str, sources: dict[str, Source]) -> set[str]:
    """Returns the sources that a module's import statements name, without their parent packages."""
    module, source = module_of(key), sources[key]
    package = module if source.is_package else module.rpartition(".")[0]
    found: set[str] = set()
    for name in _statements(source.text, package):
        if f"{name}.".startswith(f"{BASE}."):
            continue
        if in_package(name):
            home = next((each for each in _with_packages(name) if each in sources), None)
            found.update([home] if home else filter(is_init, sources))
        elif name.partition(".")[0] not in _NEVER_BESIDE:
            for folder in _with_packages(package):
                below = (each for each in _with_packages(f"{folder}.{name}") if each > folder)
                found.update(each for each in below if each in sources)
    return found


def _with_packages(name: str) -> Iterator[str]:
    while in_package(name):
        yield name
        name = name.rpartition(".")[0]


@functools.lru_cache(maxsize=512)
def _import_nodes(text: bytes) -> list[ast.Import | ast.ImportFrom]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes: list[ast.AST] = [ast.parse(text)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # The cause is reported when the module is imported.
    # `ast.walk` would also visit every expression, which takes longer than the parsing.
    for node in nodes:
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            nodes += getattr(node, part, ())
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def _statements(text: bytes, package: str) -> Iterator[str]:
    for node in _import_nodes(text):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        else:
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
