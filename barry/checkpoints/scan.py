"""Walks a workspace, finds what differs from the last checkpoint, and saves the files that do.

A file is read only if its stamp (see `barry/system/stamps.py`) has changed. So a scan that finds nothing
costs one `lstat` for each file, and starts no process.
"""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from barry.checkpoints.objects import SaveBlob
from barry.checkpoints.values import Change, CheckpointFailed, File, Folder, Key, LeftOut, Reason, Stored, Version
from barry.system.stamps import is_settled, stamp_of, stamped_fields
from barry.wording import in_bytes

MOST_FILES = 200_000
UNDO_DRAFT = b".barry-undo-draft"
"""The name under which an undo writes a file, before it renames the file into place."""

_UNSETTLED, _VANISHING = 0, 1  # stamps that no file has
_FEW_FILES, _FEW_BYTES = 1000, 16 << 20  # so quick to save that it is never worth stopping

Entry = File | Folder | LeftOut


class TooLarge(CheckpointFailed):
    """Trying again would take as long, and fail too."""


class Listing(Stored):
    """One folder, as it was last seen. The tables go by name."""

    stamps: dict[bytes, int]
    entries: dict[bytes, Entry]
    subfolders: list[bytes]
    """The entries that are a `Folder`."""


class Selection(NamedTuple):
    """Which files a checkpoint holds. Each function takes paths from the workspace."""

    ignored: Callable[[Collection[bytes]], Collection[bytes]]
    is_denied: Callable[[bytes], bool]
    staged_blob: Callable[[bytes, Callable[[], bytes | None]], str | None]
    """Also takes a way to read the file. Gives the id of its content, if that is what git's index has for it."""
    state_folders: Collection[bytes]
    largest_file: int
    most_bytes: int
    leaves_out_excess: bool
    """Past `most_bytes`, new files are left out. Otherwise the scan fails."""


class _Unread(NamedTuple):
    path: bytes
    status: os.stat_result
    before: Version


_EMPTY = Listing({}, {}, [])


