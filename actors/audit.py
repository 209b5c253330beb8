"""`audit.log`: folds (copies) new decisions from the spool into the audit's store, and answers queries from there."""

import itertools
import logging
import re
import time
from functools import partial
from operator import attrgetter
from pathlib import Path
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
# The quick test on the whole record comes first, and only a record that passes is parsed.
_JSON = "CAST(record AS TEXT)"
_MAY_MATCH = f"{_JSON} LIKE ? ESCAPE '\\' AND json_valid({_JSON})"
_HAS_BOUND = f"iif({_MAY_MATCH}, ? IN (SELECT value FROM json_each({_JSON}, '$.bounds')), 0)"
_SHOWN_TEXT = " || ' ' || ".join(f"json_extract({_JSON}, '$.{field}')" for field in ("tool", "subject", "reason"))
_HAS_TEXT = f"iif({_MAY_MATCH}, {_SHOWN_TEXT} LIKE ? ESCAPE '\\', 0)"
# LIKE ignores the case of ASCII letters only.
_HAS_OTHER_TEXT = f"iif({_MAY_MATCH}, {_SHOWN_TEXT} GLOB ?, 0)"
_decode = msgspec.json.Decoder(audit.Record).decode


class Audit(HomeActor):
    address = audit.ADDRESS

    async def start(self) -> None:
        self._store = await self.resources.enter_async_context(open_store(self.home.stores / "audit.db", schemas.AUDIT))
        self._folding = trio.Lock()
        self._problem: str | None = None
        self._pruned_at, self._pruned_days = 0.0, 0
        self.resources.push_async_callback(self._fold_on_stop)
        self.tasks.start_soon(self._fold_forever)

    def health_problems(self) -> list[str]:
        return [self._problem] if self._problem else []

    @handles(audit.VerifyAudit, concurrently=True)
    async def verify(self, request: audit.VerifyAudit, sender: Sender) -> audit.Verification:
        await self._fold()
        return await self._store.transaction(chain.verify)

    @handles(audit.ReadAudit)
    async def read(self, request: audit.ReadAudit, sender: Sender) -> audit.AuditPage:
        await self._fold()
        [(head, first, last)] = await self._store.query(_EXTENT, request.session, f"{request.session}\U0010ffff")
        filters: dict[str, tuple[object, ...]] = {"id > ? AND id <= ?": (request.cursor, head)}
        filters["time >= ?"] = (request.since,)
        if request.session:
            # The index orders rows by id only within one session. For several, `+` skips it, to save a sort per page.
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
        return audit.AuditPage([_record_of(row, with_call=request.with_calls) for row in rows], cursor, more)

    @handles(audit.ReadLatest, concurrently=True)
    async def latest(self, request: audit.ReadLatest, sender: Sender) -> list[audit.AuditEntry]:
        """A text and a time have no index, so they read back through the audit until the page is full."""
        await self._fold()
        filters: dict[str, tuple[object, ...]] = {"id < ? AND id > ?": (request.before, request.after)}
        index, verdict = "", "deny" if request.denied else request.verdict
        if request.session:
            [(_, first, last)] = await self._store.query(_EXTENT, request.session, f"{request.session}\U0010ffff")
            filters |= {"session = ?": (first,)} if first == last else {"+session BETWEEN ? AND ?": (first, last)}
            index = "INDEXED BY decisions_by_session" * (first == last)
        filters |= {"verdict = 'deny'": ()} if verdict == "deny" else {"verdict = ?": (verdict,)} if verdict else {}
        plain = {"identity = ?": request.identity, "time >= ?": request.since, "time <= ?": request.until}
        filters |= {test: (value,) for test, value in plain.items() if value}
        if request.bound or verdict in ("ask", "warn"):  # no bound is named in a decision that allows
            filters["verdict != 'allow'"] = ()
        if request.bound:
            filters[_HAS_BOUND] = (_like(_as_in_json(request.bound)), request.bound)
        if request.text and not request.text.isascii():
            filters[_HAS_OTHER_TEXT] = (
                re.sub(r"[^\0-\x7f]", "_", _like(_as_in_json(request.text))),
                _glob(request.text),
            )
        elif request.text:
            filters[_HAS_TEXT] = (_like(_as_in_json(request.text)), _like(request.text))
        where, values = " AND ".join(filters), [value for values in filters.values() for value in values]
        query = f"SELECT {_COLUMNS} FROM decisions {index} WHERE {where} ORDER BY id DESC LIMIT ?"
        return [_entry_of(row) for row in await self._store.query(query, *values, request.limit)]

    async def _fold_forever(self) -> None:
        while True:
            await self._fold_and_prune()
            await trio.sleep(_FOLD_EVERY_SECONDS)

    async def _fold_on_stop(self) -> None:
        """A stopped daemon's store must have every decision, as a snapshot or a restore may follow."""
        with trio.move_on_after(_FOLD_EVERY_SECONDS, shield=True):
            await self._fold_and_prune()

    async def _fold_and_prune(self) -> None:
        try:
            await self._fold()
            await self._prune()
            self._problem = None
        except Refusal as error:  # the spool keeps the records until the store takes them
            if str(error) != self._problem:
                logging.getLogger(self.address).error("%s", error)
            self._problem = str(error)

    async def _prune(self) -> None:
        """Deletes old decisions every hour, and as soon as the retention setting changes."""
        days, now = read_settings(self.home).audit.retention_days, time.time()
        if days and (days != self._pruned_days or now > self._pruned_at + _PRUNE_EVERY_SECONDS):
            await self._store.transaction(partial(chain.prune, now - days * 86400))
            self._pruned_at, self._pruned_days = now, days

    async def _fold(self) -> None:
        try:
            async with self._folding:
                await self._fold_locked()
        except OSError as error:
            raise Refusal(f"the audit's spool can't be used: {error}.") from error

    async def _fold_locked(self) -> None:
        offsets = dict(await self._store.query("SELECT name, folded FROM segments"))
        chunks = await trio.to_thread.run_sync(_read_spool, self.home.spool, offsets)
        if any(chunk.offset != offsets.get(name, 0) for name, chunk in chunks.items()):
            await self._store.transaction(partial(_insert, chunks))
        finished = [name for name, chunk in chunks.items() if chunk.finished]
        # The file is deleted before its offset. In the other order, a crash would fold the whole file again.
        if removed := [*finished, *(offsets.keys() - chunks.keys())]:
            await trio.to_thread.run_sync(spool.remove_segments, self.home.spool, finished)
            await self._store.transaction(partial(_delete_offsets, removed))


