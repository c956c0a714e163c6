"""Which of a module's classes are its blocks."""

import sys
from types import ModuleType
from typing import Any

from blockhost.model.module_names import in_package
from blockhost.sdk.block import Block

BlockClass = type[Block[Any, Any]]


def block_classes(module: ModuleType) -> dict[str, BlockClass]:
    """By class name, in order of definition. A name that ends in `Base` marks a base class."""
    return {
        value.__name__: value
        for name, value in list(vars(module).items())
        # `type(value)` does not wake a lazy proxy, as `isinstance` would.
        if issubclass(type(value), type)
        and Block in value.__mro__[1:]
        and not value.__name__.endswith("Base")
        and _belongs(value, module, name)
    }


def _belongs(cls: type, module: ModuleType, name: str) -> bool:
    if cls.__module__ == module.__name__:
        return True
    home = sys.modules.get(cls.__module__)
    if not any(value is cls for value in (vars(home).values() if home else ())):
        return True  # Made by a factory.
    # An installed package's block is served only when the file exports it on purpose.
    return not in_package(cls.__module__) and name in vars(module).get("__all__", ())
