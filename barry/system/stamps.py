"""A *stamp* is a digest of a file's times, size and inode. It tells that the file is unchanged, without reading it."""

import ctypes
import os
import struct
import sys
from operator import attrgetter

_CLOCK_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
_FROM_CWD, _NOT_THROUGH_A_LINK, _BIRTH_TIME = -100, 0x100, 0x800  # as statx(2) takes them

stamped_fields = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def stamp_of(status: os.stat_result) -> int:
    return hash(stamped_fields(status))


def is_settled(status: os.stat_result, since_ns: int) -> bool:
    """False if a further write could come within the same tick of the file system's clock, and so leave no trace."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % 10_000_000 else _COARSE_TICK_NS
    return abs(since_ns - status.st_ctime_ns) > tick


def made_at(path: bytes) -> float | None:
    """When the file was made, which a rename doesn't change. None where the file system doesn't record that."""
    if sys.platform != "linux":
        return getattr(os.lstat(path), "st_birthtime", None)
    facts, statx = ctypes.create_string_buffer(256), getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(_FROM_CWD, path, _NOT_THROUGH_A_LINK, _BIRTH_TIME, facts):
        return None
    given, seconds = struct.unpack_from("I76xq", facts)
    return seconds if given & _BIRTH_TIME else None
