"""The table of sessions, and which of its rows each sender may read or steer."""

import json
import os
import time
from typing import Any, Literal, NamedTuple

import msgspec

from barry.launch.compare import limits_of
from barry.policy.globs import to_nfc
from barry.protocol.audit import timestamp
from barry.protocol.framing import encode
from barry.protocol.messages import OWNER, Refusal, Sender
from barry.protocol.policy import Policy
from barry.protocol.resolver import Selection
from barry.protocol.runs import WorktreeRecord, Worktrees
from barry.protocol.sessions import Launch, Outcome, Session
from barry.stores.store import Store
from barry.stores.stored_policies import decode_with_bags
from barry.wording import listed

Permission = Literal["read", "steer"]

_FIELDS = tuple(field for field in Session.__struct_fields__ if field != "activity")
_CHOICES_SHOWN = 5
_SHORTEST_PREFIX = 4
_DELETED_AT_ONCE = 50
_FAMILY = """sessions.id IN (
    WITH RECURSIVE family (id) AS (SELECT ?1 UNION SELECT child.id FROM sessions child, family WHERE parent = family.id)
    SELECT id FROM family
)"""
# A session that lacked one of the asker's bounds may have recorded data that the bound hides from the asker.
_HAD_THE_ASKERS_LIMITS = """EXISTS (
    SELECT 1 FROM sessions asker WHERE asker.id = ?1 AND asker.identity_id = sessions.identity_id AND NOT EXISTS (
        SELECT value FROM json_each(asker.limits) EXCEPT SELECT value FROM json_each(sessions.always_held)
    )
)"""
PERMITTED: dict[Permission, str] = {
    "read": f"(?1 IS NULL OR {_FAMILY} OR {_HAD_THE_ASKERS_LIMITS})",
    "steer": f"(?1 IS NULL OR {_FAMILY})",
}
"""SQL conditions for the rows of `sessions` that a sender may read or steer. `?1` is `sender.session`."""


def plain_title(text: str) -> str:
    return to_nfc(text).strip()


class IdentityRef(NamedTuple):
    """An identity. Its id finds the sessions that it had under an earlier name."""

    name: str | None
    id: int | None = None


ANYONE = IdentityRef(None)
_OF_IDENTITY = "(?2 IS NULL OR identity = ?2 OR identity_id = ?3)"


class StoredSession(NamedTuple):
    id: str
    status: str
    parent: str | None
    token_hash: str
    selection: Selection
    launch: Launch
    policy: Policy


class SessionRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def open(
        self, id: str, selection: Selection, launch: Launch, policy: Policy, *, resumes: bool, **columns: Any
    ) -> None:
        row = columns | {
            "identity": str(policy.identity),
            "identity_id": policy.identity_id,
            "harness": launch.harness,
            "mode": launch.mode,
            "model": launch.model,
            "worktree": launch.worktree,
            "workspace": policy.workspace,
            "traits": json.dumps(policy.traits),
            "bounds": json.dumps([bound.name for bound in policy.bounds]),
            "limits": json.dumps(limits_of(policy)),
            "commits": json.dumps({bag.name: bag.commit for bag in policy.bags if bag.commit}),
            "selection": encode(selection),
            "launch": encode(launch),
            "policy": encode(policy),
        }
        held = row["limits"] if launch.mode != "tracked" and not launch.allow_unenforced else "[]"
        if resumes:
            changes = ", ".join(f"{name} = ?" for name in row)
            await self._store.execute(
                f"""UPDATE sessions SET {changes}, folded = 0, error = NULL, ended = NULL, always_held = (
                    SELECT json_group_array(value) FROM json_each(always_held)
                    WHERE value IN (SELECT value FROM json_each(?))
                ) WHERE id = ?""",
                *row.values(),
                held,
                id,
            )
        else:
            row |= {"id": id, "started": time.time(), "always_held": held}
            await self._store.execute(
                f"INSERT INTO sessions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
            )

    async def close(self, id: str, outcome: Outcome, ended: float) -> None:
        await self._store.execute(
            "UPDATE sessions SET status = ?, error = ?, ended = ?, token_hash = NULL WHERE id = ?",
            outcome.status,
            outcome.error,
            ended,
            id,
        )

    async def continue_unenforced(self, id: str, title: str | None) -> None:
        await self._store.execute(
            """UPDATE sessions SET always_held = '[]', title = ifnull(?, title),
            status = iif(mode = 'tracked', mode, status), ended = iif(mode = 'tracked', NULL, ended) WHERE id = ?""",
            title,
            id,
        )

    async def rename(self, id: str, title: str | None) -> None:
        await self._store.execute("UPDATE sessions SET title = ? WHERE id = ?", title, id)

    async def stored(self, id: str) -> StoredSession | None:
        query = "SELECT status, parent, token_hash, selection, launch, policy FROM sessions WHERE id = ?"
        for status, parent, token_hash, selection, launch, policy in await self._store.query(query, id):
            decode = msgspec.msgpack.decode
            decoded = decode(selection, type=Selection), decode(launch, type=Launch), decode_with_bags(policy, Policy)
            return StoredSession(id, status, parent, token_hash, *decoded)
        return None

    async def last_policy(self, identity_ref: IdentityRef, workspace: str) -> tuple[Policy, Selection] | None:
        """Only a session that the user started counts, as a child or a run has further bounds."""
        rows = await self._store.query(
            f"""SELECT policy, selection FROM sessions WHERE workspace = ?1 AND {_OF_IDENTITY}
            AND parent IS NULL AND run IS NULL AND mode != 'tracked' ORDER BY rowid DESC LIMIT 1""",
            workspace,
            *identity_ref,
        )
        for policy, selection in rows:
            return msgspec.msgpack.decode(policy, type=Policy), msgspec.msgpack.decode(selection, type=Selection)
        return None

    async def live(self) -> list[str]:
        return [id for (id,) in await self._store.query("SELECT id FROM sessions WHERE status = 'running'")]

    async def idle_since(self, moment: float) -> list[str]:
        """The hosted and tracked sessions that are open, and have had no event since."""
        rows = await self._store.query(
            """SELECT id FROM sessions WHERE ended IS NULL AND mode IN ('hosted', 'tracked') AND started < ?
            AND ifnull((SELECT time FROM entries WHERE session = sessions.id ORDER BY id DESC LIMIT 1), '') < ?""",
            moment,
            timestamp(max(moment, 0)),
        )
        return [id for (id,) in rows]

    async def forget_processes(self, ended_before: float) -> None:
        """Deletes the old records of sessions that only held a run's process."""
        await self._store.execute("DELETE FROM sessions WHERE mode = 'run' AND ended < ?", ended_before)

    async def expire(self, ended_before: float, *, even_the_oldest: bool) -> None:
        """Deletes sessions with their transcripts. One stays while a child could be resumed, or its worktree exists."""
        rows = await self._store.query(
            """SELECT id, worktree FROM sessions WHERE ended < ?1 AND (?2 OR NOT predates_retention) AND NOT EXISTS (
                SELECT 1 FROM sessions child WHERE child.parent = sessions.id AND ifnull(child.ended, ?1) >= ?1
            )""",
            ended_before,
            even_the_oldest,
        )
        expired = [id for id, worktree in rows if not (worktree and os.path.isdir(worktree))]
        for start in range(0, len(expired), _DELETED_AT_ONCE):
            await self.delete(expired[start : start + _DELETED_AT_ONCE])

    async def delete(self, ids: list[str]) -> None:
        """One that has been resumed meanwhile stays."""
        query = "DELETE FROM sessions WHERE status != 'running' AND id IN (SELECT value FROM json_each(?))"
        await self._store.execute(query, json.dumps(ids))

    async def running(self, id: str) -> StoredSession | None:
        stored = await self.stored(id)
        return stored if stored and stored.status == "running" else None

    async def bag_folders_in_use(self, folders: list[str]) -> list[str]:
        query = "SELECT 1 FROM sessions WHERE status = 'running' AND instr(policy, ?) LIMIT 1"
        return [folder for folder in folders if await self._store.query(query, folder.encode())]

    async def worktrees(self) -> Worktrees:
        query = "SELECT worktree, selection, identity, ended FROM sessions WHERE worktree IS NOT NULL"
        made = [
            WorktreeRecord(top, msgspec.msgpack.decode(selection, type=Selection).checkouts[-1], identity, ended)
            for top, selection, identity, ended in await self._store.query(query)
        ]
        live = await self._store.query("SELECT DISTINCT workspace FROM sessions WHERE status = 'running'")
        return Worktrees(made, [workspace for (workspace,) in live])

    async def holder_of_token(self, token_hash: str) -> str | None:
        rows = await self._store.query("SELECT id FROM sessions WHERE token_hash = ?", token_hash)
        return rows[0][0] if rows else None

    async def of_conversation(self, harness: str, conversation: str | None) -> Session | None:
        rows = await self._select(OWNER, "read", "harness = ?2 AND conversation = ?3", harness, conversation, limit=1)
        return rows[0] if rows else None

    async def newest(
        self, sender: Sender, identity_ref: IdentityRef, limit: int, permission: Permission = "read"
    ) -> list[Session]:
        return await self._select(sender, permission, f"{_OF_IDENTITY} AND mode != 'run'", *identity_ref, limit=limit)

    async def of_run(self, sender: Sender, run: str, limit: int) -> list[Session]:
        """Those of its processes too."""
        return await self._select(sender, "read", f"{_OF_IDENTITY} AND run = ?4", *ANYONE, run, limit=limit)

    async def find(
        self, name: str, sender: Sender = OWNER, permission: Permission = "read", identity_ref: IdentityRef = ANYONE
    ) -> Session:
        """An agent can choose a title, so a title that matches another session's id is ambiguous, and never wins."""
        name = plain_title(name)
        for test in ("id = ?4", f"(title = ?4 OR length(?4) >= {_SHORTEST_PREFIX} AND substr(id, 1, length(?4)) = ?4)"):
            found = await self._select(
                sender, permission, f"{_OF_IDENTITY} AND {test}", *identity_ref, name, limit=_CHOICES_SHOWN
            )
            if len(found) > 1:
                raise Refusal(f"`{name}` names more than one session. Choose from {listed(it.id for it in found)}.")
            if found:
                return found[0]
        if sender.kind == "token" and "read" not in sender.scopes:
            raise Refusal(f"there is no session `{name[:200]}`.")
        recent = await self.newest(sender, identity_ref, _CHOICES_SHOWN, permission)
        names = ", ".join(f"`{it.id}`" + (f" ({it.title})" if it.title else "") for it in recent)
        choices = f"The latest are {names}; `barry session list` has them all." if recent else "There are none yet."
        raise Refusal(
            f"there is no session `{name[:200]}`{f' of `{identity_ref.name}`' if identity_ref.name else ''}. {choices}"
        )

    async def _select(
        self, sender: Sender, permission: Permission, condition: str, *values: Any, limit: int
    ) -> list[Session]:
        rows = await self._store.query(
            f"SELECT {', '.join(_FIELDS)} FROM sessions WHERE {condition} AND {PERMITTED[permission]} "
            f"ORDER BY rowid DESC LIMIT {limit:d}",
            sender.session,
            *values,
        )
        return [Session(*map(_from_column, _FIELDS, row)) for row in rows]


def _from_column(column: str, value: Any) -> Any:
    if column in ("traits", "bounds", "commits"):
        return json.loads(value)
    return timestamp(value) if value and column in ("started", "ended") else value
