"""Gives another Python the host's `blockhost` package, and nothing that is installed beside it.

This folder is first on that Python's import path. The folder around the real package cannot be,
because it is the host's site-packages. When this module is imported, it replaces itself.
"""

import importlib.util
import os
import sys

_package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_spec = importlib.util.spec_from_file_location(
    "blockhost", os.path.join(_package, "__init__.py"), submodule_search_locations=[_package]
)
assert _spec and _spec.loader
sys.modules["blockhost"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["blockhost"])
