"""Tunes glibc's allocator for large values. With another C library, this does nothing."""

from blockhost.process.libc import libc

TRIM_SECONDS = 3.0
# A buffer of this size gets pages of its own, and cannot reuse those that were freed.
SEPARATE_BYTES = 32 * 2**20

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_is_glibc = hasattr(libc, "malloc_trim")


def keep_freed_memory(*, one_arena: bool = False) -> None:
    """Makes glibc reuse large buffers instead of unmapping each.

    This avoids page faults. Echoing a 1 MB value costs the host 25% more CPU if the front does
    not call this, and 24% more if the worker does not (the benchmark's `large` row).

    Call `return_freed_memory` every TRIM_SECONDS or so. That cannot shrink the arenas of other
    threads, so a process whose threads hold large buffers asks for one arena before it starts any.
    """
    if _is_glibc:
        libc.mallopt(_M_MMAP_THRESHOLD, SEPARATE_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 192 * 2**20)
        if one_arena:
            libc.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _is_glibc:
        libc.malloc_trim(0)
