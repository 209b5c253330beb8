"""`audit.log`: folds the decision spool into its store, and answers queries from there."""

import itertools
import logging
import time
from functools import partial
from typing import Any

import aiosqlite
import msgspec
import trio

from barry.actors.base import HomeActor
from barry.actors.runtime.actor import handles
from barry.protocol import audit
from barry.protocol.bus import sendable
from barry.protocol.messages import Refusal, Sender
from barry.settings import read_settings
from barry.stores import chain, schemas, spool
from barry.stores.store import open_store

_FOLD_EVERY_SECONDS = 2
_PRUNE_EVERY_SECONDS = 3600
_PAGE_ROWS = 1000
_PAGE_BYTES = 8 << 20
_LONGEST_SHOWN = 4000
_COLUMNS = "CAST(record AS BLOB), id, time, session, identity, verdict"
_EXTENT = """SELECT (SELECT ifnull(max(id), 0) FROM decisions),
    (SELECT min(session) FROM decisions WHERE session BETWEEN ?1 AND ?2),
    (SELECT max(session) FROM decisions WHERE session BETWEEN ?1 AND ?2)"""
_decode = msgspec.json.Decoder(audit.Record).decode


class Audit(HomeActor):
    address = audit.ADDRESS

    async def start(self) -> None:
        self._store = await self.resources.enter_async_context(open_store(self.home.stores / "audit.db", schemas.AUDIT))
        self._folding = trio.Lock()
        self._trouble: str | None = None
        self._pruned = (0.0, 0)
        self.resources.push_async_callback(self._fold_at_the_end)
        self.tasks.start_soon(self._fold_forever)

    def troubles(self) -> list[str]:
        return [self._trouble] if self._trouble else []

    @handles(audit.VerifyAudit, concurrently=True)
    async def verify(self, request: audit.VerifyAudit, sender: Sender) -> audit.Verified:
        await self._fold()
        return await self._store.transaction(chain.verify)

    @handles(audit.ReadAudit)
    async def read(self, request: audit.ReadAudit, sender: Sender) -> audit.AuditPage:
        await self._fold()
        [(head, first, last)] = await self._store.query(_EXTENT, request.session, f"{request.session}\U0010ffff")
        filters: dict[str, tuple[object, ...]] = {"id > ? AND id <= ?": (request.cursor, head)}
        filters["time >= ?"] = (request.since,)
        if request.session:
            # Only one session's rows are in order in the index. With a range, each page would sort them all again.
            filters |= {"session = ?": (first,)} if first == last else {"+session BETWEEN ? AND ?": (first, last)}
        if request.identity:
            filters["identity = ?"] = (request.identity,)
        if request.denied:
            filters["verdict = 'deny'"] = ()
        where, values = " AND ".join(filters), [value for values in filters.values() for value in values]
        sizes = await self._store.query(
            f"SELECT id, length(record) FROM decisions WHERE {where} ORDER BY id LIMIT {_PAGE_ROWS + 1}", *values
        )
        count = _how_many_fit([size for _, size in sizes])
        rows = await self._store.query(
            f"SELECT {_COLUMNS} FROM decisions WHERE {where} ORDER BY id LIMIT {count}", *values
        )
        more = count < len(sizes)
        # The last page ends at the head, so that a follower doesn't search the same rows again.
        cursor = sizes[count - 1][0] if more else max(head, request.cursor)
        return audit.AuditPage([_for_a_page(row, with_call=request.with_calls) for row in rows], cursor, more)

    @handles(audit.ReadLatest, concurrently=True)
    async def latest(self, request: audit.ReadLatest, sender: Sender) -> list[audit.AuditEntry]:
        """Each filter has an index, so the cost doesn't grow with the audit."""
        await self._fold()
        where = (
            "id < ?1 AND id > ?3"
            + " AND session = ?4" * bool(request.session)
            + " AND verdict = 'deny'" * request.denied
        )
        index = "INDEXED BY decisions_by_session" if request.session else ""
        values = (request.before, request.limit, request.after, *filter(None, [request.session]))
        query = f"SELECT {_COLUMNS} FROM decisions {index} WHERE {where} ORDER BY id DESC LIMIT ?2"
        return [_as_decided(row) for row in await self._store.query(query, *values)]

    async def _fold_forever(self) -> None:
        while True:
            await self._keep_up()
            await trio.sleep(_FOLD_EVERY_SECONDS)

    async def _fold_at_the_end(self) -> None:
        """So that the store of a stopped daemon is whole, for a snapshot or a restore."""
        with trio.move_on_after(_FOLD_EVERY_SECONDS, shield=True):
            await self._keep_up()

    async def _keep_up(self) -> None:
        try:
            await self._fold()
            await self._prune()
            self._trouble = None
        except Refusal as error:  # the spool keeps the records until the store takes them
            if str(error) != self._trouble:
                logging.getLogger(self.address).error("%s", error)
            self._trouble = str(error)

    async def _prune(self) -> None:
        """Every hour, and as soon as the setting changes."""
        days, now = read_settings(self.home).audit.retention_days, time.time()
        if days and (days != self._pruned[1] or now > self._pruned[0] + _PRUNE_EVERY_SECONDS):
            await self._store.transaction(partial(chain.prune, now - days * 86400))
            self._pruned = (now, days)

    async def _fold(self) -> None:
        try:
            async with self._folding:
                await self._fold_alone()
        except OSError as error:
            raise Refusal(f"the audit's spool can't be used: {error}.") from error

    async def _fold_alone(self) -> None:
        folded = dict(await self._store.query("SELECT name, folded FROM segments"))
        readings = await trio.to_thread.run_sync(self._read_spool, folded)
        if any(reading.offset != folded.get(name, 0) for name, reading in readings.items()):
            await self._store.transaction(partial(_insert, readings))
        finished = [name for name, reading in readings.items() if reading.finished]
        # The file goes before its offset, which would otherwise start again from nothing after a crash.
        if spent := [*finished, *(folded.keys() - readings.keys())]:
            await trio.to_thread.run_sync(spool.remove_segments, self.home.spool, finished)
            await self._store.transaction(partial(_forget, spent))

    def _read_spool(self, folded: dict[str, int]) -> dict[str, spool.SpoolChunk]:
        return {
            path.name: spool.read_segment(path, folded.get(path.name, 0)) for path in spool.segments(self.home.spool)
        }


