"""Runs blocks and their fixtures without a host.

Each name is imported on first use, because pytest imports this package for its plugin even in
projects that do not use it.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blockhost.fixtures.running import FixtureFailed, execute_block_test
    from blockhost.sdk.state_scope import clear_state
    from blockhost.testing.loading import LoadError, load_blocks
    from blockhost.testing.results import Output, Result, RunError
    from blockhost.testing.running import close_resources, run_block, run_block_sync

__all__ = [
    "FixtureFailed",
    "LoadError",
    "Output",
    "Result",
    "RunError",
    "clear_state",
    "close_resources",
    "execute_block_test",
    "load_blocks",
    "run_block",
    "run_block_sync",
]

_MODULES = {
    "fixtures.running": ["FixtureFailed", "execute_block_test"],
    "sdk.state_scope": ["clear_state"],
    "testing.loading": ["LoadError", "load_blocks"],
    "testing.results": ["Output", "Result", "RunError"],
    "testing.running": ["close_resources", "run_block", "run_block_sync"],
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        home = next((module for module, names in _MODULES.items() if name in names), None)
        if home is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"blockhost.{home}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
