"""`sessions.api`: the record of every session, and a child for each live one that waits for its end."""

import json
import shutil
import time
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from actors.base import HomeActor
from actors.hooks import Hooks
from actors.keepers import open_lifeline
from actors.logs import keep_out_of_logs
from actors.runtime.actor import handles
from actors.runtime.children import Backoff, Child, Intensity
from actors.runtime.dynamic import DynamicSupervisor
from barry import tokens
from barry.policy.decide import without_withheld
from barry.secrets.masking import Mask
from barry.sessions.children import child_selection, within_parent
from barry.stores import schemas
from barry.stores.store import open_store
from barry.wording import listed
from protocol import sessions
from protocol.audit import timestamp
from protocol.framing import encode
from protocol.messages import Refusal, Sender
from protocol.policy import Instruction, Policy
from protocol.resolver import Resolve, Resolved, Selection
from protocol.secrets import RevealSecrets, Revoked

_FIELDS = sessions.Session.__struct_fields__
_KEEPER_DIED = sessions.Outcome("failed", "its keeper was killed")


class Sessions(HomeActor):
    address = sessions.ADDRESS

    async def start(self) -> None:
        path = self.home.stores / "sessions.db"
        self._store = await self.resources.enter_async_context(open_store(path, schemas.SESSIONS))
        self._watchers = DynamicSupervisor(self.tasks, Intensity(max_restarts=1000))
        for id in await self._live():
            self._watch(id)

    @handles(sessions.OpenSession, concurrently=True)
    async def open(self, request: sessions.OpenSession, sender: Sender) -> sessions.Opened:
        try:
            id = str(uuid.UUID(request.id))  # it goes into paths
        except ValueError:
            raise Refusal("a session's id must be a UUID.") from None
        if await self._store.query("SELECT 1 FROM sessions WHERE id = ?", id):
            raise Refusal("a session with this id exists already.")
        try:
            return await self._open(id, request, sender.id if sender.kind == "session" else None)
        except Refusal:
            self.router.publish(Revoked(id))
            raise

    async def _resolve(
        self, request: sessions.OpenSession, parent: str | None
    ) -> tuple[Selection, Resolved, str | None]:
        """The selection, policy and endpoint that the session really gets."""
        if not parent:
            return request.selection, await self.router.call(Resolve(request.selection)), request.endpoint
        query = "SELECT selection, policy, endpoint FROM sessions WHERE id = ? AND status = 'running'"
        for stored_selection, stored_policy, endpoint in await self._store.query(query, parent):
            if request.endpoint not in (None, endpoint):
                raise Refusal("a session can start a child only on its own endpoint.")
            selection = child_selection(request.selection, msgspec.msgpack.decode(stored_selection, type=Selection))
            policy = msgspec.msgpack.decode(stored_policy, type=Policy)
            if policy.sandboxed:  # the child's keeper would be out of that sandbox, or couldn't have asked
                raise Refusal("a session in a sandbox can't start a child.")
            return (
                selection,
                within_parent(await self.router.call(Resolve(selection)), selection.traits, policy),
                endpoint,
            )
        raise Refusal("the session that asked has ended.")

    async def _open(self, id: str, request: sessions.OpenSession, parent: str | None) -> sessions.Opened:
        selection, resolved, endpoint = await self._resolve(request, parent)
        resolved = replace(resolved, policy=replace(resolved.policy, sandboxed=request.sandboxed))
        if not request.sandboxed and (
            required := [it.name for it in resolved.policy.bounds if it.sandbox == "required"]
        ):
            raise Refusal(f"the bound {listed(required)} needs a sandbox, and this session has none.")
        policy, token = resolved.policy, tokens.new_token()
        revealed = await self.router.call(RevealSecrets(policy.identity, session=id))
        if problems := without_withheld(policy, revealed.problems):
            raise Refusal("\n".join(problems.values()))
        keep_out_of_logs(revealed.values)
        if objection := await Hooks(id, policy, revealed.values).run("session-start"):
            raise Refusal(objection)
        row = {
            "id": id,
            "parent": parent,
            "identity": str(policy.identity),
            "identity_id": policy.identity_id,
            "harness": request.harness,
            "mode": request.mode,
            "endpoint": endpoint,
            "interactive": request.interactive,
            "workspace": policy.workspace,
            "title": Mask(revealed.values).value(request.title),
            "traits": json.dumps(policy.traits),
            "bounds": json.dumps([bound.name for bound in policy.bounds]),
            "commits": json.dumps({bag.name: bag.commit for bag in policy.bags if bag.commit}),
            "started": time.time(),
            "token_hash": tokens.token_hash(token),
            "selection": encode(selection),
            "policy": encode(policy),
        }
        await self._store.execute(
            f"INSERT INTO sessions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", *row.values()
        )
        self._watch(id)
        self.router.publish(sessions.SessionStarted(id))
        return sessions.Opened(token, resolved, without_withheld(policy, revealed.values), endpoint)

    @handles(sessions.ListSessions)
    async def list_all(self, request: sessions.ListSessions, sender: Sender) -> list[sessions.Session]:
        rows = await self._store.query(
            f"""WITH RECURSIVE family (id) AS (
                SELECT ?1 UNION SELECT sessions.id FROM sessions, family WHERE parent = family.id
            )
            SELECT {", ".join(_FIELDS)} FROM sessions
            WHERE (?1 IS NULL OR id IN family) AND (?2 IS NULL OR identity = ?2) ORDER BY rowid DESC LIMIT ?3""",
            *(sender.id if sender.kind == "session" else None, request.identity, request.limit),
        )
        return [sessions.Session(*map(_shown, _FIELDS, row)) for row in rows]

    @handles(sessions.ListLiveSessions)
    async def list_live(self, request: sessions.ListLiveSessions, sender: Sender) -> list[str]:
        return await self._live()

    @handles(sessions.FindLiveSession)
    async def find_live(self, request: sessions.FindLiveSession, sender: Sender) -> sessions.LiveSession | None:
        return await self._find_live(request.id)

    @handles(sessions.ListInstructions)
    async def instructions(self, request: sessions.ListInstructions, sender: Sender) -> list[Instruction]:
        live = await self._find_live(sender.id)
        return list(live.policy.instructions) if live else []

    async def _find_live(self, id: str) -> sessions.LiveSession | None:
        rows = await self._store.query(
            "SELECT harness, mode, interactive, token_hash, policy FROM sessions WHERE id = ? AND status = 'running'",
            id,
        )
        for harness, mode, interactive, token_hash, stored in rows:
            policy = msgspec.msgpack.decode(stored, type=Policy)
            return sessions.LiveSession(id, harness, mode, bool(interactive), token_hash, policy)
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
        self._watchers.start_child(Child(id, partial(self._record_end, id), restart="transient", backoff=Backoff()))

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
            live = await self._find_live(id)
            await self._store.execute(
                "UPDATE sessions SET status = ?, error = ?, ended = ?, token_hash = NULL WHERE id = ?",
                *(outcome.status, outcome.error, ended, id),
            )
            self.router.publish(Revoked(id))
            outcome_file.unlink(missing_ok=True)
            self.home.keeper_socket(id).unlink(missing_ok=True)
            shutil.rmtree(self.home.sessions / id, ignore_errors=True)
        if live and any(hook.event == "session-end" for bag in live.policy.bags for hook in bag.hooks):
            with suppress(Refusal):
                secrets = (await self.router.call(RevealSecrets(live.policy.identity))).values
                keep_out_of_logs(secrets)
                await Hooks(id, live.policy, secrets).run("session-end", status=outcome.status)


def _shown(column: str, value: Any) -> Any:
    if column in ("traits", "bounds", "commits"):
        return json.loads(value)
    return timestamp(value) if value and column in ("started", "ended") else value
