"""The `sessions.api` actor: opens sessions, and answers requests about them."""

import os
import sys
import time
import uuid
from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.bag_hooks import BagHooks
from barry.actors.runtime.actor import handles
from barry.actors.sessions import checkpoints
from barry.actors.sessions.following import FollowedSessions
from barry.actors.sessions.records import IdentityRef, SessionRecords, StoredSession, plain_title
from barry.actors.sessions.retention import Retention
from barry.actors.sessions.transcripts import Transcripts
from barry.actors.sessions.warm_keepers import serve_launches
from barry.catalog.owner import audit_changes
from barry.catalog.renames import index_identities
from barry.keeper.journal import entry_for
from barry.launch.budgets import for_a_session
from barry.launch.children import child_launch, child_selection, within_parent
from barry.launch.compare import changed_bounds, describe_dropped, origin_of_workspace
from barry.policy.decide import without_denied_secrets
from barry.policy.harness_rules import with_harness_limits
from barry.policy.patterns import quoted
from barry.policy.watched_programs import watched_programs
from barry.protocol import sessions
from barry.protocol.checkpoints import Diff, ReadRunDiff, ReadSessionDiff, UndoAnswer, UndoRun, UndoSession
from barry.protocol.framing import encode
from barry.protocol.keeper import Interrupt, ToKeeper
from barry.protocol.messages import OWNER, Refusal, Sender
from barry.protocol.policy import OTHER_IDENTITIES, Instruction, Policy
from barry.protocol.resolver import Resolve, Selection
from barry.protocol.runs import ReadLog
from barry.protocol.secrets import RevealSecrets, Revoked
from barry.protocol.sessions import Launch, Outcome, Session
from barry.protocol.transcript import Prompted, Used
from barry.secrets import tokens
from barry.secrets.masking import Mask
from barry.stores import schemas
from barry.stores.store import open_store
from barry.system.paths import is_within
from barry.wording import listed

_FOLLOW_SECONDS = 20
_in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)


def _title(given: str | None, mask: Mask) -> str | None:
    return plain_title(mask.text(given or "")) or None


def _cost_of(uses: list[Used], model: str | None) -> float | None:
    from barry.launch.prices import total_cost  # slow to import, and large

    return total_cost(uses, model)


