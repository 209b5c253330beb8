"""The store of runs. Each change of state commits together with its history, its timer and any failure notice."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import aiosqlite
import msgspec
import trio

from barry.actors.runs.work_done import WorkDone
from barry.actors.runtime.change_signal import ChangeSignal
from barry.keeper.journal import read_from
from barry.policy.findings import quote
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.audit import timestamp
from barry.protocol.framing import encode
from barry.protocol.messages import Refusal
from barry.protocol.runs import (
    CloseCall,
    JournalEntry,
    Line,
    ListRuns,
    Run,
    RunPage,
    Status,
    TaskResult,
    WorktreeRecord,
)
from barry.runs.plans import Note, Plan, Progress
from barry.runs.prompts import EarlierWrite
from barry.stores.store import Store
from barry.stores.stored_policies import decode_with_bags
from barry.wording import listed

_COLUMN_FOR = {"session": "worked_in", "started_by": "session"}
_COLUMNS = ", ".join(_COLUMN_FOR.get(name, name) for name in Run.__struct_fields__)
_DAILY_NOTICE = "strftime('%s', ended, 'unixepoch', 'localtime', '-8 hours', 'start of day', '+32 hours', 'utc')"
"""The first 08:00 after a run's end."""
_SIZE = "ifnull(length(output), 0) + ifnull(length(changes), 0)"
_UNLESS_LEFT_OUT = r"iif(?8, \1, NULL)"
_TIMES = ("slot", "created", "started", "ended")
_SHORTEST_PREFIX = 4
_NO_WORK = WorkDone()
_PAGE_LINES = 1000
_PAGE_BYTES = 4 << 20
_MOST_KEPT = 20_000
_OPEN_CALL_SECONDS = 10
_SPENDING_SECONDS = 30 * 86400

_Changes = dict[str, Sequence[object]]
"""SQL statements about one run, in order, each with its parameters. The run's id is added as the last parameter."""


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
    """The GitHub event that fired its schedule, as JSON. It is kept only until the run ends."""
    rehearsal: bool = False


class RunState(NamedTuple):
    plan: Plan | None
    """None until a scheduled run leaves the queue."""
    progress: Progress | None = None
    """None while it is queued."""
    report: TaskResult | None = None
    """The result that an agent or a worker has reported for the current task."""
    cancelling: bool = False
    folded: int = 0
    """How far the current task's log has been copied: in bytes, or for a worker in lines."""
    logged: int = 0
    """The size of all that the run has logged."""
    worker: str | None = None
    """The worker that has claimed the current task."""


class RunRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create(self, runs: Sequence[tuple[RunHeader, Plan | None]]) -> None:
        async def insert(database: aiosqlite.Connection) -> None:
            columns = (
                *RunHeader._fields,
                "status",
                "created",
                "workspace",
                "worktree",
                "checkout",
                "worked_in",
                "tokens",
                "cost_usd",
            )
            rows = [
                (*header, "queued", time.time(), *_folders_of(plan))
                + ((header.session, None, None) if plan and plan.needs_its_caller else (None, 0, 0))
                for header, plan in runs
            ]
            marks = ", ".join("?" * len(columns))
            await database.executemany(f"INSERT INTO runs ({', '.join(columns)}) VALUES ({marks})", rows)
            states = [(header.id, plan and encode(plan)) for header, plan in runs]
            await database.executemany("INSERT INTO states (run, plan) VALUES (?, ?)", states)

        await self._store.transaction(insert)

    async def unfinished(self) -> list[tuple[RunHeader, bool]]:
        """The oldest first, each with whether it has left the queue."""
        query = f"SELECT {', '.join(RunHeader._fields)}, status FROM states JOIN runs ON id = run ORDER BY runs.rowid"
        return [(RunHeader(*row[:-1]), row[-1] == "running") for row in await self._store.query(query)]

    async def state(self, id: str) -> RunState | None:
        query = f"SELECT {', '.join(RunState._fields)} FROM states JOIN runs ON id = run WHERE run = ?"
        for plan, progress, report, *rest in await self._store.query(query, id):
            return RunState(_decode(plan, Plan), _decode(progress, Progress), _decode(report, TaskResult), *rest)
        return None

    async def save_plan(self, id: str, plan: Plan) -> None:
        folders = "UPDATE runs SET workspace = ?, worktree = ?, checkout = ?, notify = ? WHERE id = ?"
        changes: _Changes = {"UPDATE states SET plan = ? WHERE run = ?": [encode(plan)]}
        await self._commit(id, changes | {folders: [*_folders_of(plan), plan.notify]})

    async def save_progress(self, id: str, progress: Progress, notes: Sequence[Note]) -> None:
        status = "queued" if progress.is_waiting else "running"
        run = "UPDATE runs SET status = ?, attempts = ?, started = ifnull(started, ?), worker = NULL WHERE id = ?"
        state = "UPDATE states SET progress = ?, report = NULL, folded = 0 WHERE run = ?"
        changes: _Changes = {run: [status, progress.most_attempts, time.time()], state: [encode(progress)]}
        await self._commit(id, changes, _lines_of(notes))

    async def end(
        self,
        id: str,
        status: Status,
        output: str | None,
        error: str | None,
        notes: Sequence[Note],
        work: WorkDone = _NO_WORK,
    ) -> None:
        run = "UPDATE runs SET status = ?, output = ?, error = ?, ended = ?, event = NULL WHERE id = ?"
        changes: _Changes = {run: [status, output, error, time.time()], "DELETE FROM states WHERE run = ?": []}
        files = None if work.changes is None else msgspec.json.encode(work.changes).decode()
        changes["UPDATE runs SET branch = ?, changes = ?, pull_requests = ? WHERE id = ?"] = [
            work.branch,
            files,
            json.dumps(work.pull_requests),
        ]
        notice = f"""INSERT INTO notices (run, due) SELECT id, iif(notify = 'daily', {_DAILY_NOTICE}, ended) FROM runs
        WHERE notifies AND (status = 'failed' OR notify != 'failures') AND id = ?"""
        changes[notice] = []
        await self._commit(id, changes, _lines_of(notes))

    async def save_report(self, id: str, report: TaskResult) -> None:
        await self._store.execute("UPDATE states SET report = ? WHERE run = ? AND report IS NULL", encode(report), id)

    async def save_worker(self, id: str, worker: str) -> None:
        lines = _lines_of([("barry", f"the worker `{worker}` has taken it")])
        await self._commit(id, {"UPDATE runs SET worker = ? WHERE id = ?": [worker]}, lines)

    async def mark_cancelling(self, id: str) -> None:
        await self._store.execute("UPDATE states SET cancelling = 1 WHERE run = ?", id)

    async def note_worktree(self, top: str, text: str, *, is_gone: bool) -> None:
        """Add a line to the history of the run that has this worktree, if there is such a run."""
        changes: _Changes = {"UPDATE runs SET worktree = NULL WHERE id = ?": []} if is_gone else {}
        for (id,) in await self._store.query("SELECT id FROM runs WHERE worktree = ?", top):
            await self._commit(id, changes, _lines_of([("barry", text)]))

    async def forget_branch(self, id: str) -> None:
        await self._store.execute("UPDATE runs SET branch = NULL WHERE id = ?", id)

    async def save_send(self, id: str, step: int, text: str) -> None:
        await self._store.execute("INSERT OR IGNORE INTO sends VALUES (?, ?, ?)", id, step, text)

    async def first_send(self, id: str, step: int) -> str | None:
        rows = await self._store.query("SELECT text FROM sends WHERE run = ? AND step = ?", id, step)
        return next((text for (text,) in rows), None)

    async def note(self, id: str, text: str) -> None:
        await self._commit(id, {}, _lines_of([("barry", text)]))

    async def add_lines(self, id: str, lines: Sequence[Line], position: int, size: int) -> None:
        """The position in the task's log commits together with the lines, so that no line is stored twice."""
        await self._commit(id, {"UPDATE states SET folded = ?, logged = ? WHERE run = ?": [position, size]}, lines)

    async def _commit(self, id: str, changes: _Changes, lines: Sequence[Line] = ()) -> None:
        async def save(database: aiosqlite.Connection) -> None:
            for statement, parameters in changes.items():
                await database.execute(statement, (*parameters, id))
            rows = [(id, line.time, line.source, str(line.text)) for line in lines]
            await database.executemany("INSERT INTO lines (run, time, source, text) VALUES (?, ?, ?, ?)", rows)

        await self._store.transaction(save)

    async def lines(self, id: str, cursor: int) -> tuple[list[Line], int]:
        query = """SELECT id, time, source, text FROM lines JOIN (
            SELECT id, sum(length(text)) OVER (ORDER BY id) - length(text) AS before
            FROM lines WHERE run = ? AND id > ? ORDER BY id LIMIT ?
        ) USING (id) WHERE before < ? ORDER BY id"""
        rows = await self._store.query(query, id, cursor, _PAGE_LINES, _PAGE_BYTES)
        return [Line(*row[1:]) for row in rows], rows[-1][0] if rows else cursor

    async def warnings(self, id: str) -> tuple[str, ...]:
        query = "SELECT DISTINCT text FROM lines WHERE run = ? AND source = 'warning' LIMIT 20"
        return tuple(text for (text,) in await self._store.query(query, id))

    async def find(self, name: str, session: str | None = None, parent: str | None = None) -> Run:
        """By an id or its start. Given a `session`, only among the runs that it or the run `parent` started."""
        last = f"{name}\U0010ffff" if len(name) >= _SHORTEST_PREFIX else name
        query = f"""SELECT {_COLUMNS} FROM runs
        WHERE id BETWEEN ?1 AND ?2 AND (?3 IS NULL OR session = ?3 OR parent = ?4) LIMIT 5"""
        matches = [_run_from(row) for row in await self._store.query(query, name, last, session, parent)]
        if len(matches) > 1:
            raise Refusal(f"`{name}` is the start of more than one id: {listed(run.id for run in matches)}.")
        if not matches:
            raise Refusal(f"there is no run `{name[:200]}`. `barry action runs` lists them.")
        return matches[0]

    async def page(self, request: ListRuns, session: str | None) -> RunPage:
        rows = await self._store.query(
            f"""SELECT place, {re.sub("(output|changes)", _UNLESS_LEFT_OUT, _COLUMNS)} FROM runs JOIN (
                SELECT rowid AS place, total(iif(?8, {_SIZE}, 0)) OVER (ORDER BY rowid DESC) AS size FROM runs
                WHERE rowid < ?1 AND (?2 IS NULL OR session = ?2) AND (?3 IS NULL OR identity = ?3)
                AND (?4 IS NULL OR ?4 IN (action, bag || ':' || action)) AND (?5 IS NULL OR schedule = ?5)
                AND ifnull(ended, ?9) >= ?9 AND (?10 IS NULL OR status = ?10) AND (?11 IS NULL OR parent = ?11)
                ORDER BY rowid DESC LIMIT ?6
            ) ON place = runs.rowid WHERE size - ({_SIZE}) < ?7 ORDER BY place DESC""",
            request.cursor or 2**62,
            session,
            request.identity,
            request.action,
            request.schedule,
            request.limit,
            _PAGE_BYTES // 4,
            request.outputs,
            request.since,
            request.status,
            request.parent,
        )
        return RunPage([_run_from(row[1:]) for row in rows], rows[-1][0] if rows else None)

    async def statuses(self, ids: Sequence[str]) -> dict[str, Status]:
        query = "SELECT id, status FROM runs WHERE id IN (SELECT value FROM json_each(?))"
        return dict(await self._store.query(query, msgspec.json.encode(ids).decode()))

    async def folders_in_use(self, folders: list[str]) -> list[str]:
        query = "SELECT 1 FROM states WHERE instr(plan, ?) LIMIT 1"
        return [folder for folder in folders if await self._store.query(query, folder.encode())]

    async def worktrees(self) -> list[WorktreeRecord]:
        query = "SELECT worktree, checkout, identity, ended FROM runs WHERE worktree IS NOT NULL"
        return [WorktreeRecord(*row) for row in await self._store.query(query)]

    async def workspaces_in_use(self) -> list[str]:
        query = "SELECT DISTINCT workspace FROM states JOIN runs ON id = run WHERE workspace IS NOT NULL"
        return [workspace for (workspace,) in await self._store.query(query)]

    async def prune(self, ended_before: float) -> None:
        """A run is kept for as long as its worktree exists, since no other record names the worktree."""
        await self._store.execute(
            """DELETE FROM runs WHERE ended IS NOT NULL AND (ended < ? OR rowid <= (SELECT max(rowid) FROM runs) - ?)
            AND ifnull(worktree, '') NOT IN (SELECT value FROM json_each(?))""",
            ended_before,
            _MOST_KEPT,
            msgspec.json.encode([it.top for it in await self.worktrees() if Path(it.top).exists()]).decode(),
        )
        await self._store.execute(
            "DELETE FROM spending WHERE began < ?", min(ended_before, time.time() - _SPENDING_SECONDS)
        )


