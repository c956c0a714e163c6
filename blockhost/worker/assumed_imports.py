"""Keeps code working that uses a part of the standard library without having imported it.

In most programs, `import importlib` is enough to use `importlib.metadata`, because pydantic has
imported that. The zygote avoids those imports, so it makes them when they are first used.
"""

import functools
import importlib
from types import ModuleType

from blockhost.process.on_import import on_import

_SUBMODULES = {
    "importlib": "abc metadata resources",
    "email": "base64mime charset encoders errors header iterators message quoprimime utils",
    "logging": "config handlers",
    "html": "entities",
}


def install() -> None:
    for package in _SUBMODULES:
        on_import(package, _import_on_use)


def _import_on_use(package: ModuleType) -> None:
    vars(package).setdefault("__getattr__", functools.partial(_submodule, package.__name__))


def _submodule(package: str, name: str) -> ModuleType:
    if name not in _SUBMODULES[package].split():
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")
