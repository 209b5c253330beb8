"""Keeping the daemon's size flat across restarts. Only glibc has these calls to the allocator."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Each thread would get a heap of its own, and what is freed in one is of no use in another."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def free_dead_actors() -> None:
    """An actor's state is full of cycles, and would lie beside the new one. glibc then keeps the pages unless asked."""
    gc.collect()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
