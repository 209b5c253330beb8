"""Sends the notices of runs through each identity's `status_notify` tool, and retries until they are taken."""

import json
import re
import time
from pathlib import Path

import trio

from barry.actors.runs.report import report_on_runs
from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.router import Router
from barry.catalog.notifier import notify
from barry.home import Home
from barry.protocol.messages import Refusal
from barry.runs.report import report_as_text, work_of
from barry.stores.store import Store
from barry.wording import counted

_FIRST_PAUSE = 2
_LONGEST_PAUSE = 900
_LONGEST_CAUSE = 1500
_ASKS_TO_WAIT = re.compile(r"Try again in (\d{1,5}) s\b")


class Notices:
    def __init__(self, router: Router, home: Home, store: Store) -> None:
        self.added = ChangeSignal()
        self.problem: str | None = None
        self._quiet_until: dict[str, float] = {}
        """By identity, when its notifier may be called again."""
        self._router, self._home, self._store = router, home, store

    async def deliver_forever(self) -> None:
        while True:
            added = self.added.next
            try:
                pause = await self._deliver_next()
            except Refusal as error:
                self.problem, pause = str(error), _FIRST_PAUSE
            with trio.move_on_after(min(pause, _LONGEST_PAUSE)):
                await added.wait()

    async def _deliver_next(self) -> float:
        """Returns the seconds until another is due."""
        query = "SELECT count(*), min(run), error FROM notices WHERE error IS NOT NULL"
        [[undelivered, run, error]] = await self._store.query(query)
        self.problem = undelivered and f"{counted(undelivered, 'notice')} undelivered, as of run {run}: {error}"
        for id, due, tries, identity, kind in await self._store.query(
            "SELECT id, due, tries, identity, notify FROM notices JOIN runs ON id = run ORDER BY due LIMIT 1"
        ):
            if due > time.time():
                return float(due - time.time())
            ids, text = await self._daily_report(identity) if kind == "daily" else ([id], await self._text_for(id))
            await self._deliver(ids, identity, text, tries)
            return 0
        return _LONGEST_PAUSE

    async def _text_for(self, id: str) -> str:
        [[identity, action, schedule, status, cause]] = await self._store.query(
            "SELECT identity, action, schedule, status, error FROM runs WHERE id = ?", id
        )
        subject = f"`{action}`" + (f", scheduled as {schedule}," if schedule else "")
        report = await report_on_runs(self._store, 0, [id])
        work = ", ".join(part for run in (*report.failed, *report.done) for part in work_of(run))
        outcome = f"{'was ' * (status == 'cancelled')}{status} for {identity}" + (
            f": {cause[:_LONGEST_CAUSE]}" if cause else "."
        )
        return "\n".join(filter(None, (f"Barry: {subject} {outcome}", work, f"See `barry action logs {id}`.")))

    async def _daily_report(self, identity: str) -> tuple[list[str], str]:
        query = """SELECT id, ended FROM notices JOIN runs ON id = run
        WHERE notify = 'daily' AND identity = ? AND due <= ? ORDER BY ended"""
        rows = await self._store.query(query, identity, time.time())
        ids = [id for id, _ in rows]
        text = report_as_text(await report_on_runs(self._store, rows[0][1], ids))
        return ids, f"Barry's daily report for {identity}\n\n{text}\nSee `barry report`."

    async def _deliver(self, ids: list[str], identity: str, text: str, tries: int) -> None:
        these = "run IN (SELECT value FROM json_each(?))"
        if (until := self._quiet_until.get(identity, 0)) > time.time():
            await self._store.execute(f"UPDATE notices SET due = ? WHERE {these}", until, json.dumps(ids))
            return
        try:
            await notify(self._router.call, self._home, identity, text, str(Path.home()))
        except Refusal as error:
            due = time.time() + min(_FIRST_PAUSE << min(tries, 20), _LONGEST_PAUSE)
            if asked := _ASKS_TO_WAIT.search(str(error)):
                due = self._quiet_until[identity] = max(due, time.time() + int(asked[1]))
            change = f"UPDATE notices SET due = ?, tries = tries + 1, error = ? WHERE {these}"
            await self._store.execute(change, due, str(error)[:_LONGEST_CAUSE], json.dumps(ids))
        else:
            await self._store.execute(f"DELETE FROM notices WHERE {these}", json.dumps(ids))
