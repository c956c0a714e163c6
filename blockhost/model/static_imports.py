"""Finds which block modules a module imports, by reading its text without running it."""

import ast
import functools
import warnings
from collections.abc import Iterator

from blockhost.model.module_names import in_package, module_of


@functools.lru_cache(maxsize=512)
def imported_names(key: str, text: bytes, is_package: bool) -> tuple[str, ...]:
    """Returns each imported name that may be a block module, with its parent packages.

    The module's own packages are included, since Python imports them first.
    """
    module = module_of(key)
    package = module if is_package else module.rpartition(".")[0]
    names = set()
    for name in (package, *_statements(text, package)):
        while in_package(name):
            names.add(name)
            name = name.rpartition(".")[0]
    return tuple(sorted(names))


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
