"""The audit as a hash chain: each row's hash covers its record and the hash before it."""

import hashlib
from collections.abc import Sequence

import aiosqlite
import msgspec

from barry.protocol.audit import Record, Verification

_decode = msgspec.json.Decoder(Record).decode


def link(previous: str, record: bytes) -> str:
    return hashlib.sha256(previous.encode() + record).hexdigest()


async def _read_end(database: aiosqlite.Connection, end: str) -> tuple[int, str]:
    rows = await database.execute_fetchall("SELECT id, CAST(hash AS TEXT) FROM chain WHERE end = ?", (end,))
    return next(((id, hash) for id, hash in rows), (0, ""))


async def append(records: Sequence[Record], database: aiosqlite.Connection) -> None:
    id, hash = await _read_end(database, "head")
    rows = []
    for record in records:
        data = msgspec.json.encode(record)
        id, hash = id + 1, link(hash, data)
        rows.append((id, *_columns(record), data, hash))
    await database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    await database.execute("REPLACE INTO chain VALUES ('head', ?, ?)", (id, hash))


def _columns(record: Record) -> tuple[float, str, str, str]:
    return record.time, record.session, record.identity, record.verdict


async def prune(before: float, database: aiosqlite.Connection) -> None:
    """Deletes old rows only from the start of the chain, so that the remaining rows are still one chain."""
    last_old = """SELECT id, hash FROM decisions
        WHERE id < coalesce((SELECT id FROM decisions WHERE time >= ? ORDER BY id LIMIT 1), 1 << 62)
        ORDER BY id DESC LIMIT 1"""
    for id, hash in await database.execute_fetchall(last_old, (before,)):
        await database.execute("DELETE FROM decisions WHERE id <= ?", (id,))
        await database.execute("REPLACE INTO chain VALUES ('start', ?, ?)", (id, hash))


async def verify(database: aiosqlite.Connection) -> Verification:
    first, hash = await _read_end(database, "start")
    last = first
    all_rows = "SELECT id, time, session, identity, verdict, CAST(record AS BLOB), hash FROM decisions ORDER BY id"
    async with database.execute(all_rows) as rows:
        rows.iter_chunk_size = 500
        async for id, *columns, data, stored in rows:
            if id != last + 1:
                return Verification(last - first, hash, f"decision {last + 1} is missing.")
            if link(hash, data) != stored or not _columns_match(data, columns):
                return Verification(last - first, hash, f"decision {id} has been altered.")
            last, hash = id, stored
    is_whole = await _read_end(database, "head") == (last, hash)
    return Verification(last - first, hash, None if is_whole else f"decisions after number {last} are missing.")


def _columns_match(data: bytes, columns: list[object]) -> bool:
    """Whether the columns match the record. A changed column would hide its row from a query."""
    try:
        return list(_columns(_decode(data))) == columns
    except ValueError:
        return False
