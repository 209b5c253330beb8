"""One SQLite database: opened with its migrations applied, and used a whole transaction at a time."""

import asyncio
import itertools
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import trio

from barry.stores.bridge import in_asyncio
from protocol.messages import Refusal

T = TypeVar("T")
Migrations = Sequence[Sequence[str]]
"""Each migration is a list of single statements. One that has been released never changes."""

_BUSY_SECONDS = 10
_CACHE_KIB = 256  # the system caches the file too, and SQLite's own 2 MiB would fill for each store as it grew
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_FIXES = {
    **dict.fromkeys(_DAMAGE, " `barry db restore` brings back a snapshot."),
    sqlite3.SQLITE_FULL: " Free some space; nothing that was stored is lost.",
}


class StoreError(Refusal):
    """The database refused: it is damaged, locked, too new, or on a full disk. Nothing was half-written."""


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: BaseException | None) -> bool:
    return _code(error) in _DAMAGE


def explain(path: Path, error: Exception) -> str:
    return f"{path}: {error}.{_FIXES.get(_code(error), '')}"


def damaged(path: Path) -> str:
    return f"{path} is damaged.{_FIXES[sqlite3.SQLITE_CORRUPT]}"


def newer_than_this_build(path: Path) -> str:
    return f"{path} was written by a newer Barry or bag, so this one won't touch it. Run `barry upgrade`."


class Store:
    def __init__(self, path: Path, database: aiosqlite.Connection) -> None:
        self._path, self._database = path, database
        # Transactions on one connection would otherwise interleave, and one's rollback would undo another.
        self._lock = trio.Lock()

    async def transaction(self, work: Callable[[aiosqlite.Connection], Awaitable[T]]) -> T:
        """`work` runs in asyncio, so it must not await trio."""
        return await self._run(partial(_transaction, self._database, work))

    async def query(self, sql: str, *parameters: object) -> list[Any]:
        return list(await self._run(partial(self._database.execute_fetchall, sql, parameters)))

    async def execute(self, sql: str, *parameters: object) -> None:
        """One statement, which is a transaction by itself."""
        await self.query(sql, *parameters)

    async def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._lock:
            return await _reporting(self._path, work)


@asynccontextmanager
async def open_store(path: Path, migrations: Migrations) -> AsyncIterator[Store]:
    database = await _reporting(path, partial(_connect, path, migrations))
    try:
        yield Store(path, database)
    finally:
        with trio.CancelScope(shield=True):
            await in_asyncio(database.close)


async def _reporting(path: Path, work: Callable[[], Awaitable[T]]) -> T:
    async def run() -> T:
        return await work()

    try:
        return await in_asyncio(run)
    except (sqlite3.DatabaseError, OverflowError) as error:  # the latter, for an integer beyond 64 bits
        raise StoreError(explain(path, error)) from error


async def _transaction(database: aiosqlite.Connection, work: Callable[[aiosqlite.Connection], Awaitable[T]]) -> T:
    try:
        await database.execute("BEGIN IMMEDIATE")
        result = await work(database)
        await database.commit()
    except BaseException:
        await database.rollback()
        raise
    return result


async def _connect(path: Path, migrations: Migrations) -> aiosqlite.Connection:
    database = await aiosqlite.connect(path, isolation_level=None, timeout=_BUSY_SECONDS)
    try:
        await _switch_to_wal(database)
        await database.execute("PRAGMA synchronous = FULL")
        await database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        await _transaction(database, partial(_migrate, path, migrations))
        await database.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        await database.close()
        raise
    return database


async def _switch_to_wal(database: aiosqlite.Connection) -> None:
    """This one statement ignores the busy time-out, so it is retried by hand."""
    for tries_left in reversed(range(_BUSY_SECONDS * 50)):
        try:
            await database.execute_fetchall("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not tries_left or not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            await asyncio.sleep(0.02)


async def _migrate(path: Path, migrations: Migrations, database: aiosqlite.Connection) -> None:
    """The version is read under the write lock, so processes that open a store at once migrate it once."""
    [[version]] = await database.execute_fetchall("PRAGMA user_version")
    if version > len(migrations):
        raise StoreError(newer_than_this_build(path))
    for statement in itertools.chain(*migrations[version:]):
        await database.execute(statement)
    if version < len(migrations):
        await database.execute(f"PRAGMA user_version = {len(migrations)}")
