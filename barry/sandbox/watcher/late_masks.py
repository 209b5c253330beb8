"""Keeps a sandbox's masks up with the disk.

An editor saves by renaming a new file over the old one, which removes the mount on it, and a new `.env` has no mount.
So this watches the folders, asks the keeper what must cover such a file, and mounts that. It catches up before any
program of the session starts.
"""

import ctypes
import json
import os
import re
import socket
import struct
import threading
from contextlib import suppress
from typing import Literal, NamedTuple

from barry.sandbox.git.mounts import Mounts
from barry.sandbox.watcher.kernel import checked, libc

_CHANGED, _WRITTEN, _MOVED_IN, _MADE, _OVERFLOW, _IS_FOLDER = 0x4, 0x8, 0x80, 0x100, 0x4000, 0x40000000
_ONLY_A_FOLDER = 0x1000000 | 0x2000000  # and not a link to one
_EVENT = struct.Struct("iIII")
_NOT_ENTERED = frozenset({".git", "node_modules", "site-packages", "__pycache__", ".venv", ".tox", "target"})
_MOST_FOLDERS = 20_000


class MaskPlan(NamedTuple):
    socket: str
    """The keeper's."""
    trees: list[str]
    """The folders that are watched to any depth, for `names`."""
    names: str
    """A regex."""
    paths: list[str]
    """The paths that are masked, or would be if they existed."""
    folders: list[str]
    """The folders outside the workspace in which any new entry may need a mask."""
    since: float
    """When the keeper began to look for files to mask."""


class Cover(NamedTuple):
    action: Literal["keep", "later", "cover"]
    path: str = ""
    source: str = ""
    """What to mount on `path`."""
    marker: str = ""
    """A file to make in the session's folder afterwards, which tells the guards that the agent may read the path."""


class LateMasks:
    def __init__(self, plan: MaskPlan, keeper: socket.socket, mounts: Mounts) -> None:
        """It must be made in the sandbox's mount namespace."""
        self._plan, self._keeper, self._mounts = plan, keeper.makefile("rwb"), mounts
        self._paths, self._is_named = set(plan.paths), re.compile(plan.names).fullmatch
        self.descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folders: dict[int, str] = {}
        self._asking = threading.Lock()
        self.waiting: set[str] = set()
        """The paths to ask about, or to ask about again."""
        for folder in {*plan.folders, *map(os.path.dirname, plan.paths)}:
            self._watch(folder)
        threading.Thread(target=self._watch_trees, daemon=True).start()

    def catch_up(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._take_events(os.read(self.descriptor, 1 << 16))
        for path in list(self.waiting):
            self.waiting.discard(path)
            with suppress(OSError, ValueError):
                self.cover(path)

    def _take_events(self, events: bytes) -> None:
        position = 0
        while position < len(events):
            watch, kind, _, size = _EVENT.unpack_from(events, position)
            position += _EVENT.size + size
            name, folder = os.fsdecode(events[position - size : position].rstrip(b"\0")), self._folders.get(watch, "")
            path = f"{folder}/{name}"
            if kind & _OVERFLOW:
                self.waiting |= self._paths
                self._watch_trees()
            elif path in self._paths or folder in self._plan.folders or self._is_named(name):
                self.waiting.add(path)
            if kind & _IS_FOLDER and kind & (_MADE | _MOVED_IN) and name not in _NOT_ENTERED:
                is_above_a_path = any(it.startswith(f"{path}/") for it in self._paths)
                if is_above_a_path or any(path.startswith(f"{tree}/") for tree in self._plan.trees):
                    self._watch_tree(path, since=0)

    def _watch_trees(self) -> None:
        for tree in self._plan.trees:
            self._watch_tree(tree, self._plan.since)

    def _watch_tree(self, top: str, since: float) -> None:
        """Each folder is watched before it is listed, so that no file is missed in between."""
        pending = [top]
        for folder in pending:
            if len(self._folders) >= _MOST_FOLDERS:
                return
            self._watch(folder)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending += [] if entry.name in _NOT_ENTERED else [entry.path]
                    elif (self._is_named(entry.name) or entry.path in self._paths) and entry.stat().st_ctime >= since:
                        self.waiting.add(entry.path)

    def _watch(self, folder: str) -> None:
        events = ctypes.c_uint32(_CHANGED | _WRITTEN | _MOVED_IN | _MADE | _ONLY_A_FOLDER)
        if (watch := libc.inotify_add_watch(self.descriptor, os.fsencode(folder), events)) >= 0:
            self._folders[watch] = folder

    def cover(self, path: str) -> None:
        """A copy that covers the path already is brought up to date. Any thread may call this."""
        with self._asking:
            self._cover(path)

    def _cover(self, path: str) -> None:
        if self._mounts.is_lifting and path in self._mounts.plan.liftable:
            self.waiting.add(path)
            return
        is_covered = not self._mounts.is_uncovered(path)
        if is_covered and path in self._mounts.plan.substitutes:  # git's own version, which the git watcher keeps
            return
        self._keeper.write(json.dumps([path, path in self._paths]).encode() + b"\n")
        self._keeper.flush()
        cover = Cover(*json.loads(self._keeper.readline()))
        if cover.action == "later":
            self.waiting.add(path)
        elif cover.action == "cover":
            self._paths.add(cover.path)
            self._mounts.cover(cover.path, cover.source)
        if cover.marker:
            os.close(os.open(cover.marker, os.O_CREAT, 0o600))
