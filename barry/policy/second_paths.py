"""Finds the other paths that lead to a file through a second mount, where resolving links doesn't.

WSL mounts its whole root again at /mnt/wslg/distro, and a bind mount does the same for any folder.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class MountedFolder(NamedTuple):
    device: str
    source: str
    """The folder's path within its own file system."""
    path: str


ON_MACOS = (MountedFolder("data", "/", "/"), MountedFolder("data", "/", "/System/Volumes/Data"))


def parse_mountinfo(text: bytes) -> list[MountedFolder]:
    """Reads `/proc/self/mountinfo`, in which a mount comes after those that it covers."""

    def unescaped(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda it: bytes([int(it[1], 8)]), field))

    rows = (line.split(b" ")[2:5] for line in text.split(b"\n"))
    return [MountedFolder(*map(unescaped, row)) for row in rows if len(row) == 3 and row[2].startswith(b"/")]


class SecondPaths:
    def __init__(self, mounts: Sequence[MountedFolder]) -> None:
        self._by_path = {mount.path: mount for mount in mounts}
        self._by_device: dict[str, list[MountedFolder]] = {}
        for mount in self._by_path.values():
            self._by_device.setdefault(mount.device, []).append(mount)
        self.origins = {path: others for path in self._by_path if (others := self.of(path))}
        """Each mount point whose content is also somewhere else, with those other paths."""

    def of(self, path: str) -> list[str]:
        """`path` has its links resolved, and need not exist."""
        return list(self._of(path))

    def _of(self, path: str) -> Iterator[str]:
        if not (own := self._mount_holding(path)):
            return
        source = _moved(path, own.path, own.source)
        for other in self._by_device[own.device]:
            if other is not own and f"{source}/".startswith(other.source.rstrip("/") + "/"):
                second = _moved(source, other.source, other.path)
                if self._mount_holding(second) is other:
                    yield second

    def _mount_holding(self, path: str) -> MountedFolder | None:
        while path and path not in self._by_path:
            path = path.rpartition("/")[0]
        return self._by_path.get(path or "/")


def _moved(path: str, old_folder: str, new_folder: str) -> str:
    return (new_folder.rstrip("/") + path.removeprefix(old_folder.rstrip("/"))).rstrip("/") or "/"
