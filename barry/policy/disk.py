"""The guards' view of the file system, and the budget that bounds their work."""

import os
import stat
import sys
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import NamedTuple

from barry.policy.second_paths import ON_MACOS, SecondPaths, parse_mountinfo
from barry.policy.tracked import Blob, environment_for_git, ignored_among, read_index

UNLISTED = "(unlisted)"
"""A part of a path that stands for any name in a folder that can't be listed."""

_STEPS_FOR_GIT = 2_000  # more than an event loop's budget, so that only a thread waits for git
_MAX_TEXT = 16 << 20
_MAX_QUICK_PATH = 1000  # characters; in any encoding, so many fit in the longest path that the kernel takes


class OverBudget(Exception):
    """A decision needs more work than its `Disk` allows."""


class DirectoryEntry(NamedTuple):
    name: str
    is_folder: bool
    """A real folder, not a link to one."""
    is_link: bool


class Disk:
    """Serves one decision and caches nothing, so no verdict outlives a change on disk.

    A step is about as much work as listing one file or expanding one word. An enforcement point first
    tries a small budget in its event loop, and on `OverBudget` starts again in a thread with a large one.
    """

    def __init__(self, steps: int = 2_000_000) -> None:
        self._steps = steps

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise OverBudget

    def resolve(self, path: str) -> str:
        """Follow every link in an absolute path, whose end need not exist."""
        # Each part costs a look-up of the whole path so far.
        self.spend(1 + path.count("/") * (1 + len(path) // 1024))
        return _resolved_by_linux(path) or os.path.realpath(path)

    @cached_property
    def second_paths(self) -> SecondPaths:
        self.spend(50)
        if sys.platform != "linux":
            return SecondPaths(ON_MACOS if sys.platform == "darwin" else ())
        with open("/proc/self/mountinfo", "rb") as table:
            return _second_paths_in(table.read())

    def exists(self, path: str) -> bool:
        self.spend()
        return _lexists(path)

    def is_folder(self, path: str) -> bool:
        self.spend()
        return os.path.isdir(path)

    def is_inaccessible(self, path: str) -> bool:
        """Whether the path is behind a folder that can't be entered, so it may exist though `exists` says no."""
        self.spend()
        try:
            os.lstat(path)
        except OSError as error:
            return isinstance(error, PermissionError)
        return False

    def entries(self, folder: str) -> list[DirectoryEntry] | None:
        """None if the folder exists but can't be listed. The call might still list it, as after a `chmod`."""
        self.spend(5)
        entries = []
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    self.spend()
                    entries.append(DirectoryEntry(entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            return None
        return entries

    def text(self, path: str) -> str | None:
        """The content of a small regular file, such as git's configuration. None if there is no such file to read."""
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_TEXT:
                return None
            self.spend(5 + status.st_size // 1024)
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return os.fsdecode(file.read(_MAX_TEXT) or b"")
        except OSError:
            return None

    def changed_at(self, path: str) -> float | None:
        """When the entry was last made or changed. Unlike the time of modification, a copy doesn't keep it."""
        self.spend()
        try:
            return os.lstat(path).st_ctime
        except OSError:
            return None

    def index(self, paths: Collection[str], *, with_filtered: bool) -> dict[str, Blob]:
        """What git tracks at or beneath these paths."""
        if not paths:
            return {}
        self.spend(_STEPS_FOR_GIT + len(paths))
        return read_index(paths, environment_for_git(), with_filtered=with_filtered)

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those of the paths that git ignores."""
        self.spend(_STEPS_FOR_GIT + len(paths) if paths else 0)
        return ignored_among(paths, environment_for_git())

    def ignores_case(self, path: str) -> bool:
        """Asks the file system, at the nearest part of `path` that exists and has letters in its name."""
        while path != "/":
            self.spend()
            folder, name = os.path.split(path)
            if name != name.swapcase() and os.path.lexists(path):
                other = os.path.join(folder, name.swapcase())
                return os.path.lexists(other) and os.path.samestat(os.lstat(path), os.lstat(other))
            path = folder
        return False


@lru_cache(maxsize=1)
def _second_paths_in(mountinfo: bytes) -> SecondPaths:
    return SecondPaths(parse_mountinfo(mountinfo))


def _lexists(path: str) -> bool:
    """`lexists`, without the cost of an exception for each missing path."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def _resolved_by_linux(path: str) -> str | None:
    """What `realpath` would say, in one look-up and not one for each part. None wherever the two might differ."""
    if sys.platform != "linux" or len(path) > _MAX_QUICK_PATH or "/.." in path:
        return None
    existing = path
    while existing and not _lexists(existing):
        existing = existing.rpartition("/")[0]
    try:
        descriptor = os.open(existing, os.O_PATH)  # O_PATH neither blocks on a pipe nor drops a lock on closing
        try:
            real = os.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
    except OSError:  # a link that dangles or loops
        return None
    if not real.startswith("/") or real.endswith(" (deleted)"):
        return None
    return real if existing is path else os.path.normpath(real.rstrip("/") + path[len(existing) :])
