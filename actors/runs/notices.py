"""Sends a notice of each failed run through its identity's `status_notify` tool, and retries until it is taken."""

import time
from pathlib import Path

import trio

from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.router import Router
from barry.catalog.notifier import notify
from barry.home import Home
from barry.protocol.messages import Refusal
from barry.stores.store import Store
from barry.wording import counted

_FIRST_PAUSE = 2
_LONGEST_PAUSE = 900
_LONGEST_CAUSE = 1500


class FailureNotices:
    def __init__(self, router: Router, home: Home, store: Store) -> None:
        self.added = ChangeSignal()
        self.problem: str | None = None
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
        self.problem = undelivered and f"{counted(undelivered, 'failure notice')} undelivered, as of run {run}: {error}"
        for id, due, tries, identity, action, schedule, cause in await self._store.query(
            """SELECT id, due, tries, identity, action, schedule, runs.error
            FROM notices JOIN runs ON id = run ORDER BY due LIMIT 1"""
        ):
            if due > time.time():
                return float(due - time.time())
            subject = f"`{action}`" + (f", scheduled as {schedule}," if schedule else "")
            text = f"Barry: {subject} failed for {identity}: {cause[:_LONGEST_CAUSE]}\nSee `barry action logs {id}`."
            await self._deliver(id, identity, text, tries)
            return 0
        return _LONGEST_PAUSE

    async def _deliver(self, id: str, identity: str, text: str, tries: int) -> None:
        try:
            await notify(self._router.call, self._home, identity, text, str(Path.home()))
        except Refusal as error:
            due = time.time() + min(_FIRST_PAUSE << min(tries, 20), _LONGEST_PAUSE)
            change = "UPDATE notices SET due = ?, tries = tries + 1, error = ? WHERE run = ?"
            await self._store.execute(change, due, str(error)[:_LONGEST_CAUSE], id)
        else:
            await self._store.execute("DELETE FROM notices WHERE run = ?", id)
