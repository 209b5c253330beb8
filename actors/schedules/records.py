"""The scheduler's store. A slot commits with its schedule's next time, and waits here until the runtime has it."""

from collections.abc import Iterable, Mapping, Sequence

import aiosqlite
import msgspec

from barry.protocol.framing import encode
from barry.protocol.runs import Slot
from barry.protocol.schedules import MissedSlots
from barry.schedules.timetable import Missed, ScheduleState
from barry.stores.store import Store

_SLOTS_KEPT = 1000
_BATCH, _BATCH_BYTES = 200, 4 << 20  # each slot may carry an event
_DELIVERY_SECONDS = 30 * 86400  # GitHub redelivers for three days

Pack = tuple[str, str]
"""A bag, and an identity that packs it itself."""


class Delivery(msgspec.Struct):
    """Of a GitHub event."""

    id: str
    digest: bytes
    time: float


class SlotRow(msgspec.Struct):
    time: float
    outcome: str
    run: str | None
    since: float | None
    count: int | None


class ScheduleRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def states(self) -> dict[str, ScheduleState]:
        decode = msgspec.msgpack.Decoder(ScheduleState).decode
        return {id: decode(state) for id, state in await self._store.query("SELECT id, standing FROM schedules")}

    async def packs(self) -> list[Pack]:
        return [(bag, name) for bag, name in await self._store.query("SELECT bag, identity FROM packs ORDER BY rowid")]

    async def packer_ids(self) -> dict[str, int]:
        return dict(await self._store.query("SELECT identity, identity_id FROM packs WHERE identity_id IS NOT NULL"))

    async def save(
        self,
        states: Mapping[str, ScheduleState | None],
        *,
        packs: Sequence[Pack] | None = None,
        packer_ids: Mapping[str, int] = {},
        missed: Mapping[str, Missed] = {},
        slots: Sequence[Slot] = (),
        delivery: Delivery | None = None,
    ) -> None:
        """A schedule whose state is None is deleted."""

        async def write(database: aiosqlite.Connection) -> None:
            kept = [(id, encode(state)) for id, state in states.items() if state]
            await database.executemany("INSERT OR REPLACE INTO schedules VALUES (?, ?)", kept)
            gone = [(id,) for id, state in states.items() if not state]
            await database.executemany("DELETE FROM schedules WHERE id = ?", gone)
            await database.executemany("DELETE FROM slots WHERE schedule = ?", gone)
            if delivery:
                await database.execute("DELETE FROM deliveries WHERE time < ?", (delivery.time - _DELIVERY_SECONDS,))
                await database.execute("INSERT INTO deliveries VALUES (?, ?)", (delivery.id, delivery.time))
                await database.execute("INSERT INTO payloads VALUES (?)", (delivery.digest,))
            if packs is not None:
                await database.execute("DELETE FROM packs")
                rows = [(bag, name, packer_ids.get(name)) for bag, name in packs]
                await database.executemany("INSERT INTO packs VALUES (?, ?, ?)", rows)
            await database.executemany(
                "INSERT INTO slots (schedule, time, outcome, run, request, since, count) VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(id, it.until, "missed", None, None, it.since, it.count) for id, it in missed.items()]
                + [(it.schedule, it.time, "due", it.run, encode(it), None, 1) for it in slots],
            )
            await database.executemany(
                """DELETE FROM slots WHERE schedule = ?1 AND outcome != 'due'
                AND id <= (SELECT id FROM slots WHERE schedule = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)""",
                [(id, _SLOTS_KEPT) for id in {*missed, *(slot.schedule for slot in slots)}],
            )

        await self._store.transaction(write)

    async def has_delivery(self, delivery: Delivery) -> bool:
        query = "SELECT 1 FROM deliveries WHERE id = ? UNION SELECT 1 FROM payloads WHERE digest = ?"
        return bool(await self._store.query(query, delivery.id, delivery.digest))

    async def due(self) -> list[Slot]:
        """As many as fit in one message."""
        rows = await self._store.query(
            """SELECT request FROM slots JOIN (
                SELECT id, sum(length(request)) OVER (ORDER BY id) - length(request) AS before
                FROM slots WHERE outcome = 'due' ORDER BY id LIMIT ?
            ) USING (id) WHERE before < ? ORDER BY id""",
            _BATCH,
            _BATCH_BYTES,
        )
        return [msgspec.msgpack.decode(request, type=Slot) for (request,) in rows]

    async def save_outcomes(self, outcomes: Iterable[tuple[Slot, bool]]) -> None:
        change = "UPDATE slots SET outcome = iif(?1, 'started', 'skipped'), run = iif(?1, run, NULL), request = NULL"
        rows = [(has_started, slot.run) for slot, has_started in outcomes]
        await self._store.transaction(lambda database: database.executemany(f"{change} WHERE run = ?2", rows))

    async def history(self, id: str) -> list[SlotRow]:
        query = "SELECT time, outcome, run, since, count FROM slots WHERE schedule = ? ORDER BY id DESC"
        return [SlotRow(*row) for row in await self._store.query(query, id)]

    async def missed(self, since: float) -> list[MissedSlots]:
        query = """SELECT schedule, outcome, sum(ifnull(count, 1)) FROM slots
        WHERE outcome IN ('missed', 'skipped') AND time >= ? GROUP BY 1, 2 ORDER BY 3 DESC LIMIT ?"""
        return [MissedSlots(*row) for row in await self._store.query(query, since, _BATCH)]

    async def latest(self) -> dict[str, SlotRow]:
        query = "SELECT schedule, time, outcome, run, since, count, max(id) FROM slots GROUP BY schedule"
        return {row[0]: SlotRow(*row[1:-1]) for row in await self._store.query(query)}
