"""`audit.log`: folds the decision spool into its store, and answers queries from there."""

import logging
from functools import partial

import aiosqlite
import msgspec
import trio

from actors.base import HomeActor
from actors.runtime.actor import handles
from barry.stores import spool
from barry.stores.store import StoreError, open_store
from protocol import audit
from protocol.messages import Sender

MIGRATIONS = [
    [
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            time REAL NOT NULL,
            session TEXT NOT NULL,
            verdict TEXT NOT NULL,
            record BLOB NOT NULL
        )""",
        "CREATE INDEX decisions_by_session ON decisions (session, id)",
        # How far each spool segment has been folded. It commits with the rows, so each is stored once.
        "CREATE TABLE segments (name TEXT PRIMARY KEY, folded INTEGER NOT NULL)",
    ]
]

_FOLD_EVERY_SECONDS = 2
_PAGE_ROWS = 1000
_PAGE_BYTES = 8 << 20
_decode = msgspec.json.Decoder(audit.Record).decode


class Audit(HomeActor):
    address = audit.ADDRESS

    async def start(self) -> None:
        self._store = await self.resources.enter_async_context(open_store(self.home.stores / "audit.db", MIGRATIONS))
        self._folding = trio.Lock()
        self.tasks.start_soon(self._fold_forever)

    @handles(audit.ReadAudit)
    async def read(self, request: audit.ReadAudit, sender: Sender) -> audit.Page:
        await self._fold()
        filters: dict[str, tuple[object, ...]] = {"id > ? AND time >= ?": (request.cursor, request.since)}
        if request.session:
            filters["session BETWEEN ? AND ?"] = (request.session, request.session + "\U0010ffff")
        if request.denied:
            filters["verdict = 'deny'"] = ()
        rows = await self._store.query(
            f"""SELECT id, record FROM decisions WHERE id IN (
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM (
                        SELECT id, length(record) AS size FROM decisions
                        WHERE {" AND ".join(filters)} ORDER BY id LIMIT {_PAGE_ROWS}
                    )
                ) WHERE before < {_PAGE_BYTES}
            ) ORDER BY id""",
            *(value for values in filters.values() for value in values),
        )
        records = [_decode(record) for _, record in rows]
        if not request.with_calls:
            records = [msgspec.structs.replace(record, call=None) for record in records]
        return audit.Page(records, rows[-1][0] if rows else request.cursor, more=bool(rows))

    async def _fold_forever(self) -> None:
        while True:
            try:
                await self._fold()
            except StoreError as error:  # the spool keeps the records until the store takes them
                logging.getLogger(self.address).error("%s", error)
            await trio.sleep(_FOLD_EVERY_SECONDS)

    async def _fold(self) -> None:
        async with self._folding:
            folded = dict(await self._store.query("SELECT name, folded FROM segments"))
            readings = await trio.to_thread.run_sync(self._read_spool, folded)
            if any(reading.offset != folded.get(name, 0) for name, reading in readings.items()):
                await self._store.transaction(partial(_insert, readings))
            for name, reading in readings.items():
                if reading.finished:
                    (self.home.spool / name).unlink()
                    await self._store.execute("DELETE FROM segments WHERE name = ?", name)

    def _read_spool(self, folded: dict[str, int]) -> dict[str, spool.Reading]:
        return {
            path.name: spool.read_segment(path, folded.get(path.name, 0)) for path in spool.segments(self.home.spool)
        }


async def _insert(readings: dict[str, spool.Reading], database: aiosqlite.Connection) -> None:
    records = sorted((record for reading in readings.values() for record in reading.records), key=lambda r: r.time)
    await database.executemany(
        "INSERT INTO decisions (time, session, verdict, record) VALUES (?, ?, ?, ?)",
        [(record.time, record.session, record.verdict, msgspec.json.encode(record)) for record in records],
    )
    await database.executemany(
        "INSERT OR REPLACE INTO segments VALUES (?, ?)", [(name, r.offset) for name, r in readings.items()]
    )
