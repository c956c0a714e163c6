"""Decides which of a module's classes are its blocks."""

import sys
from types import ModuleType
from typing import Any

from blockhost.model.module_names import in_package
from blockhost.sdk.block import Block

BlockClass = type[Block[Any, Any]]


def block_classes(module: ModuleType) -> dict[str, BlockClass]:
    """Returns the module's blocks by class name. A class whose name ends in `Base` is left out."""
    return {
        value.__name__: value
        for name, value in list(vars(module).items())
        # `isinstance` would make a lazy proxy load its target, and `type(value)` does not.
        if issubclass(type(value), type)
        and Block in value.__mro__[1:]
        and not value.__name__.endswith("Base")
        and _belongs(value, module, name)
    }


def _belongs(cls: type, module: ModuleType, name: str) -> bool:
    """Returns whether the class is this module's own, as opposed to one that it merely imports."""
    if cls.__module__ == module.__name__:
        return True
    home = sys.modules.get(cls.__module__)
    if not any(value is cls for value in (vars(home).values() if home else ())):
        return True  # A factory made the class, so no other module has it.
    # An installed package's block is served only when the file exports it on purpose.
    return not in_package(cls.__module__) and name in vars(module).get("__all__", ())