def _like(text: str) -> str:
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"


def _glob(text: str) -> str:
    """Matches the text anywhere, in any case."""
    cases = ({it for it in (letter, letter.lower(), letter.upper()) if len(it) == 1} for letter in text)
    return "*" + "".join("^" if "^" in forms else f"[{''.join(forms)}]" for forms in cases) + "*"


def _as_in_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _read_spool(folder: Path, offsets: dict[str, int]) -> dict[str, spool.SpoolChunk]:
    return {path.name: spool.read_segment(path, offsets.get(path.name, 0)) for path in spool.segments(folder)}


def _how_many_fit(sizes: list[int]) -> int:
    """How many records fit in a page. The first always counts as fitting, so that paging makes progress."""
    totals = itertools.accumulate(sizes[:_PAGE_ROWS])
    return sum(position == 0 or total <= _PAGE_BYTES for position, total in enumerate(totals))


def _record_of(row: tuple[Any, ...], *, with_call: bool) -> audit.Record:
    """Shortens a record that is too large for a frame, which would hide all later ones. The store keeps it whole."""
    stored, id, moment, session, identity, verdict = row
    try:
        record = _decode(stored)
    except ValueError:  # the other columns still say when, whose and what the verdict was
        message = f"decision {id} is damaged; see `barry audit --verify`"
        return audit.Record(moment, session, "", "", "", message, verdict, message, [], None, identity)
    if len(stored) > _PAGE_BYTES:
        return msgspec.structs.replace(
            record, subject=sendable(record.subject), reason=sendable(record.reason), call=None
        )
    return record if with_call else msgspec.structs.replace(record, call=None)


def _entry_of(row: tuple[Any, ...]) -> audit.AuditEntry:
    record = _record_of(row, with_call=False)
    return audit.AuditEntry(
        id=row[1],
        time=audit.timestamp(record.time),
        session=record.session,
        identity=record.identity,
        point=record.point,
        tool=record.tool,
        subject=sendable(record.subject, _LONGEST_SHOWN),
        verdict=record.verdict,
        reason=sendable(record.reason, _LONGEST_SHOWN),
        bounds=record.bounds,
        workspace=record.workspace,
    )


async def _insert(chunks: dict[str, spool.SpoolChunk], database: aiosqlite.Connection) -> None:
    records = sorted((record for chunk in chunks.values() for record in chunk.records), key=attrgetter("time"))
    await chain.append(records, database)
    await database.executemany(
        "INSERT OR REPLACE INTO segments VALUES (?, ?)", [(name, chunk.offset) for name, chunk in chunks.items()]
    )


async def _delete_offsets(names: list[str], database: aiosqlite.Connection) -> None:
    await database.executemany("DELETE FROM segments WHERE name = ?", [(name,) for name in names])
