"""Tunes the daemon's use of memory. Only glibc has these calls to the allocator."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """By default each thread gets its own heap, and memory that one thread frees is of no use to another."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def free_dead_actors() -> None:
    """A dead actor's state has cycles, so only a collection frees it. glibc then keeps the pages unless asked."""
    gc.collect()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def keep_large_buffers() -> None:
    """Otherwise glibc gives each buffer of a download back to the kernel, and the next one is paged in anew."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
