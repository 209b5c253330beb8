"""Follows the paths that commands name inside ignored folders, which no scan enters, so an undo can name their loss."""

import os
from collections.abc import Iterable, Iterator, Mapping

from barry.checkpoints.scan import Listing, left_out
from barry.checkpoints.values import Change, Key, LeftOut


class IgnoredPaths:
    def __init__(self, workspace: bytes) -> None:
        self._workspace = workspace
        self._followed: dict[bytes, LeftOut] = {}

    def follow(self, paths: Iterable[bytes], folders: Mapping[bytes, Listing], *, older_than: float) -> None:
        """Another thread may call this during a checkpoint."""
        for path in paths:
            status = self._status(path) if _is_in_an_ignored_folder(path, folders) else None
            if status and status.st_mtime < older_than:
                self._followed.setdefault(path, left_out("ignored", status))

    def changes(self, folders: Mapping[bytes, Listing]) -> Iterator[Change]:
        """Each is given once. If the whole ignored folder is gone, the scan has reported that."""
        for path, before in self._followed.copy().items():
            status = self._status(path)
            if (after := left_out("ignored", status) if status else None) != before:
                del self._followed[path]
                if _is_in_an_ignored_folder(path, folders):
                    yield Change(Key("file", path), before, after)

    def _status(self, path: bytes) -> os.stat_result | None:
        try:
            return os.lstat(os.path.join(self._workspace, path))
        except OSError:
            return None


def _is_in_an_ignored_folder(path: bytes, folders: Mapping[bytes, Listing]) -> bool:
    folder = b""
    for name in path.split(b"/")[:-1]:
        entry = folders[folder].entries.get(name) if folder in folders else None
        if isinstance(entry, LeftOut):
            return entry.reason == "ignored"
        folder += name + b"/"
    return False
