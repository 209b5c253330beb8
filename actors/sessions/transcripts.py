"""Copies keepers' journals into the store, and reads and searches what is there."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import aiosqlite
import msgspec

from barry.actors.sessions.records import PERMITTED
from barry.keeper.journal import read_from
from barry.protocol.framing import encode
from barry.protocol.messages import Sender
from barry.protocol.sessions import Match, Session
from barry.protocol.transcript import Linked, Prompted, Said, TranscriptEntry, TurnEnded, Used
from barry.stores.store import Store

_PAGE_ENTRIES = 500
_PAGE_BYTES = 4 << 20
_MOST_WORDS = 64
_TURN_TAGS = [encode("type") + encode(tag) for tag in ("prompted", "turn_ended")]
"""As stored. Testing for them saves decoding each entry of a long turn."""


class Transcripts:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def import_journal(self, session: str, journal: Path) -> None:
        """The journal's offset commits with the entries, so each entry is stored once."""
        [[offset]] = await self._store.query("SELECT folded FROM sessions WHERE id = ?", session)
        with suppress(FileNotFoundError):
            for entries, end in read_from(journal, offset, TranscriptEntry):
                await self._store.transaction(partial(_append, session, entries, end))

    async def append(self, session: str, entries: Sequence[TranscriptEntry]) -> None:
        await self._store.transaction(partial(_append, session, entries, None))

    async def page(self, session: str, cursor: int) -> tuple[list[TranscriptEntry], int]:
        rows = await self._store.query(
            """SELECT id, entry FROM entries JOIN (
                SELECT id, sum(length(entry)) OVER (ORDER BY id) - length(entry) AS before
                FROM entries WHERE session = ? AND id > ? ORDER BY id LIMIT ?
            ) USING (id) WHERE before < ? ORDER BY id""",
            session,
            cursor,
            _PAGE_ENTRIES,
            _PAGE_BYTES,
        )
        entries = [msgspec.msgpack.decode(entry, type=TranscriptEntry) for _, entry in rows]
        return entries, rows[-1][0] if rows else cursor

    async def tokens_used(self, session: str) -> list[Used]:
        query = "SELECT entry FROM entries WHERE session = ? AND instr(entry, ?)"
        rows = await self._store.query(query, session, b"output_tokens")
        events = (msgspec.msgpack.decode(entry, type=TranscriptEntry).event for (entry,) in rows)
        return [event for event in events if isinstance(event, Used)]

    async def activity(self, session: Session) -> str | None:
        if session.status != "running":
            return None
        query = "SELECT entry FROM entries WHERE session = ? AND (instr(entry, ?) OR instr(entry, ?)) ORDER BY id DESC"
        for (entry,) in await self._store.query(f"{query} LIMIT 1", session.id, *_TURN_TAGS):
            event = msgspec.msgpack.decode(entry, type=TranscriptEntry).event
            return "idle" if isinstance(event, TurnEnded) else "working"
        return "idle" if session.mode == "hosted" else None

    async def search(self, query: str, limit: int, sender: Sender) -> list[Match]:
        if not (words := " OR ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", query)[:_MOST_WORDS])):
            return []
        rows = await self._store.query(
            f"""SELECT sessions.id, title, entries.time, snippet(words, 0, '', '', '…', 40)
            FROM words(?2) JOIN entries ON entries.id = words.rowid JOIN sessions ON sessions.id = entries.session
            WHERE {PERMITTED["read"]} ORDER BY rank LIMIT ?3""",
            sender.session,
            words,
            limit,
        )
        return [Match(*row) for row in rows]


async def _append(
    session: str, entries: Sequence[TranscriptEntry], folded: int | None, database: aiosqlite.Connection
) -> None:
    async def update(changes: str, *values: object) -> None:
        await database.execute(f"UPDATE sessions SET {changes} WHERE id = ?", (*values, session))

    for entry in entries:
        row = (session, entry.time, encode(entry))
        await database.execute("INSERT INTO entries (session, time, entry) VALUES (?, ?, ?)", row)
        match entry.event:
            case Prompted(text) | Said(text):
                await database.execute("INSERT INTO words (rowid, text) VALUES (last_insert_rowid(), ?)", (text,))
            case Linked(conversation):
                await update("conversation = ?", conversation)
            case Used(input_tokens, output_tokens):
                totals = "input_tokens = ifnull(input_tokens, 0) + ?, output_tokens = ifnull(output_tokens, 0) + ?"
                await update(totals, input_tokens, output_tokens)
    await update("folded = ifnull(?, folded)", folded)
