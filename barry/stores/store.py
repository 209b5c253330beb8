"""One SQLite database: opened with its migrations applied, and used a whole transaction at a time."""

import asyncio
import fcntl
import itertools
import os
import re
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import trio

from barry.protocol.messages import Refusal
from barry.stores.bridge import in_asyncio

T = TypeVar("T")
Migrations = Sequence[Sequence[str]]
"""Each migration is a list of single statements. A released migration never changes."""

_BUSY_SECONDS = 10
_CACHE_KIB = 256  # the system caches the file too, and SQLite's own 2 MiB would fill for each store as it grew
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SMALLEST_PAGE = 512
SIDE_FILES = ("-wal", "-shm", "-journal")
_FIXES = {
    **dict.fromkeys(
        _DAMAGE, " `barry db restore` brings back a snapshot. To start it empty, run `barry down` and delete the file."
    ),
    sqlite3.SQLITE_FULL: " Free some space; nothing that was stored is lost.",
}


class StoreError(Refusal):
    """The database refused: it is damaged, locked, too new, or on a full disk. Nothing was half-written."""


class CutOff(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def check_length(path: Path) -> None:
    """Call this before SQLite opens the file. SQLite would treat an empty file as a new store, and delete its log."""
    log = Path(f"{path}-wal")
    with suppress(FileNotFoundError):
        if not (size := path.stat().st_size):
            raise CutOff("the file is empty, so what it held is lost")
        # A checkpoint that was interrupted can leave part of a page, and the log then has the whole page.
        if size < _SMALLEST_PAGE or (size % _SMALLEST_PAGE and not (log.exists() and log.stat().st_size)):
            with path.open("rb") as file:
                raise CutOff("the file is cut off" if file.read(6) == b"SQLite" else "file is not a database")


def _error_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: BaseException | None) -> bool:
    return _error_code(error) in _DAMAGE


def explain(path: Path, error: Exception) -> str:
    return f"{path}: {error}.{_FIXES.get(_error_code(error), '')}"


def damaged(path: Path) -> str:
    return f"{path} is damaged.{_FIXES[sqlite3.SQLITE_CORRUPT]}"


def newer_than_this_build(path: Path) -> str:
    return f"{path} was written by a newer Barry or bag, so this one won't touch it. Run `barry upgrade`."


class Store:
    def __init__(self, path: Path, database: aiosqlite.Connection) -> None:
        self._path, self._database = path, database
        # Transactions on one connection would otherwise interleave, and a rollback would undo both.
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
            return await _run_or_refuse(self._path, work)


@asynccontextmanager
async def open_store(path: Path, migrations: Migrations) -> AsyncIterator[Store]:
    database = await _run_or_refuse(path, partial(_connect, path, migrations))
    try:
        yield Store(path, database)
    finally:
        with trio.CancelScope(shield=True):
            await in_asyncio(database.close)


async def _run_or_refuse(path: Path, work: Callable[[], Awaitable[T]]) -> T:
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
    await asyncio.to_thread(_create_if_missing, path)
    check_length(path)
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


def _create_if_missing(path: Path) -> None:
    """The file gets its name only once it is a database, so a crash never leaves an empty file, which is damage."""
    if path.exists():
        return
    path = path.resolve()
    draft = path.with_name(f"{path.name}.creating")
    try:
        with ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)  # against other processes that found it missing too
            if path.exists():
                return
            # SQLite would replay the log of a deleted store into the new one.
            for leftover in (str(draft), *(f"{file}{suffix}" for file in (path, draft) for suffix in SIDE_FILES)):
                Path(leftover).unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as database:
                database.execute("PRAGMA journal_mode = WAL")
            draft.rename(path)
            os.fsync(folder)
    except OSError as error:
        raise StoreError(f"{path}: unable to open or create it: {error.strerror}.") from error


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


_ENDS_TRANSACTION = re.compile(r"(?>(?:\s|--[^\n]*\n|/\*.*?\*/)*)(BEGIN|COMMIT|END|ROLLBACK)\b", re.I | re.S)


def read_migrations(folder: str | None) -> Migrations:
    """A bag's migrations: a folder of `.sql` files, in the order of their numbers."""
    if folder is None:
        return []
    if not Path(folder).is_dir():
        raise Refusal(f"{folder}: there is no such folder of migrations.")
    files = sorted(Path(folder).glob("[!.]*.sql"), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))
    return [list(_split_statements(path)) for path in files]


def _split_statements(path: Path) -> Iterator[str]:
    """Statements run one by one, since `executescript` would commit, and so leave a failed migration half applied."""
    try:
        pieces = path.read_text(encoding="utf-8-sig").split(";")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
    statement = ""
    for position, piece in enumerate(pieces, 1):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement) or position == len(pieces):
            if keyword := _ENDS_TRANSACTION.match(statement):
                raise Refusal(f"{path}: remove `{keyword[1]}`; Barry runs all pending migrations in one transaction.")
            yield statement
            statement = ""
