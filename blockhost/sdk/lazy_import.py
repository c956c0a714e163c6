"""Imports a heavy module on first use without holding up the other runs on this worker."""

import asyncio
import importlib

# `sys.modules` cannot replace this set, because it also lists modules that are still importing.
_ready: set[str] = set()


async def import_in_thread(name: str) -> None:
    """Imports the module in a thread. An `import` statement for it then returns at once."""
    if name not in _ready:
        await asyncio.to_thread(importlib.import_module, name)
        _ready.add(name)
