"""Takes and restores snapshots, each of which copies all of a home's stores.

A restore first stages every file beside its destination, and then writes a journal. That write is the commit: before it
the old set is untouched, and after it `finish_restore` completes the swap, however often it is interrupted.
"""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from barry.home import Home, sync_to_disk, write_atomically
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal
from barry.stores.store import SIDE_FILES, check_length, damaged, explain
from barry.wording import suggest

_INDEX = "snapshot.json"


class Snapshot(msgspec.Struct):
    id: str
    created: str
    note: str
    stores: list[str]
    """Each store's path, relative to the home if the store is inside it. A copy is named by its index in this list."""
    size: int


class _Journal(msgspec.Struct):
    replace: list[str]
    remove: list[str]


def list_snapshots(home: Home) -> list[Snapshot]:
    """The readable snapshots, oldest first. A snapshot's id is its folder's name."""
    snapshots = []
    for index in sorted(home.snapshots.glob(f"[!.]*/{_INDEX}")):
        with suppress(OSError, ValueError):
            snapshot = msgspec.json.decode(index.read_bytes(), type=Snapshot)
            snapshots.append(msgspec.structs.replace(snapshot, id=index.parent.name))
    return sorted(snapshots, key=lambda snapshot: snapshot.created)


def unreadable_snapshots(home: Home) -> list[Path]:
    readable = {snapshot.id for snapshot in list_snapshots(home)}
    return sorted(path for path in home.snapshots.glob("[!.]*") if path.is_dir() and path.name not in readable)


def find_snapshot(home: Home, id: str) -> Snapshot:
    by_id = {snapshot.id: snapshot for snapshot in list_snapshots(home)}
    if home.snapshots / id in unreadable_snapshots(home):
        raise Refusal(f"{home.snapshots / id / _INDEX} is missing or damaged. Choose another snapshot.")
    if id not in by_id:
        raise Refusal(f"there is no snapshot `{id}`.{suggest(id, by_id) or ' `barry db list` shows them.'}")
    return by_id[id]


def take_snapshot(home: Home, stores: Sequence[Path], note: str = "", *, even_if_damaged: bool = False) -> Snapshot:
    """Writers may carry on meanwhile. The snapshot appears whole or not at all."""
    now = time.time()
    id = datetime.fromtimestamp(now, UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
    home.snapshots.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.snapshots, prefix=".") as scratch:
        draft = Path(scratch, id)
        draft.mkdir()
        for position, store in enumerate(stores):
            _copy(store, draft / f"{position}.db", even_if_damaged)
        size = sum(copy.stat().st_size for copy in draft.iterdir())
        snapshot = Snapshot(id, timestamp(now), note, [_relative_path(home, store) for store in stores], size)
        write_atomically(draft / _INDEX, msgspec.json.encode(snapshot))
        draft.rename(home.snapshots / id)
    sync_to_disk(home.snapshots)
    return snapshot


def _copy(store: Path, copy: Path, even_if_damaged: bool) -> None:
    try:
        check_length(store)
        with closing(sqlite3.connect(store, timeout=10)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        # A backup copies pages unread, and a restore would refuse the whole snapshot for one bad page.
        if not even_if_damaged and not _is_intact(copy):
            raise Refusal(damaged(store))
    except sqlite3.DatabaseError as error:
        if not even_if_damaged:
            raise Refusal(explain(store, error)) from None
        for suffix in ("", "-wal"):  # copy the raw files, from which something may yet be rescued
            if os.path.exists(f"{store}{suffix}"):
                shutil.copyfile(f"{store}{suffix}", f"{copy}{suffix}")
    sync_to_disk(copy)


def _relative_path(home: Home, store: Path) -> str:
    return str(store.relative_to(home.root) if store.is_relative_to(home.root) else store)


def restore(home: Home, snapshot: Snapshot, current: Sequence[Path]) -> None:
    """Nothing may have a store open. A store in the home that the snapshot lacks is removed."""
    destinations = [home.root / name for name in snapshot.stores]
    try:
        for position, destination in enumerate(destinations):
            _stage(home.snapshots / snapshot.id / f"{position}.db", destination)
    except BaseException:
        for destination in destinations:
            _staged(destination).unlink(missing_ok=True)
        raise
    extra = [
        _relative_path(home, store)
        for store in current
        if store not in destinations and store.is_relative_to(home.root)
    ]
    write_atomically(home.restore_journal, msgspec.json.encode(_Journal(snapshot.stores, extra)))
    finish_restore(home)


def _staged(destination: Path) -> Path:
    real = destination.resolve()
    return real.with_name(f"{real.name}.restoring")


def _is_intact(copy: Path) -> bool:
    try:
        check_length(copy)
        with closing(sqlite3.connect(f"{copy.as_uri()}?mode=rw", uri=True)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def _stage(copy: Path, destination: Path) -> None:
    staged = _staged(destination)
    if not _is_intact(copy):
        raise Refusal(f"{copy} is missing or damaged, so nothing was restored. Choose another snapshot.")
    staged.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    staged.touch(mode=0o600)
    shutil.copyfile(copy, staged)
    sync_to_disk(staged)
    sync_to_disk(staged.parent)


def finish_restore(home: Home) -> None:
    """Whoever is about to open the stores calls this first, holding the daemon's lock."""
    if not home.restore_journal.exists():
        return
    journal = msgspec.json.decode(home.restore_journal.read_bytes(), type=_Journal)
    for destination in (home.root / name for name in journal.replace):
        if _staged(destination).exists():
            _remove(destination.resolve(), SIDE_FILES)
            _staged(destination).replace(destination.resolve())
            sync_to_disk(destination.resolve().parent)
    for destination in (home.root / name for name in journal.remove):
        _remove(destination, (*SIDE_FILES, ""))
    home.restore_journal.unlink()
    sync_to_disk(home.root)


def _remove(store: Path, suffixes: Sequence[str]) -> None:
    for suffix in suffixes:
        Path(f"{store}{suffix}").unlink(missing_ok=True)
