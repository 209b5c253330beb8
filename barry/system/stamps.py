"""A *stamp* is a digest of a file's times, size and inode. It tells that the file is unchanged, without reading it."""

import os
from operator import attrgetter

_CLOCK_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000

stamped_fields = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def stamp_of(status: os.stat_result) -> int:
    return hash(stamped_fields(status))


def is_settled(status: os.stat_result, since_ns: int) -> bool:
    """False if a further write could come within the same tick of the file system's clock, and so leave no trace."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % 10_000_000 else _COARSE_TICK_NS
    return abs(since_ns - status.st_ctime_ns) > tick