class Sessions(HomeActor):
    address = sessions.ADDRESS

    async def start(self) -> None:
        store = await self.resources.enter_async_context(open_store(self.home.stores / "sessions.db", schemas.SESSIONS))
        self._records, self._transcripts = SessionRecords(store), Transcripts(store)
        self._followed = FollowedSessions(self.home, self.router, self.tasks, self._records, self._transcripts)
        self._retention = Retention(self.home, self.router, self._records)
        self._opening: set[str] = set()
        await self._followed.recover()
        if sys.platform == "linux":
            self.tasks.start_soon(serve_launches, self.home)

    @handles(sessions.ResolveSession, concurrently=True)
    async def resolve(self, request: sessions.ResolveSession, sender: Sender) -> sessions.SessionGrant:
        parent = await self._parent(request.resumes, sender)
        return await self._grant(request.selection, parent)

    @handles(sessions.OpenSession, concurrently=True)
    async def open(self, request: sessions.OpenSession, sender: Sender) -> sessions.OpenedSession:
        try:
            id = str(uuid.UUID(request.id))  # it goes into paths
        except ValueError:
            raise Refusal("a session's id must be a UUID.") from None
        if id in self._followed or id in self._opening:
            raise Refusal("this session is running already.")
        self._opening.add(id)
        try:
            if not request.resumes and await self._records.stored(id):
                raise Refusal("a session with this id exists already.")
            parent = await self._parent(id if request.resumes else None, sender)
            # An agent could forge its child's grant, so that one is resolved again.
            if sender != OWNER and encode(request.granted) != encode(await self._grant(request.selection, parent)):
                raise Refusal("the policy changed while the session was starting. Start it again.")
            if parent:
                selection = child_selection(request.selection, parent.selection)
                request = replace(request, selection=selection, launch=child_launch(request.launch, parent.launch))
            return await self._open(id, request)
        except BaseException:  # or the broker would keep this id's secrets, and give stale ones to a later resume
            self.router.publish(Revoked(id))
            raise
        finally:
            self._opening.remove(id)

    async def _parent(self, resumes: str | None, sender: Sender) -> StoredSession | None:
        """The parent of the session that `sender` is starting, or of the one whose id is `resumes`."""
        id = sender.session
        if resumes:
            # `find` also matches titles, which an agent can choose.
            resumed = await self._records.find(resumes, sender, "steer")
            if resumed.id != resumes or resumed.id == sender.session:
                raise Refusal("a session is resumed by its own id, and never by itself.")
            id = resumed.parent
        if not id:
            return None
        parent = await self._records.stored(id)
        if not parent or not (resumes or parent.status == "running"):
            raise Refusal("the session that it is a child of has ended.")
        # The child's keeper would be out of that sandbox, or couldn't have asked.
        if parent.policy.is_confined:
            raise Refusal("a session in a sandbox can't start a child.")
        return parent

    async def _grant(self, selection: Selection, parent: StoredSession | None) -> sessions.SessionGrant:
        if not parent:
            return sessions.SessionGrant(await self.router.call(Resolve(selection)), None)
        resolved = await self.router.call(Resolve(child_selection(selection, parent.selection)))
        return sessions.SessionGrant(within_parent(resolved, selection.traits, parent.policy), parent.id)

    async def _open(self, id: str, request: sessions.OpenSession) -> sessions.OpenedSession:
        selection, launch = request.selection, request.launch
        resolved, parent = request.granted.resolved, request.granted.starter
        policy = replace(
            resolved.policy,
            sandboxed=request.sandboxed,
            landlocked=request.landlocked,
            watched=request.watched,
            attended=request.attended,
            started=time.time(),
            session_folder=str(self.home.sessions / id),
            budgets=resolved.policy.budgets if resolved.policy.run else for_a_session(id, resolved, launch.budget),
        )
        policy = with_harness_limits(policy, request.harness_limits)
        _refuse_anothers_folder(policy, selection)
        token = tokens.new_token()
        if not request.sandboxed and (required := [it.name for it in policy.bounds if it.sandbox == "required"]):
            raise Refusal(f"the bound {listed(required)} needs a sandbox, and this session has none.")
        revealed = await self.router.call(RevealSecrets(policy.identity, session=id))
        if problems := without_denied_secrets(policy, revealed.problems):
            raise Refusal("\n".join(problems.values()))
        keep_out_of_logs(revealed.values)
        if objection := await BagHooks(id, policy, revealed.values).run("session-start"):
            raise Refusal(objection)
        if not (parent or policy.run):
            resolved = replace(resolved, dropped=await self._compare_with_last(policy, selection))
        await self._records.open(
            id,
            selection,
            launch,
            policy,
            resumes=request.resumes,
            status="running",
            parent=parent,
            run=policy.run,
            title=_title(request.title, Mask(revealed.values)),
            token_hash=tokens.token_hash(token),
        )
        self._followed.add(id)
        self.router.publish(sessions.SessionStarted(id))
        for_the_session = {name: value for name, value in revealed.values.items() if name not in policy.bag_secrets}
        secrets = without_denied_secrets(policy, for_the_session)
        withheld = {name: value for name, value in revealed.values.items() if name not in secrets and not parent}
        watched = watched_programs(policy) if policy.watched else sessions.WatchedPrograms()
        return sessions.OpenedSession(
            token, replace(resolved, policy=policy), secrets, launch.endpoint, withheld, watched
        )

    async def _compare_with_last(self, policy: Policy, selection: Selection) -> str:
        """Audits the edits since this identity's last session here, and describes the limits that were dropped."""
        identity_ref = IdentityRef(policy.identity, policy.identity_id)
        if not (last := await self._records.last_policy(identity_ref, origin_of_workspace(selection))):
            return ""
        options = {(it.bounds, it.traits, it.default_traits) for it in (last[1], selection)}
        changes = changed_bounds(last[0], policy, with_the_same_options=len(options) == 1)
        audit_changes(self.home, policy.workspace, "policy", changes, policy.identity)
        return describe_dropped(last[0], policy)

    @handles(sessions.TrackSession)
    async def track(self, request: sessions.TrackSession, sender: Sender) -> Session:
        known = await self._records.of_conversation(request.harness, request.conversation)
        if known and known.status == "running":
            return known
        if request.ended and not known:
            raise Refusal(
                f"no {request.harness} conversation `{request.conversation}` is on record. Check --harness; "
                "`barry session stop` takes Barry's own id or a title."
            )
        id, mask = known.id if known else str(uuid.uuid4()), await self._mask_of(request.selection.identity)
        title = _title(request.title, mask)
        if known:
            # It keeps its selection: a hook reports wherever the agent's shell has got to, and not the workspace.
            await self._records.continue_unenforced(id, title)
        else:
            selection, launch = request.selection, Launch(harness=request.harness, mode="tracked")
            policy = replace((await self.router.call(Resolve(selection))).policy, traits=(), bounds=())
            await self._records.open(
                id,
                selection,
                launch,
                policy,
                resumes=False,
                status="tracked",
                conversation=request.conversation,
                title=title,
            )
        await self._transcripts.append(id, [entry_for(event, mask) for event in request.events])
        if request.ended and known and known.mode == "tracked":
            await self._records.close(id, Outcome("stopped"), time.time())
        return await self._records.find(id)

    @handles(sessions.ListSessions)
    async def list_all(self, request: sessions.ListSessions, sender: Sender) -> list[Session]:
        if request.run:
            found = await self._records.of_run(sender, request.run, request.limit)
        else:
            found = await self._records.newest(sender, await self._identity_ref(request.identity), request.limit)
        return [replace(it, activity=await self._transcripts.activity(it)) for it in found]

    @handles(sessions.FindSession)
    async def find(self, request: sessions.FindSession, sender: Sender) -> Session:
        return await self._records.find(request.session, sender, "read", await self._identity_ref(request.identity))

    @handles(sessions.FindResumable)
    async def find_resumable(self, request: sessions.FindResumable, sender: Sender) -> sessions.Resumable:
        session = await self._records.find(request.session, sender, "steer", await self._identity_ref(request.identity))
        stored = await self._records.stored(session.id)
        assert stored
        identities = await with_library(self.home, index_identities)
        identity = identities.current_name(stored.selection.identity, stored.policy.identity_id)
        return sessions.Resumable(session, replace(stored.selection, identity=identity), stored.launch)

    async def _identity_ref(self, name: str | None) -> IdentityRef:
        return IdentityRef(name, (await with_library(self.home, index_identities)).ids.get(name) if name else None)

    @handles(sessions.RenameSession, concurrently=True)
    async def rename(self, request: sessions.RenameSession, sender: Sender) -> Session:
        session = await self._records.find(request.session, sender, "steer")
        await self._records.rename(session.id, _title(request.title, await self._mask_of(session.identity)))
        return await self._records.find(session.id)

    @handles(sessions.StopSession, concurrently=True)
    async def stop(self, request: sessions.StopSession, sender: Sender) -> Session:
        session = await self._records.find(request.session, sender, "steer")
        if session.status == "tracked":
            await self._records.close(session.id, Outcome("stopped"), time.time())
        await self._followed.stop(session.id)
        return await self._records.find(session.id)

    @handles(sessions.SendTurn, concurrently=True)
    async def send_turn(self, request: sessions.SendTurn, sender: Sender) -> None:
        await self._steer_hosted(request.session, sender, Prompted(request.text, request.turn))

    @handles(sessions.InterruptTurn, concurrently=True)
    async def interrupt_turn(self, request: sessions.InterruptTurn, sender: Sender) -> None:
        await self._steer_hosted(request.session, sender, Interrupt())

    async def _steer_hosted(self, name: str, sender: Sender, message: ToKeeper) -> None:
        session = await self._records.find(name, sender, "steer")
        if session.mode != "hosted":
            raise Refusal(f"only a hosted session takes turns from Barry, and this one is `{session.mode}`.")
        if not await self._followed.send(session.id, message):
            raise Refusal(f"the session has ended. `barry session resume {session.id}` takes it up again.")

    @handles(sessions.ReadTranscript, concurrently=True)
    async def read_transcript(self, request: sessions.ReadTranscript, sender: Sender) -> sessions.Transcript:
        """The session is read before the page, so that one which has ended comes with all that it said."""
        id = (await self._records.find(request.session, sender)).id
        changed = self._followed.next_change(id) if request.wait else None
        session, page = await self._records.find(id), await self._transcripts.page(id, request.cursor)
        if changed is not None and not page[0] and session.status == "running":
            with trio.move_on_after(_FOLLOW_SECONDS):
                await changed.wait()
            session, page = await self._records.find(id), await self._transcripts.page(id, request.cursor)
        return sessions.Transcript(session, *page)

    @handles(sessions.ReadCost, concurrently=True)
    async def cost(self, request: sessions.ReadCost, sender: Sender) -> sessions.Cost:
        session = await self._records.find(request.session, sender)
        uses = await self._transcripts.tokens_used(session.id)
        return sessions.Cost(await _in_thread(_cost_of, uses, session.model) if uses else None)

    @handles(sessions.SearchTranscripts, concurrently=True)
    async def search(self, request: sessions.SearchTranscripts, sender: Sender) -> list[sessions.Match]:
        return await self._transcripts.search(request.query, request.limit, sender)

    @handles(ReadSessionDiff, concurrently=True)
    async def session_diff(self, request: ReadSessionDiff, sender: Sender) -> Diff:
        session = await self._records.find(request.session, sender)
        return await _in_thread(checkpoints.read_diff, self.home, session.workspace, session.id)

    @handles(ReadRunDiff, concurrently=True)
    async def run_diff(self, request: ReadRunDiff, sender: Sender) -> Diff:
        run = (await self.router.call(ReadLog.of_the_run_alone(request.run))).run
        return await _in_thread(checkpoints.read_diff, self.home, run.workspace, run.id)

    @handles(UndoSession, concurrently=True)
    async def undo_session(self, request: UndoSession, sender: Sender) -> UndoAnswer:
        session = await self._records.find(request.session, sender, "steer")
        return await _in_thread(checkpoints.undo, self.home, session.workspace, session.id, request.confirm)

    @handles(UndoRun, concurrently=True)
    async def undo_run(self, request: UndoRun, sender: Sender) -> UndoAnswer:
        run = (await self.router.call(ReadLog.of_the_run_alone(request.run))).run
        return await _in_thread(checkpoints.undo, self.home, run.workspace, run.id, request.confirm)

    @handles(sessions.ReapSessions, concurrently=True)
    async def reap(self, request: sessions.ReapSessions, sender: Sender) -> list[str]:
        idle = await self._records.idle_since(time.time() - request.idle_hours * 3600)
        for id in idle:
            await self.stop(sessions.StopSession(id), sender)
        await self._retention.remove_expired()
        return idle

    @handles(sessions.DeleteSession, concurrently=True)
    async def delete(self, request: sessions.DeleteSession, sender: Sender) -> None:
        session = await self._records.find(request.session)
        if session.status == "running":
            raise Refusal(f"this session is still running. `barry session stop {session.id}` ends it.")
        if session.worktree and os.path.isdir(session.worktree):
            raise Refusal(
                f"only this session's record leads to its worktree, {session.worktree}. Remove that first, as with "
                "`barry action run sessions:disk-retention`."
            )
        await self._records.delete([session.id])

    @handles(sessions.PruneWorktrees, concurrently=True)
    async def prune(self, request: sessions.PruneWorktrees, sender: Sender) -> sessions.Pruned:
        identity = (await self._records.find(sender.id)).identity if sender.session else None
        if sender.session and request.delete_ignored:
            raise Refusal("a session may not delete the ignored files of worktrees; run this outside the session.")
        return await self._retention.prune_worktrees(
            request.older_than_days, identity, deletes_output=request.delete_ignored
        )

    @handles(sessions.MakeRoomForWorktree, concurrently=True)
    async def make_room(self, request: sessions.MakeRoomForWorktree, sender: Sender) -> None:
        await self._retention.make_room_for_worktree()

    @handles(sessions.ListLiveSessions)
    async def list_live(self, request: sessions.ListLiveSessions, sender: Sender) -> list[str]:
        return await self._records.live()

    @handles(sessions.FindLiveSession)
    async def find_live(self, request: sessions.FindLiveSession, sender: Sender) -> sessions.LiveSession | None:
        if not (stored := await self._records.running(request.id)):
            return None
        launch = stored.launch
        return sessions.LiveSession(
            request.id,
            launch.harness,
            launch.mode,
            launch.interactive,
            stored.token_hash,
            stored.policy,
            stored.selection.bounds,
        )

    @handles(sessions.ListInstructions)
    async def instructions(self, request: sessions.ListInstructions, sender: Sender) -> list[Instruction]:
        stored = await self._records.running(sender.id)
        return list(stored.policy.instructions) if stored else []

    @handles(sessions.FindTokenHolder)
    async def find_holder(self, request: sessions.FindTokenHolder, sender: Sender) -> str | None:
        # The look-up is by hash, so its timing says nothing about any token.
        return await self._records.holder_of_token(tokens.token_hash(request.token))

    async def _mask_of(self, identity: str) -> Mask:
        with suppress(Refusal):  # a session outlasts its identity
            return Mask((await self.router.call(RevealSecrets(identity))).values)
        return Mask()


def _refuse_anothers_folder(policy: Policy, selection: Selection) -> None:
    for bound in (bound for bound in policy.bounds if bound.name == OTHER_IDENTITIES):
        for rule in bound.rules["files.deny"]:
            if any(is_within(quoted(folder), rule.text) for folder in (policy.workspace, *selection.checkouts)):
                raise Refusal(
                    f"`{policy.identity}` can't work here, as {rule.origin} gives this folder to another identity."
                )
