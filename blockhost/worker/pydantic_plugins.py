"""Spares pydantic its search for plugins where none is installed.

For that search it imports `importlib.metadata`, and with it `email`, `zipfile`, `tempfile` and
more. Together they take a tenth of the zygote's start and 2 MB. Its variable for turning plugins
off does not prevent the imports, and would also turn off the plugins that people do install.
"""

import importlib
import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_LOADER = "pydantic.plugin._loader"


def skip_search_if_none() -> None:
    """Call this before pydantic builds its first model."""
    if _LOADER not in sys.modules and not _may_have_plugins():
        sys.modules[_LOADER] = _EmptyLoader(_LOADER)


class _EmptyLoader(ModuleType):
    def get_plugins(self) -> tuple[()]:
        return ()

    def __getattr__(self, name: str) -> Any:
        """Gives way to the real module if anything else is wanted from it."""
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(_LOADER) is self:
            del sys.modules[_LOADER]
        return getattr(importlib.import_module(_LOADER), name)


def _may_have_plugins() -> bool:
    """Returns False only if no place where `importlib.metadata` would look names a plugin."""
    if any(hasattr(each, "find_distributions") for each in sys.meta_path if each is not PathFinder):
        return True
    try:
        return any(_names_a_plugin(folder or ".") for folder in sys.path)
    except OSError:  # As when the path has a zip file.
        return True


def _names_a_plugin(folder: str) -> bool:
    if not os.path.exists(folder):
        return False
    for name in os.listdir(folder):
        path = os.path.join(folder, name, "entry_points.txt")
        if name.lower().endswith(("dist-info", "egg-info")) and os.path.exists(path):
            with open(path, "rb") as file:
                if b"[pydantic]" in file.read():
                    return True
    return False
