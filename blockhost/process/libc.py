"""The C library, for the calls that Python does not offer."""

import ctypes

libc = ctypes.CDLL(None)
"""Use `hasattr` to learn whether this system's library has a function."""
