"""Lists and inspects a home's stores. It needs no daemon, since a damaged store may keep the daemon from starting."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from barry.catalog.library import Library
from barry.catalog.packing import all_stores
from barry.home import Home
from barry.protocol.messages import Refusal
from barry.stores import schemas
from barry.stores.store import Migrations, check_length, damaged, explain, newer_than_this_build, read_migrations


class StoreInfo(msgspec.Struct, kw_only=True):
    name: str
    scope: str
    identity: str | None = None
    path: str
    size: int = 0
    wal: bool = False
    wal_size: int = 0
    version: int | None = None
    latest: int | None = None
    """The version that this build, or the store's bag, would migrate it to."""
    problem: str | None = None


def stores_in(home: Home) -> list[tuple[StoreInfo, Migrations | None]]:
    """The stores that exist, each with its migrations. A store whose bag is no longer packed has no migrations."""
    stores: dict[Path, tuple[StoreInfo, Migrations | None]] = {}
    for path in sorted(home.stores.rglob("*.db")):
        scope, _, rest = path.relative_to(home.stores).with_suffix("").as_posix().partition("/")
        info = StoreInfo(name=rest or scope, scope=scope.partition("-")[0] if rest else "machine", path=str(path))
        stores[path] = info, schemas.CORE.get(info.name)
    for path, (identity, bag, store) in all_stores(Library(home)).items():
        owner = str(identity.name) if store.scope == "identity" else None
        info = StoreInfo(name=f"{bag.name}/{store.name}", scope=str(store.scope), identity=owner, path=str(path))
        try:
            stores[path] = info, read_migrations(store.migrations)
        except Refusal as error:
            stores[path] = msgspec.structs.replace(info, problem=str(error)), None
    return [entry for path, entry in stores.items() if path.is_file()]


def inspect_stores(home: Home, *, thoroughly: bool = False) -> list[StoreInfo]:
    return [inspect_store(info, migrations, thoroughly) for info, migrations in stores_in(home)]


def inspect_store(info: StoreInfo, migrations: Migrations | None, thoroughly: bool) -> StoreInfo:
    path = Path(info.path)
    info.size, info.latest = path.stat().st_size, None if migrations is None else len(migrations)
    with suppress(FileNotFoundError):
        info.wal_size = Path(f"{path}-wal").stat().st_size
    try:
        check_length(path)
        with closing(sqlite3.connect(path)) as database:
            [info.version] = database.execute("PRAGMA user_version").fetchone()
            info.wal = database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            if thoroughly and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                info.problem = damaged(path)
    except sqlite3.DatabaseError as error:
        info.problem = explain(path, error)
    if info.latest is not None and (info.version or 0) > info.latest:
        info.problem = newer_than_this_build(path)
    return info
