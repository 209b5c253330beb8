"""The store of runs. Each change of state commits with its history, its timer and any notice that it owes."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import aiosqlite
import msgspec

from barry.protocol.audit import timestamp
from barry.protocol.framing import encode
from barry.protocol.messages import Refusal
from barry.protocol.runs import Line, ListRuns, Run, RunPage, Status, Summary, WorktreeRecord
from barry.runs.plans import Plan
from barry.runs.progress import Note, Progress, TaskResult
from barry.stores.store import Store
from barry.stores.stored_policies import decode_with_bags
from barry.wording import listed

_COLUMNS = ", ".join(Run.__struct_fields__)
_TIMES = ("slot", "created", "started", "ended")
_SHORTEST_PREFIX = 4
_PAGE_LINES = 1000
_PAGE_BYTES = 4 << 20
_MOST_KEPT = 20_000


class RunHeader(NamedTuple):
    """What never changes about a run."""

    id: str
    action: str
    bag: str
    identity: str
    notifies: bool
    schedule: str | None = None
    slot: float | None = None
    session: str | None = None
    parent: str | None = None
    """The run whose session started it."""
    depth: int = 0
    event: str | None = None
    """What set off its schedule, as JSON. It is kept only until the run ends."""


class RunState(NamedTuple):
    plan: Plan | None
    """None until a scheduled run leaves the queue."""
    progress: Progress | None = None
    """None while it is queued."""
    report: TaskResult | None = None
    """The agent's word on the task in hand."""
    cancelling: bool = False
    folded: int = 0
    """How much of that task's log is stored."""
    logged: int = 0
    """The size of all that the run has logged."""
    worker: str | None = None
    """The one that holds that task."""


class RunRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create(self, runs: Sequence[tuple[RunHeader, Plan | None]]) -> None:
        async def insert(database: aiosqlite.Connection) -> None:
            columns = (*RunHeader._fields, "status", "created", "workspace", "worktree", "checkout")
            rows = [(*heading, "queued", time.time(), *_places(plan)) for heading, plan in runs]
            marks = ", ".join("?" * len(columns))
            await database.executemany(f"INSERT INTO runs ({', '.join(columns)}) VALUES ({marks})", rows)
            states = [(heading.id, plan and encode(plan)) for heading, plan in runs]
            await database.executemany("INSERT INTO states (run, plan) VALUES (?, ?)", states)

        await self._store.transaction(insert)

    async def unfinished(self) -> list[tuple[RunHeader, bool]]:
        """The oldest first, each with whether it has left the queue."""
        query = f"SELECT {', '.join(RunHeader._fields)}, status FROM states JOIN runs ON id = run ORDER BY runs.rowid"
        return [(RunHeader(*row[:-1]), row[-1] == "running") for row in await self._store.query(query)]

    async def state(self, id: str) -> RunState | None:
        query = f"SELECT {', '.join(RunState._fields)} FROM states JOIN runs ON id = run WHERE run = ?"
        for plan, progress, report, *rest in await self._store.query(query, id):
            return RunState(_decoded(plan, Plan), _decoded(progress, Progress), _decoded(report, TaskResult), *rest)
        return None

    async def save_plan(self, id: str, plan: Plan) -> None:
        async def save(database: aiosqlite.Connection) -> None:
            await database.execute("UPDATE states SET plan = ? WHERE run = ?", (encode(plan), id))
            places = "workspace = ?, worktree = ?, checkout = ?"
            await database.execute(f"UPDATE runs SET {places} WHERE id = ?", (*_places(plan), id))

        await self._store.transaction(save)

    async def move_on(self, id: str, progress: Progress, notes: Sequence[Note]) -> None:
        async def save(database: aiosqlite.Connection) -> None:
            status = "queued" if progress.is_waiting else "running"
            changes = f"status = '{status}', attempts = ?, started = ifnull(started, ?), worker = NULL"
            await database.execute(f"UPDATE runs SET {changes} WHERE id = ?", (progress.most_attempts, time.time(), id))
            changes = "progress = ?, report = NULL, folded = 0"
            await database.execute(f"UPDATE states SET {changes} WHERE run = ?", (encode(progress), id))
            await _write(database, id, _lines_of(notes))

        await self._store.transaction(save)

    async def end(self, id: str, status: Status, output: str | None, error: str | None, notes: Sequence[Note]) -> None:
        async def save(database: aiosqlite.Connection) -> None:
            changes, now = "status = ?, output = ?, error = ?, ended = ?, event = NULL", time.time()
            await database.execute(f"UPDATE runs SET {changes} WHERE id = ?", (status, output, error, now, id))
            await database.execute("DELETE FROM states WHERE run = ?", (id,))
            await _write(database, id, _lines_of(notes))
            if status == "failed":
                owed = "INSERT INTO notices (run, due) SELECT id, ended FROM runs WHERE id = ? AND notifies"
                await database.execute(owed, (id,))

        await self._store.transaction(save)

    async def save_report(self, id: str, report: TaskResult) -> None:
        await self._store.execute("UPDATE states SET report = ? WHERE run = ? AND report IS NULL", encode(report), id)

    async def give_to(self, id: str, worker: str, note: str) -> None:
        async def save(database: aiosqlite.Connection) -> None:
            await database.execute("UPDATE runs SET worker = ? WHERE id = ?", (worker, id))
            await _write(database, id, _lines_of([("barry", note)]))

        await self._store.transaction(save)

    async def mark_cancelling(self, id: str) -> None:
        await self._store.execute("UPDATE states SET cancelling = 1 WHERE run = ?", id)

    async def note_worktree(self, top: str, text: str, *, is_gone: bool) -> None:
        """In the history of the run that has this worktree, if one does."""

        async def save(database: aiosqlite.Connection) -> None:
            for (id,) in await database.execute_fetchall("SELECT id FROM runs WHERE worktree = ?", (top,)):
                await _write(database, id, _lines_of([("barry", text)]))
            if is_gone:
                await database.execute("UPDATE runs SET worktree = NULL WHERE worktree = ?", (top,))

        await self._store.transaction(save)

    async def note(self, id: str, *notes: Note) -> None:
        await self._store.transaction(lambda database: _write(database, id, _lines_of(notes)))

    async def add_lines(self, id: str, lines: Sequence[Line], folded: int, logged: int) -> None:
        """How far the log has been read commits with its lines, so each is stored once."""

        async def save(database: aiosqlite.Connection) -> None:
            await _write(database, id, lines)
            await database.execute("UPDATE states SET folded = ?, logged = ? WHERE run = ?", (folded, logged, id))

        await self._store.transaction(save)

    async def lines(self, id: str, cursor: int) -> tuple[list[Line], int]:
        rows = await self._store.query(
            """SELECT id, time, source, text FROM lines JOIN (
                SELECT id, sum(length(text)) OVER (ORDER BY id) - length(text) AS before
                FROM lines WHERE run = ? AND id > ? ORDER BY id LIMIT ?
            ) USING (id) WHERE before < ? ORDER BY id""",
            *(id, cursor, _PAGE_LINES, _PAGE_BYTES),
        )
        return [Line(*row[1:]) for row in rows], rows[-1][0] if rows else cursor

    async def warnings(self, id: str) -> tuple[str, ...]:
        query = "SELECT DISTINCT text FROM lines WHERE run = ? AND source = 'warning' LIMIT 20"
        return tuple(text for (text,) in await self._store.query(query, id))

    async def find(self, name: str, session: str | None = None, parent: str | None = None) -> Run:
        """With a `session`, only among those that it started, or that the run `parent` did."""
        last = f"{name}\U0010ffff" if len(name) >= _SHORTEST_PREFIX else name
        query = f"""SELECT {_COLUMNS} FROM runs
        WHERE id BETWEEN ?1 AND ?2 AND (?3 IS NULL OR session = ?3 OR parent = ?4) LIMIT 5"""
        found = [_run(row) for row in await self._store.query(query, name, last, session, parent)]
        if len(found) > 1:
            raise Refusal(f"`{name}` is the start of more than one id: {listed(run.id for run in found)}.")
        if not found:
            raise Refusal(f"there is no run `{name[:200]}`. `barry action runs` lists them.")
        return found[0]

    async def page(self, wanted: ListRuns, session: str | None) -> RunPage:
        rows = await self._store.query(
            f"""SELECT place, {_COLUMNS.replace("output", "iif(?8, output, NULL)")} FROM runs JOIN (
                SELECT rowid AS place, total(iif(?8, length(output), 0)) OVER (ORDER BY rowid DESC) AS size FROM runs
                WHERE rowid < ?1 AND (?2 IS NULL OR session = ?2) AND (?3 IS NULL OR identity = ?3)
                AND (?4 IS NULL OR ?4 IN (action, bag || ':' || action)) AND (?5 IS NULL OR schedule = ?5)
                AND ifnull(ended, ?9) >= ?9
                ORDER BY rowid DESC LIMIT ?6
            ) ON place = runs.rowid WHERE size - ifnull(length(output), 0) < ?7 ORDER BY place DESC""",
            *(wanted.cursor or 2**62, session, wanted.identity, wanted.action, wanted.schedule, wanted.limit),
            *(_PAGE_BYTES // 4, wanted.outputs, wanted.since),
        )
        return RunPage([_run(row[1:]) for row in rows], rows[-1][0] if rows else None)

    async def summaries(self, ids: Sequence[str]) -> list[Summary]:
        query = "SELECT id, status FROM runs WHERE id IN (SELECT value FROM json_each(?))"
        return [Summary(*row) for row in await self._store.query(query, msgspec.json.encode(ids).decode())]

    async def worktrees(self) -> list[WorktreeRecord]:
        query = "SELECT worktree, checkout, identity, ended FROM runs WHERE worktree IS NOT NULL"
        return [WorktreeRecord(*row) for row in await self._store.query(query)]

    async def workspaces_in_use(self) -> list[str]:
        query = "SELECT DISTINCT workspace FROM states JOIN runs ON id = run WHERE workspace IS NOT NULL"
        return [workspace for (workspace,) in await self._store.query(query)]

    async def prune(self, ended_before: float) -> None:
        """A run stays for as long as its worktree does, since nothing else may know of that."""
        await self._store.execute(
            """DELETE FROM runs WHERE ended IS NOT NULL AND (ended < ? OR rowid <= (SELECT max(rowid) FROM runs) - ?)
            AND ifnull(worktree, '') NOT IN (SELECT value FROM json_each(?))""",
            *(ended_before, _MOST_KEPT),
            msgspec.json.encode([it.top for it in await self.worktrees() if Path(it.top).exists()]).decode(),
        )


def _places(plan: Plan | None) -> tuple[str | None, ...]:
    """Its workspace, its worktree, and that one's checkout."""
    if not plan:
        return None, None, None
    return plan.selection.workspace, plan.worktree, plan.selection.checkouts[-1] if plan.worktree else None


def _decoded(data: bytes | None, kind: type) -> Any:
    return data and decode_with_bags(data, kind)


def _run(row: Sequence[Any]) -> Run:
    fields: dict[str, Any] = dict(zip(Run.__struct_fields__, row, strict=True))
    fields |= {name: timestamp(fields[name]) for name in _TIMES if fields[name]}
    return Run(**fields)


def _lines_of(notes: Iterable[Note]) -> list[Line]:
    return [Line(time.time(), source, text) for source, text in notes]


async def _write(database: aiosqlite.Connection, run: str, lines: Sequence[Line]) -> None:
    rows = [(run, line.time, line.source, str(line.text)) for line in lines]
    await database.executemany("INSERT INTO lines (run, time, source, text) VALUES (?, ?, ?, ?)", rows)
