"""Copies of the whole set of stores, and putting one back.

A restore first stages every file beside its place, and then writes a journal. That write is the commit: before it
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
    """Each one's place, relative to the home if it is inside it. Its copy is named for its position here."""
    size: int


class _Journal(msgspec.Struct):
    replace: list[str]
    remove: list[str]


def list_snapshots(home: Home) -> list[Snapshot]:
    """The oldest first. Each goes by its folder's name, and one that can't be read doesn't hide the others."""
    found = []
    for index in sorted(home.snapshots.glob(f"[!.]*/{_INDEX}")):
        with suppress(OSError, ValueError):
            snapshot = msgspec.json.decode(index.read_bytes(), type=Snapshot)
            found.append(msgspec.structs.replace(snapshot, id=index.parent.name))
    return sorted(found, key=lambda snapshot: snapshot.created)


def unreadable_snapshots(home: Home) -> list[Path]:
    readable = {snapshot.id for snapshot in list_snapshots(home)}
    return sorted(path for path in home.snapshots.glob("[!.]*") if path.is_dir() and path.name not in readable)


def find_snapshot(home: Home, id: str) -> Snapshot:
    every = {snapshot.id: snapshot for snapshot in list_snapshots(home)}
    if home.snapshots / id in unreadable_snapshots(home):
        raise Refusal(f"{home.snapshots / id / _INDEX} is missing or damaged. Choose another snapshot.")
    if id not in every:
        raise Refusal(f"there is no snapshot `{id}`.{suggest(id, every) or ' `barry db list` shows them.'}")
    return every[id]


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
        snapshot = Snapshot(id, timestamp(now), note, [_place(home, store) for store in stores], size)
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
        if not even_if_damaged and not _is_sound(copy):
            raise Refusal(damaged(store))
    except sqlite3.DatabaseError as error:
        if not even_if_damaged:
            raise Refusal(explain(store, error)) from None
        for ending in ("", "-wal"):  # as they are, for whatever can be rescued
            if os.path.exists(f"{store}{ending}"):
                shutil.copyfile(f"{store}{ending}", f"{copy}{ending}")
    sync_to_disk(copy)


def _place(home: Home, store: Path) -> str:
    return str(store.relative_to(home.root) if store.is_relative_to(home.root) else store)


def restore(home: Home, snapshot: Snapshot, current: Sequence[Path]) -> None:
    """Nothing may have a store open. A store in the home that the snapshot lacks is removed."""
    places = [home.root / place for place in snapshot.stores]
    try:
        for position, place in enumerate(places):
            _stage(home.snapshots / snapshot.id / f"{position}.db", place)
    except BaseException:
        for place in places:
            _staged(place).unlink(missing_ok=True)
        raise
    extra = [_place(home, store) for store in current if store not in places and store.is_relative_to(home.root)]
    write_atomically(home.restore_journal, msgspec.json.encode(_Journal(snapshot.stores, extra)))
    finish_restore(home)


def _staged(place: Path) -> Path:
    real = place.resolve()
    return real.with_name(f"{real.name}.restoring")


def _is_sound(copy: Path) -> bool:
    try:
        check_length(copy)
        with closing(sqlite3.connect(f"{copy.as_uri()}?mode=rw", uri=True)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def _stage(copy: Path, place: Path) -> None:
    staged = _staged(place)
    if not _is_sound(copy):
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
    for place in (home.root / it for it in journal.replace):
        if _staged(place).exists():
            _remove(place.resolve(), SIDE_FILES)
            _staged(place).replace(place.resolve())
            sync_to_disk(place.resolve().parent)
    for place in (home.root / it for it in journal.remove):
        _remove(place, (*SIDE_FILES, ""))
    home.restore_journal.unlink()
    sync_to_disk(home.root)


def _remove(store: Path, endings: Sequence[str]) -> None:
    for ending in endings:
        Path(f"{store}{ending}").unlink(missing_ok=True)
