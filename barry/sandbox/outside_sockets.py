"""Finds the Unix sockets on this machine that a sandboxed process could reach by their paths."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def outside_sockets() -> list[str]:
    return [path for path in map(os.path.realpath, _bound_sockets()) if _is_reachable_socket(path)]


def _bound_sockets() -> Iterable[str]:
    with suppress(OSError):
        return set(map(os.fsdecode, re.findall(rb"(?m)^\S+(?: +\S+){6} (/.*)$", Path("/proc/net/unix").read_bytes())))
    return ()


def _is_reachable_socket(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode) and all(map(_can_be_entered_inside, Path(path).parents))
    return False


def _can_be_entered_inside(folder: Path) -> bool:
    """Root may enter another user's private folder here. In a sandbox it can't, so it can't mount a mask there."""
    status = folder.stat()
    is_member = status.st_gid in (os.getegid(), *os.getgroups())
    return (
        os.geteuid() != 0 or status.st_uid == 0 or bool(status.st_mode & (stat.S_IXGRP if is_member else stat.S_IXOTH))
    )
