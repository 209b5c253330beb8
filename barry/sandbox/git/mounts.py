"""The sandbox's mounts as the git watcher sees them: which paths git can't change, and what is eased while it runs.

A substitute is a copy of the index's version of a denied file, mounted over that file so that git sees no change.
"""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from barry.sandbox.watcher.kernel import checked, libc

Access = Literal["write", "read", "hidden"]

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_EMPTY_PATH, _CLONE, _BOTH_EMPTY_PATHS, _READ_ONLY, _DETACH_UNFOLLOWED = 0x1000, 1, 0x44, 1, 2 | 8


class SettingsPlan(NamedTuple):
    """Where inert git settings may change. Each path has the name of the bound that protects the other settings."""

    files: dict[str, str]
    """The configurations that are mount points."""
    folders: dict[str, str]
    """The git folders, in which further configurations may appear."""

    @property
    def is_needed(self) -> bool:
        return bool(self.files or self.folders)


class GitPlan(NamedTuple):
    """What the keeper tells the git watcher about a sandbox."""

    access: dict[str, Access]
    """By mount point."""
    liftable: list[str]
    """The tracked mount points whose protection may come off while git changes commits."""
    substitutes: dict[str, str]
    """Each substitute's own path, by the path that it is mounted on."""
    locked: list[str]
    """The paths whose substitutes are unreadable unless git is comparing the work tree with its index."""
    untracked: list[str]
    """The read-only paths that git doesn't track, which `git stash -u` must leave in place."""
    untracked_patterns: bytes
    """The same, as lines of an excludes file."""
    excludes_file: str
    settings: SettingsPlan


class Easing(NamedTuple):
    """What the git commands that are running need."""

    unlock: bool = False
    ignore_untracked: bool = False
    lift: bool = False


def require_mount_api() -> None:
    """Raises `OSError` before Linux 5.12. The call changes nothing."""
    checked(libc.syscall(_MOUNT_SETATTR, -1, b"", 0, bytes(32), 32))


