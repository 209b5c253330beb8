"""Tunes the daemon's use of memory and descriptors. Only glibc has these calls to the allocator."""

import ctypes
import gc
import resource
from contextlib import suppress

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_M_ARENA_MAX = -8
_OPEN_MAX_ON_MACOS = 10240


def raise_descriptor_limit() -> None:
    """Each session takes several. macOS starts at 256, and refuses a soft limit as high as its hard one."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for soft in (hard, _OPEN_MAX_ON_MACOS):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            break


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
