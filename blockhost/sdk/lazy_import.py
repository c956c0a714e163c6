"""Imports a heavy module on first use without holding up the other runs on this worker."""

import asyncio
import importlib

# `sys.modules` cannot serve: it lists a module that another thread is still importing.
_ready: set[str] = set()


async def import_in_thread(name: str) -> None:
    """After this, an `import` statement for `name` is a dictionary look-up."""
    if name not in _ready:
        await asyncio.to_thread(importlib.import_module, name)
        _ready.add(name)
