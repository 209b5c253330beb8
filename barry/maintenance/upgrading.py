"""Checks that the disk has room for an upgrade, before anything is changed or stopped."""

import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from barry.home import Home
from barry.lifecycle.daemon import check_room_to_start
from barry.maintenance.inventory import inspect_stores, stores_in
from barry.maintenance.snapshots import Snapshot, take_snapshot
from barry.protocol.messages import Refusal
from barry.stores.store import StoreError, open_store

_DISK_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


async def prepare_upgrade(home: Home) -> Snapshot:
    """Takes a snapshot, and tries the pending migrations on copies. If either fails, it leaves nothing behind."""
    snapshot = None
    try:
        snapshot = take_snapshot(home, [Path(info.path) for info, _ in stores_in(home)], "before upgrading")
        await _try_migrations(home)
    except (Refusal, OSError, sqlite3.DatabaseError) as error:
        if snapshot:
            shutil.rmtree(home.snapshots / snapshot.id)
        raise Refusal(f"nothing was upgraded or stopped: {error}") from None
    return snapshot


async def _try_migrations(home: Home) -> None:
    """The copies are all kept until the end, so together they take more room than the real migrations will."""
    versions = {info.path: info.version or 0 for info in inspect_stores(home)}
    with ExitStack() as copies:
        for info, migrations in stores_in(home):
            if not migrations or versions.get(info.path, 0) >= len(migrations):
                continue
            scratch = tempfile.TemporaryDirectory(dir=Path(info.path).resolve().parent, prefix=".barry-")
            copy = Path(copies.enter_context(scratch), f"{Path(info.path).name}.trial")
            with closing(sqlite3.connect(info.path)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
            try:
                async with open_store(copy, migrations) as store:
                    await store.execute("PRAGMA wal_checkpoint")  # closing would hide a failure of this
            except StoreError as error:
                # A mistake in one bag's SQL is reported by the real migration, and doesn't hold up the other stores.
                if getattr(error.__cause__, "sqlite_errorname", "").startswith(_DISK_FAULTS):
                    raise Refusal(f"{info.path} can't be migrated: {error.__cause__}. Free some space.") from None
        check_room_to_start(home)