class Scan:
    def __init__(
        self, workspace: bytes, known: dict[bytes, Listing], selection: Selection, check_stop: Callable[[], None]
    ) -> None:
        """`known` has each folder by its path and a slash, and the workspace as an empty name. It isn't changed."""
        self.changes: list[Change] = []
        self.listings: dict[bytes, Listing | None] = {}
        """What replaces the entries of `known`."""
        self._root, self._known, self._selection = workspace.rstrip(b"/") + b"/", known, selection
        self._check_stop, self._began = check_stop, time.time_ns()
        self._unread: list[_Unread] = []
        self._count = 0
        self._with_the_same_names = set[bytes]()

    def run(self, save: SaveBlob, *, reconsiders: bool, lists_all: bool) -> None:
        """Within a session, what is left out stays so and what is held stays held, unless the scan `reconsiders`.

        Without `lists_all`, a folder whose stamp is unchanged is taken to hold the same names. Some network file
        systems don't keep that promise.
        """
        level: dict[bytes, LeftOut | None] = {b"": None}
        while level:  # a level at a time, so that git is asked about all of its new names at once
            if lists_all:
                self._with_the_same_names.clear()
            found = {folder: self._stamps_in(folder) for folder in level}
            asked = [
                folder + name
                for folder, stamps in found.items()
                for name in (stamps if reconsiders else self._new_names(folder, stamps))
            ]
            ignored = self._selection.ignored(asked) if asked else ()
            level = {
                subfolder: was_left_out
                for folder, stamps in found.items()
                for subfolder, was_left_out in self._compare(folder, stamps, level[folder], ignored, reconsiders)
            }
        most = self._selection.most_bytes
        if self._selection.leaves_out_excess and self._unread_bytes() > most:
            self._leave_out_new_files()
        if (size := self._unread_bytes()) > most:
            raise TooLarge(f"it would take {in_bytes(size)} to copy the workspace, and the limit is {in_bytes(most)}")
        for file in self._unread:
            if size > _FEW_BYTES or self._count > _FEW_FILES:
                self._check_stop()
            self._set(file.path, file.before, self._read(file, save))

    def _unread_bytes(self) -> int:
        return sum(file.status.st_size for file in self._unread)

    def _leave_out_new_files(self) -> None:
        for file in self._unread:
            if not isinstance(file.before, File):
                self._set(file.path, file.before, left_out("large", file.status))
        self._unread = [file for file in self._unread if isinstance(file.before, File)]

    def _stop_if_asked(self) -> None:
        if self._count > _FEW_FILES:
            self._check_stop()

    def _stamps_in(self, folder: bytes) -> dict[bytes, int]:
        self._stop_if_asked()
        known = self._known.get(folder, _EMPTY).stamps
        has_the_same_names = folder in self._with_the_same_names and folder in self._known
        try:
            names = known if has_the_same_names else [it for it in os.listdir(self._root + folder) if it != UNDO_DRAFT]
            descriptor = os.open(self._root + folder, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        try:
            self._count += len(names)
            if self._count > MOST_FILES:
                raise TooLarge(f"the workspace has over {MOST_FILES:,} files that git doesn't ignore")
            # Most of a checkpoint's time goes here, so no Python code runs for each file.
            stamps = list(map(hash, map(stamped_fields, map(partial(os.lstat, dir_fd=descriptor), names))))
            if has_the_same_names and stamps == list(known.values()):
                return known
            return dict(zip(names, stamps, strict=True))
        except FileNotFoundError:  # a program is at work in this folder, so each name is looked at again
            return dict.fromkeys(names, _VANISHING)
        finally:
            os.close(descriptor)

    def _new_names(self, folder: bytes, stamps: dict[bytes, int]) -> Collection[bytes]:
        known = self._known.get(folder, _EMPTY).stamps
        return () if stamps is known else stamps.keys() - known.keys()

    def _compare(
        self,
        folder: bytes,
        stamps: dict[bytes, int],
        absent: LeftOut | None,
        ignored: Collection[bytes],
        reconsiders: bool,
    ) -> Iterator[tuple[bytes, LeftOut | None]]:
        """Yields each subfolder to walk. `absent` is set if the folder was left out, so that nothing in it is new."""
        self._stop_if_asked()
        old = new = self._known.get(folder, _EMPTY)
        stale = set() if stamps is old.stamps else {name for name, it in stamps.items() if old.stamps.get(name) != it}
        reconsidered = set[bytes]()
        if reconsiders:
            reconsidered = {it for it in stamps if type(old.entries.get(it)) is LeftOut or folder + it in ignored}
        if stale or reconsidered or len(stamps) != len(old.stamps) or old is _EMPTY:
            new = self.listings[folder] = Listing(stamps, dict(old.entries), [])
            for name in old.entries.keys() - stamps.keys():
                self._set(folder + name, old.entries[name], None)
            for name in stale | reconsidered:
                before = old.entries.get(name)
                was_ignored = isinstance(before, LeftOut) and before.reason == "ignored"
                is_ignored = folder + name in ignored or (was_ignored and not reconsiders)
                try:
                    status = os.lstat(self._root + folder + name)
                except (FileNotFoundError, NotADirectoryError):
                    del stamps[name]
                    self._set(folder + name, before, None)
                    continue
                stamps[name] = stamp_of(status) if is_settled(status, self._began) else _UNSETTLED
                if stamps[name] != old.stamps.get(name) or stamps[name] == _UNSETTLED or name in reconsidered:
                    self._examine(folder + name, status, before or absent, is_ignored=is_ignored)
            new.subfolders.extend(name for name, entry in new.entries.items() if type(entry) is Folder)
        for name in new.subfolders:
            if name not in stale:
                self._with_the_same_names.add(folder + name + b"/")
            before = old.entries.get(name, absent)
            yield folder + name + b"/", before if isinstance(before, LeftOut) else None

    def _examine(self, path: bytes, status: os.stat_result, before: Version, *, is_ignored: bool) -> None:
        mode = status.st_mode
        if path == b".git" and stat.S_ISDIR(mode):
            return  # `repository.py` follows the workspace's own repository
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
            self._set(path, before, None)  # a socket or a pipe holds no work
        elif reason := self._why_left_out(path, status, is_ignored=is_ignored):
            self._set(path, before, self._left_out(path, reason, status))
        elif stat.S_ISDIR(mode):
            self._set(path, before, Folder(stat.S_IMODE(mode)))
        else:
            if isinstance(before, Folder):  # now, since this scan would otherwise walk it
                self._set(path, before, None, is_final=False)
            self._unread.append(_Unread(path, status, before))

    def _left_out(self, path: bytes, reason: Reason, status: os.stat_result) -> LeftOut:
        entry = left_out(reason, status)
        if reason == "denied" and stat.S_ISREG(status.st_mode) and status.st_size <= self._selection.largest_file:
            with suppress(OSError):
                if blob := self._selection.staged_blob(path, partial(_content_of, self._root + path, status)):
                    return LeftOut(reason, entry.edition, blob, status.st_mode)
        return entry

    def _why_left_out(self, path: bytes, status: os.stat_result, *, is_ignored: bool) -> Reason | None:
        is_folder = stat.S_ISDIR(status.st_mode)
        if is_ignored:
            return "ignored"
        if stat.S_ISLNK(status.st_mode):
            return None
        if path in self._selection.state_folders:
            return "state"
        if is_folder and path.endswith(b"/.git"):
            return "repository"
        if self._selection.is_denied(path):
            return "denied"
        if not os.access(self._root + path, os.R_OK | os.X_OK if is_folder else os.R_OK):
            return "unreadable"
        return "large" if status.st_size > self._selection.largest_file and not is_folder else None

    def _read(self, file: _Unread, save: SaveBlob) -> Entry | None:
        path, mode = self._root + file.path, file.status.st_mode
        try:
            content = os.readlink(path) if stat.S_ISLNK(mode) else _content_of(path, file.status)
        except FileNotFoundError:
            content = None
        except OSError:
            return left_out("unreadable", file.status)
        if content is not None:
            return File(mode, save(content))
        # It has been removed or replaced since it was listed, so the next checkpoint has to record that.
        folder, name = split_path(file.path)
        self._listing(folder).stamps[name] = _UNSETTLED
        return file.before if isinstance(file.before, File | LeftOut) else None

    def _set(self, path: bytes, before: Version, after: Entry | None, *, is_final: bool = True) -> None:
        folder, name = split_path(path)
        entries = self._listing(folder).entries
        if after is None:
            entries.pop(name, None)
        else:
            entries[name] = after
        if isinstance(before, Folder) and not isinstance(after, Folder):
            self._drop(path + b"/", after if isinstance(after, LeftOut) else None)
        if is_final and not _is_unchanged(before, after):
            self.changes.append(Change(Key("file", path), before, after))

    def _drop(self, folder: bytes, after: LeftOut | None) -> None:
        """Records that all in a folder is gone, or is now left out along with the folder."""
        if folder in self.listings:
            return
        self.listings[folder] = None
        for name, before in self._known.get(folder, _EMPTY).entries.items():
            self.changes.append(Change(Key("file", folder + name), before, after))
            if isinstance(before, Folder):
                self._drop(folder + name + b"/", after)

    def _listing(self, folder: bytes) -> Listing:
        listing = self.listings[folder]
        assert listing
        return listing


def _content_of(path: bytes, status: os.stat_result) -> bytes | None:
    """None if the path now leads to another file, as it would if a link to a denied file had taken its place."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb", buffering=0) as file:
        return file.readall() if os.path.samestat(os.fstat(file.fileno()), status) else None


def _is_unchanged(before: Version, after: Version) -> bool:
    """A file that is left out doesn't change by being staged or unstaged."""
    if isinstance(before, LeftOut) and isinstance(after, LeftOut):
        return (before.reason, before.edition) == (after.reason, after.edition)
    return before == after


def left_out(reason: Reason, status: os.stat_result) -> LeftOut:
    return LeftOut(reason, 0 if stat.S_ISDIR(status.st_mode) else hash((status.st_mtime_ns, status.st_size)))


def split_path(path: bytes) -> tuple[bytes, bytes]:
    folder, slash, name = path.rpartition(b"/")
    return folder + slash, name
