"""The SDK's way to ask the front about the files of the run whose code is executing."""

from collections.abc import Awaitable, Callable

ask_about_file: Callable[[bytes], Awaitable[bytes]] | None = None
"""Takes an encoded `Question`, and returns the encoded answer or raises RunFailed.

A worker sets this. In any other process there is no front, and it stays None.
"""

caller_name: Callable[[], str] = str
"""Returns the name of the run's caller, or "" if it has none. A worker sets this too."""
