"""A run's journal of calls to write tools. It lasts as long as the run can be retried."""

import json

import trio

from barry.actors.runtime.notify import ChangeSignal
from barry.policy.findings import quote
from barry.protocol.runs import CloseCall, Journalled
from barry.runs.progress import Progress
from barry.runs.prompts import EarlierWrite
from barry.stores.store import Store

_ANSWER_SECONDS = 10


class CallJournal:
    def __init__(self, store: Store, run: str) -> None:
        self._store, self._run = store, run
        self._closed = ChangeSignal()

    async def open(
        self, progress: Progress, tool: str, arguments: str, relay: str, result: str | None = None
    ) -> Journalled:
        """Each call that earlier attempts made stands in for one of this attempt's: the same one, or else the oldest.

        With its `result`, a call is closed at once.
        """
        for entry, recorded in await self._store.query(
            """UPDATE calls SET attempt = ?3 WHERE id = (
                SELECT id FROM calls WHERE run = ?1 AND step = ?2 AND attempt < ?3 AND tool = ?4 AND outcome = 'done'
                ORDER BY arguments != ?5, id LIMIT 1
            ) RETURNING id, result""",
            *(self._run, progress.step, progress.attempt, tool, arguments),
        ):
            return Journalled(entry, recorded)
        [[entry]] = await self._store.query(
            """INSERT INTO calls (run, step, attempt, tool, arguments, relay, outcome, result)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            *(self._run, progress.step, progress.attempt, tool, arguments, relay, "done" if result else "open", result),
        )
        return Journalled(entry)

    async def close(self, closing: CloseCall) -> None:
        change = "UPDATE calls SET outcome = ?, result = ? WHERE id = ? AND run = ?"
        await self._store.execute(change, closing.outcome, closing.result, closing.entry, self._run)
        self._closed.ring()

    async def done(self, step: int) -> list[EarlierWrite]:
        query = "SELECT tool, arguments, result FROM calls WHERE run = ? AND step = ? AND outcome = 'done' ORDER BY id"
        rows = await self._store.query(query, self._run, step)
        return [EarlierWrite(tool, arguments, _text_of(result)) for tool, arguments, result in rows]

    async def lost(self, relay: str | None = None) -> str | None:
        """Names a call whose outcome is unknown. One that `relay` still has in hand doesn't count."""
        query = """SELECT tool, arguments FROM calls
        WHERE run = ? AND (outcome = 'unknown' OR outcome = 'open' AND relay IS NOT ?) ORDER BY id LIMIT 1"""
        for tool, arguments in await self._store.query(query, self._run, relay):
            return (
                f"its call to `{tool}` with {quote(arguments)} may or may not have taken effect, "
                "so the run is not retried. Check that, before you start it again"
            )
        return None

    async def settle(self) -> None:
        """Gives the calls that are in flight a while to be answered."""
        with trio.move_on_after(_ANSWER_SECONDS):
            while True:
                closed = self._closed.next
                if not await self._store.query("SELECT 1 FROM calls WHERE run = ? AND outcome = 'open'", self._run):
                    return
                await closed.wait()


def _text_of(result: str) -> str:
    match json.loads(result):
        case {"content": list(parts)}:
            return "".join(str(part.get("text", "")) for part in parts if isinstance(part, dict))
    return result