def _folders_of(plan: Plan | None) -> tuple[str | None, ...]:
    """The workspace, the worktree, and the checkout that the worktree was made from."""
    if not plan:
        return None, None, None
    return plan.selection.workspace, plan.worktree, plan.selection.checkouts[-1] if plan.worktree else None


def _decode(data: bytes | None, kind: type) -> Any:
    return data and decode_with_bags(data, kind)


def _run_from(row: Sequence[Any]) -> Run:
    fields: dict[str, Any] = dict(zip(Run.__struct_fields__, row, strict=True))
    fields |= {name: timestamp(fields[name]) for name in _TIMES if fields[name]}
    fields |= {name: json.loads(fields[name] or "null") for name in ("changes", "pull_requests")}
    return msgspec.convert(fields | {"rehearsal": bool(fields["rehearsal"])}, Run)


def _lines_of(notes: Iterable[Note]) -> list[Line]:
    return [Line(time.time(), source, text) for source, text in notes]


class CallJournal:
    """An agent's calls to write tools, recorded so that a retry of its run doesn't repeat them."""

    def __init__(self, store: Store, run: str) -> None:
        self._store, self._run = store, run
        self._call_closed = ChangeSignal()

    async def open(
        self, progress: Progress, tool: str, arguments: str, server_instance: str, result: str | None = None
    ) -> JournalEntry:
        """Record a call, or return the result of an earlier attempt's call to the same tool.

        Each earlier call is used once in an attempt: one with the same arguments first, or else the oldest. Given a
        `result`, the new call is recorded as done.
        """
        call = (self._run, progress.step, progress.attempt, tool, arguments)
        for entry, recorded in await self._store.query(
            """UPDATE calls SET attempt = ?3 WHERE id = (
                SELECT id FROM calls WHERE run = ?1 AND step = ?2 AND attempt < ?3 AND tool = ?4 AND outcome = 'done'
                ORDER BY arguments != ?5, id LIMIT 1
            ) RETURNING id, result""",
            *call,
        ):
            return JournalEntry(entry, recorded)
        [[entry]] = await self._store.query(
            """INSERT INTO calls (run, step, attempt, tool, arguments, relay, outcome, result)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            *call,
            server_instance,
            "done" if result else "open",
            result,
        )
        return JournalEntry(entry)

    async def close(self, request: CloseCall) -> None:
        change = "UPDATE calls SET outcome = ?, result = ? WHERE id = ? AND run = ?"
        await self._store.execute(change, request.outcome, request.result, request.entry, self._run)
        self._call_closed.notify_all()

    async def earlier_writes(self, step: int) -> list[EarlierWrite]:
        query = "SELECT tool, arguments, result FROM calls WHERE run = ? AND step = ? AND outcome = 'done' ORDER BY id"
        rows = await self._store.query(query, self._run, step)
        return [EarlierWrite(tool, arguments, _text_of(result)) for tool, arguments, result in rows]

    async def results(self) -> list[str]:
        query = "SELECT result FROM calls WHERE run = ? AND outcome = 'done'"
        return [_text_of(result) for (result,) in await self._store.query(query, self._run)]

    async def unknown_outcome(self, server_instance: str | None = None) -> str | None:
        """A message about a call whose outcome is unknown. A call that `server_instance` is still making is not."""
        query = """SELECT tool, arguments FROM calls
        WHERE run = ? AND (outcome = 'unknown' OR outcome = 'open' AND relay IS NOT ?) ORDER BY id LIMIT 1"""
        for tool, arguments in await self._store.query(query, self._run, server_instance):
            return (
                f"its call to `{tool}` with {quote(arguments)} may or may not have taken effect, "
                "so the run is not retried. Check that, before you start it again"
            )
        return None

    async def wait_for_open_calls(self) -> None:
        with trio.move_on_after(_OPEN_CALL_SECONDS):
            while True:
                closed = self._call_closed.next
                if not await self._store.query("SELECT 1 FROM calls WHERE run = ? AND outcome = 'open'", self._run):
                    return
                await closed.wait()


def _text_of(result: str) -> str:
    match json.loads(result):
        case {"content": list(parts)}:
            return "".join(str(part.get("text", "")) for part in parts if isinstance(part, dict))
    return result


class RunLog:
    """Copies a task's log into its run's record. `position` is how far the task's log has been copied."""

    def __init__(self, records: RunRecords, run: str, changed: ChangeSignal) -> None:
        self.position = self.size = 0
        self._records, self._run, self._changed = records, run, changed

    @property
    def bytes_left(self) -> int:
        return LONGEST_OUTPUT - self.size

    async def copy_from(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            for lines, end in read_from(path, self.position, Line):
                await self.add(lines, end)

    async def add(self, lines: Sequence[Line], position: int) -> None:
        size = self.size + sum(len(line.text.encode()) for line in lines)
        await self._records.add_lines(self._run, lines, position, size)
        self.position, self.size = position, size
        self._changed.notify_all()
