"""Searches one large text for several short ones, at the speed of memory where that is possible."""

import functools
from collections.abc import Callable

# Below this, a call through ctypes costs more than it saves.
LARGE_BYTES = 4096
# The worst case of strstr grows with the needle, so it gets no more than this.
_MOST_NEEDLE_BYTES = 32


def finder(data: bytes) -> Callable[[bytes], int]:
    """Returns a function that does what `data.find` does.

    Python's search slows down as the needle gets shorter, and takes 4 ms to rule 8 bytes out of
    10 MB. The GNU C library uses vector instructions, and takes 0.2 ms for any needle.
    """
    # The C function stops at a NUL, and only a `bytes` object is sure to end in one.
    if len(data) < LARGE_BYTES or type(data) is not bytes or b"\0" in data:
        return data.find
    strstr = _strstr()
    if strstr is None:
        return data.find
    return lambda needle: data.find(needle) if strstr(data, needle[:_MOST_NEEDLE_BYTES]) else -1


@functools.cache
def _strstr() -> Callable[[bytes, bytes], int | None] | None:
    """Returns glibc's strstr, or None. That of other C libraries is no quicker than Python."""
    import ctypes

    libc = ctypes.PyDLL(None)
    if not hasattr(libc, "gnu_get_libc_version"):
        return None
    libc.strstr.argtypes, libc.strstr.restype = (ctypes.c_char_p,) * 2, ctypes.c_void_p
    return libc.strstr