class Mounts:
    """Is made outside the sandbox, to keep a way to the real files, and is then used in its mount namespace."""

    def __init__(self, plan: GitPlan) -> None:
        self.plan = plan
        self._host_root = os.open("/", os.O_PATH)
        self._folders = set(filter(os.path.isdir, plan.access))
        protected = (PurePosixPath(path) for path, access in plan.access.items() if access != "write")
        self._fixed_folders = self._folders | {str(folder) for path in protected for folder in path.parents}
        """The kernel won't remove these, even while protection is lifted."""
        self._modes = {path: stat.S_IMODE(os.stat(file).st_mode) for path, file in plan.substitutes.items()}
        self._excludes_file, self._excludes = plan.excludes_file, self.read_outside(plan.excludes_file) or b""
        self._easing = Easing(unlock=True)
        self._lifted: list[str] = []
        self._comparisons: dict[str, tuple[int, bool]] = {}
        """By path, when the real file last changed and whether it differs from its substitute. It may be large."""

    def affects(self, work_tree: str) -> bool:
        has_mount = any(path.startswith(f"{work_tree}/") for path in self.plan.access)
        return has_mount or self.blocked_path(work_tree, lifting=False) is not None

    def blocked_path(self, path: str, *, lifting: bool) -> str | None:
        """`path`, if git can't change it. With a final `/` it is a whole folder, and a mount inside blocks it too."""
        access, whole_folder, path = self.plan.access, path.endswith("/"), os.path.normpath(path)
        if not whole_folder and path in self._fixed_folders:  # git would have to put a file or a link in its place
            return path
        nearest = next(it for it in (path, *map(str, PurePosixPath(path).parents)) if self._is_in_force(it))
        if access[nearest] == "write" and nearest in self._folders:
            inside = (it for it in access if it.startswith(f"{path}/") and os.path.lexists(it))
            return next(filter(self._is_in_force, inside), None) if whole_folder else None
        return None if lifting and self._can_lift(nearest) else path

    def hidden_edits(self) -> list[str]:
        """The files that differ from the substitutes that cover them."""
        return list(filter(self._has_hidden_edit, self.plan.substitutes))

    def update_substitute(self, path: str, content: bytes) -> None:
        if content != self.read_outside(self.plan.substitutes[path]):
            self._write_outside(self.plan.substitutes[path], content)
            self._comparisons.pop(path, None)

    def open_outside(self, path: str, flags: int) -> int:
        return os.open(path.lstrip("/"), flags, 0o666, dir_fd=self._host_root)

    def overwrite(self, path: str, content: bytes, *, is_under_a_copy: bool = False) -> None:
        """Writes the real file beneath a read-only mount. It must be in place, since a new file would have no mount."""
        with open(self.open_outside(path, os.O_RDWR | os.O_NOFOLLOW), "r+b", 0) as file:
            if not (is_under_a_copy or os.path.samestat(os.fstat(file.fileno()), os.lstat(path))):
                raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
            old = file.readall()
            # With the padding, a reader never sees the end of the old content after the new.
            padded, kept = content.ljust(len(old), b"\n"), old
            try:
                if os.pwrite(file.fileno(), padded, 0) < len(padded):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                kept = content
            except OSError:
                os.pwrite(file.fileno(), old, 0)
                raise
            finally:
                file.truncate(len(kept))

    def protect_again(self, path: str) -> None:
        with suppress(OSError):
            if not os.statvfs(path).f_flag & os.ST_RDONLY:
                with _opened(path) as target:
                    if stat.S_ISREG(os.fstat(target).st_mode):
                        _mount_read_only(path, target)

    def cover(self, path: str, source: str) -> None:
        """Mounts `source` on the path, read-only, unless it is there already."""
        with _opened(path) as target:
            status = os.fstat(target)
            is_emptied = stat.S_ISDIR(status.st_mode) and not self.is_uncovered(path)
            if not (is_emptied or os.path.samestat(status, os.stat(source))):
                _mount_read_only(source, target)
        self.plan.access.setdefault(path, "hidden")

    @property
    def is_lifting(self) -> bool:
        return self._easing.lift

    def ease(self, easing: Easing) -> None:
        before, self._easing = self._easing, easing
        if easing.lift and not before.lift:
            self._lift()
        elif before.lift and not easing.lift:
            self._restore()
        if easing.ignore_untracked != before.ignore_untracked and self.plan.untracked:
            patterns = self.plan.untracked_patterns if easing.ignore_untracked else b""
            self._write_outside(self._excludes_file, self._excludes + patterns)
        for path, substitute in self.plan.substitutes.items() if easing != before else ():
            mode = 0 if path in self.plan.locked and not easing.unlock else self._modes[path]
            os.chmod(substitute.lstrip("/"), mode, dir_fd=self._host_root)

    def _can_lift(self, path: str) -> bool:
        return path in self.plan.liftable and not self._has_hidden_edit(path)

    def _is_in_force(self, path: str) -> bool:
        """A masked file that the user has since removed is no longer in git's way."""
        is_a_mask = self.plan.access.get(path) == "hidden" and path not in self.plan.substitutes
        return path in self.plan.access and not (is_a_mask and self.is_uncovered(path))

    def _has_hidden_edit(self, path: str) -> bool:
        if path not in self.plan.substitutes or self.is_uncovered(path):
            return False
        changed_at = os.lstat(path.lstrip("/"), dir_fd=self._host_root).st_ctime_ns
        if path not in self._comparisons or self._comparisons[path][0] != changed_at:
            differs = self.read_outside(path) != self.read_outside(self.plan.substitutes[path])
            self._comparisons[path] = changed_at, differs
        return self._comparisons[path][1]

    def _lift(self) -> None:
        """A folder keeps its mount, and so the masks inside it."""
        self._lifted = list(filter(self._can_lift, self.plan.liftable))
        for path in self._lifted:
            if path in self._folders:
                with suppress(OSError), _opened(path) as folder:
                    _set_read_only(folder, read_only=False)
            else:
                libc.umount2(os.fsencode(path), _DETACH_UNFOLLOWED)

    def _restore(self) -> None:
        for path in self._lifted:
            with suppress(OSError), _opened(path) as target:  # the new commit may lack the path
                mode = os.fstat(target).st_mode
                if path in self._folders:
                    _set_read_only(target, read_only=True)
                elif stat.S_ISDIR(mode):  # the new commit has a folder in the file's place
                    _mount_read_only(path, target)
                elif stat.S_ISREG(mode):
                    if path in self.plan.substitutes:
                        self._modes[path] = stat.S_IMODE(mode)
                        self.update_substitute(path, _read(path) or b"")
                    _mount_read_only(self.plan.substitutes.get(path, path), target)

    def is_uncovered(self, path: str) -> bool:
        """A mount is gone while it is lifted, and after its file has been deleted or replaced from outside."""
        try:
            return os.path.samestat(os.lstat(path), os.lstat(path.lstrip("/"), dir_fd=self._host_root))
        except OSError:
            return True

    def read_outside(self, path: str) -> bytes | None:
        return _read(path.lstrip("/"), self._host_root)

    def _write_outside(self, path: str, content: bytes) -> None:
        with open(os.open(path.lstrip("/"), os.O_WRONLY, dir_fd=self._host_root), "wb") as file:
            file.write(content)
            file.truncate()


def _read(path: str, folder: int | None = None) -> bytes | None:
    """Follows no link and waits for no pipe, since a commit or a script may have put either there."""
    with suppress(OSError), open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return file.read()
    return None


@contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _mount_read_only(source: str, target: int) -> None:
    with _opened(source) as file, ExitStack() as stack:
        mount = checked(libc.syscall(_OPEN_TREE, file, b"", _EMPTY_PATH | _CLONE))
        stack.callback(os.close, mount)
        _set_read_only(mount, read_only=True)
        checked(libc.syscall(_MOVE_MOUNT, mount, b"", target, b"", _BOTH_EMPTY_PATHS))


def _set_read_only(mount: int, *, read_only: bool) -> None:
    change = struct.pack("4Q", _READ_ONLY * read_only, _READ_ONLY * (not read_only), 0, 0)
    checked(libc.syscall(_MOUNT_SETATTR, mount, b"", _EMPTY_PATH, change, len(change)))