def _how_many_fit(sizes: list[int]) -> int:
    """The first record always does, so that paging moves on."""
    totals = itertools.accumulate(sizes[:_PAGE_ROWS])
    return sum(position == 0 or total <= _PAGE_BYTES for position, total in enumerate(totals))


def _for_a_page(row: tuple[Any, ...], *, with_call: bool) -> audit.Record:
    """One too large for a frame would hide all that follow it, so it is shown cut. The store keeps it whole."""
    stored, id, moment, session, identity, verdict = row
    try:
        record = _decode(stored)
    except ValueError:  # the other columns still say when, whose and what the verdict was
        what = f"decision {id} is damaged; see `barry audit --verify`"
        return audit.Record(moment, session, "", "", "", what, verdict, what, [], None, identity)
    if len(stored) > _PAGE_BYTES:
        return msgspec.structs.replace(
            record, subject=sendable(record.subject), reason=sendable(record.reason), call=None
        )
    return record if with_call else msgspec.structs.replace(record, call=None)


def _as_decided(row: tuple[Any, ...]) -> audit.AuditEntry:
    it = _for_a_page(row, with_call=False)
    about = (it.session, it.identity, it.point, it.tool, sendable(it.subject, _LONGEST_SHOWN))
    reason = sendable(it.reason, _LONGEST_SHOWN)
    return audit.AuditEntry(row[1], audit.timestamp(it.time), *about, it.verdict, reason, it.bounds, it.workspace)


async def _insert(readings: dict[str, spool.SpoolChunk], database: aiosqlite.Connection) -> None:
    records = sorted((record for reading in readings.values() for record in reading.records), key=lambda r: r.time)
    await chain.append(records, database)
    await database.executemany(
        "INSERT OR REPLACE INTO segments VALUES (?, ?)", [(name, r.offset) for name, r in readings.items()]
    )


async def _forget(names: list[str], database: aiosqlite.Connection) -> None:
    await database.executemany("DELETE FROM segments WHERE name = ?", [(name,) for name in names])
