"""Lists every folder of a tree. A large tree's listings are kept, so that the next walk costs one `stat` a folder.

A kept listing is used only while its folder's stamp is the same, and only on a local file system, where each new,
deleted or renamed entry changes that stamp. So the result is always that of a full walk.
"""

import ctypes
import hashlib
import marshal
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from barry.home import write_atomically
from barry.system.stamps import is_settled, stamp_of

# Git's files are named after branches, and a branch may be called `fix.env`.
_NOT_ENTERED = frozenset({".git"})
_NOT_FILES = frozenset({"/proc", "/sys", "/dev"})
_FEW_FOLDERS, _MOST_TREES = 300, 8
# As statfs(2) names them: ext4, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS.
_LOCAL_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010)

Listing = tuple[int | None, str, list[str]]
"""A folder's stamp if that can be relied on, its names between slashes, and the paths of the subfolders to enter."""


def walk(top: str, depth: float, unlisted: set[str], kept_in: Path | None) -> Iterator[tuple[str, str]]:
    """Each folder, with its names as `/a/b/`. A folder that may not be listed is added to `unlisted`."""
    file = kept_in and kept_in / hashlib.sha256(os.fsencode(f"{depth} {top}")).hexdigest()[:16]
    began, device = time.time_ns(), _local_device(top)
    kept, seen = _load(file) if file else {}, dict[str, Listing]()
    pending = [(top, depth)]
    while pending:
        folder, depth = pending.pop()
        try:
            status = os.stat(folder)
            stamp = stamp_of(status) if status.st_dev == device and is_settled(status, began) else None
            listing = kept.get(folder)
            if stamp is None or not listing or listing[0] != stamp:
                listing = _list(folder, stamp)
        except OSError as error:
            if isinstance(error, PermissionError):
                unlisted.add(folder)
            continue
        seen[folder] = listing
        yield folder, listing[1]
        if depth > 1 and listing[2]:
            pending += [(subfolder, depth - 1) for subfolder in listing[2]]
    if file and device is not None and len(seen) > _FEW_FOLDERS and seen != kept:
        _keep(file, seen)


def _list(folder: str, stamp: int | None) -> Listing:
    with os.scandir(folder) as listing:
        entries = list(listing)
    subfolders = (it for it in entries if it.is_dir(follow_symlinks=False) and it.name not in _NOT_ENTERED)
    names = f"/{'/'.join([entry.name for entry in entries])}/"
    return stamp, names, [it.path for it in subfolders if it.path not in _NOT_FILES]


def _local_device(folder: str) -> int | None:
    facts = (ctypes.c_ulong * 32)()
    with suppress(OSError):
        if sys.platform == "linux" and not ctypes.CDLL(None).statfs(os.fsencode(folder), facts):
            return os.stat(folder).st_dev if facts[0] in _LOCAL_FILE_SYSTEMS else None
    return None


def _load(file: Path) -> dict[str, Listing]:
    with suppress(OSError, ValueError, EOFError, TypeError):
        return dict(marshal.loads(file.read_bytes()))
    return {}


def _keep(file: Path, listings: dict[str, Listing]) -> None:
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(file, marshal.dumps(listings))
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_MOST_TREES]:
            old.unlink()
