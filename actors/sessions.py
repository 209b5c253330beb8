"""`sessions.api`: the record of every session, and a child for each live one that waits for its end."""

import json
import shutil
import time
import uuid
from functools import partial

import msgspec
import trio

from actors.base import HomeActor
from actors.keepers import open_lifeline
from actors.runtime.actor import handles
from actors.runtime.children import Child, Intensity
from actors.runtime.dynamic import DynamicSupervisor
from barry import tokens
from barry.stores.store import open_store
from protocol import sessions
from protocol.audit import timestamp
from protocol.framing import encode
from protocol.messages import Refusal, Sender
from protocol.policy import Policy
from protocol.resolver import Resolve

MIGRATIONS = [
    [
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            identity TEXT NOT NULL,
            identity_id INTEGER NOT NULL,
            harness TEXT NOT NULL,
            mode TEXT NOT NULL,
            interactive INTEGER NOT NULL,
            workspace TEXT NOT NULL,
            title TEXT,
            traits TEXT NOT NULL,
            bounds TEXT NOT NULL,
            status TEXT NOT NULL DEFAULT 'running',
            error TEXT,
            started REAL NOT NULL,
            ended REAL,
            token_hash TEXT UNIQUE,
            selection BLOB NOT NULL,
            policy BLOB NOT NULL
        )""",
        "CREATE INDEX sessions_by_status ON sessions (status)",
    ]
]

_KEEPER_DIED = sessions.Outcome("failed", "its keeper was killed")


class Sessions(HomeActor):
    address = sessions.ADDRESS

    async def start(self) -> None:
        path = self.home.stores / "sessions.db"
        self._store = await self.resources.enter_async_context(open_store(path, MIGRATIONS))
        self._watchers = DynamicSupervisor(self.tasks, Intensity(max_restarts=10))
        for id in await self._live():
            self._watch(id)

    @handles(sessions.OpenSession, concurrently=True)
    async def open(self, request: sessions.OpenSession, sender: Sender) -> sessions.Opened:
        try:
            id = str(uuid.UUID(request.id))  # it goes into paths
        except ValueError:
            raise Refusal("a session's id must be a UUID.") from None
        resolved = await self.router.call(Resolve(request.selection))
        policy, token = resolved.policy, tokens.new_token()
        row = {
            "id": id,
            "identity": str(policy.identity),
            "identity_id": policy.identity_id,
            "harness": request.harness,
            "mode": request.mode,
            "interactive": request.interactive,
            "workspace": policy.workspace,
            "title": request.title,
            "traits": json.dumps(policy.traits),
            "bounds": json.dumps([bound.name for bound in policy.bounds]),
            "started": time.time(),
            "token_hash": tokens.token_hash(token),
            "selection": encode(request.selection),
            "policy": encode(policy),
        }
        await self._store.execute(
            f"INSERT INTO sessions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
        )
        self._watch(id)
        self.router.publish(sessions.SessionStarted(id))
        return sessions.Opened(token, resolved)

    @handles(sessions.ListSessions)
    async def list_all(self, request: sessions.ListSessions, sender: Sender) -> list[sessions.Session]:
        rows = await self._store.query(
            """SELECT id, identity, harness, mode, workspace, title, traits, bounds, status, error, started, ended
            FROM sessions WHERE coalesce(identity = ?, true) ORDER BY rowid DESC LIMIT ?""",
            request.identity,
            request.limit,
        )
        return [
            sessions.Session(
                *(id, identity, harness, mode, workspace, title, json.loads(traits), json.loads(bounds)),
                *(status, error, timestamp(started), ended and timestamp(ended)),
            )
            for id, identity, harness, mode, workspace, title, traits, bounds, status, error, started, ended in rows
        ]

    @handles(sessions.ListLiveSessions)
    async def list_live(self, request: sessions.ListLiveSessions, sender: Sender) -> list[str]:
        return await self._live()

    @handles(sessions.FindLiveSession)
    async def find_live(self, request: sessions.FindLiveSession, sender: Sender) -> sessions.LiveSession | None:
        rows = await self._store.query(
            "SELECT harness, mode, interactive, token_hash, policy FROM sessions WHERE id = ? AND status = 'running'",
            request.id,
        )
        for harness, mode, interactive, token_hash, stored in rows:
            policy = msgspec.msgpack.decode(stored, type=Policy)
            return sessions.LiveSession(request.id, harness, mode, bool(interactive), token_hash, policy)
        return None

    @handles(sessions.FindTokenHolder)
    async def find_holder(self, request: sessions.FindTokenHolder, sender: Sender) -> str | None:
        # The look-up is by hash, so its timing says nothing about any token.
        hashed = tokens.token_hash(request.token)
        rows = await self._store.query("SELECT id FROM sessions WHERE token_hash = ?", hashed)
        return rows[0][0] if rows else None

    async def _live(self) -> list[str]:
        return [id for (id,) in await self._store.query("SELECT id FROM sessions WHERE status = 'running'")]

    def _watch(self, id: str) -> None:
        self._watchers.start_child(Child(id, partial(self._record_end, id), restart="transient"))

    async def _record_end(self, id: str, *, task_status: trio.TaskStatus[None]) -> None:
        """The lifeline stays open until the end is stored, which is how a leaving keeper knows that it is."""
        task_status.started()
        async with open_lifeline(self.home, id, "sessions") as lifeline:
            if lifeline:
                await lifeline.wait_cut()
            outcome_file = self.home.keeper_outcome(id)
            try:
                outcome = msgspec.json.decode(outcome_file.read_bytes(), type=sessions.Outcome)
                ended = outcome_file.stat().st_mtime
            except (FileNotFoundError, msgspec.DecodeError):
                outcome, ended = _KEEPER_DIED, time.time()
            await self._store.execute(
                "UPDATE sessions SET status = ?, error = ?, ended = ?, token_hash = NULL WHERE id = ?",
                *(outcome.status, outcome.error, ended, id),
            )
            outcome_file.unlink(missing_ok=True)
            self.home.keeper_socket(id).unlink(missing_ok=True)
            shutil.rmtree(self.home.sessions / id, ignore_errors=True)
