"""The `sessions.api` actor, with a child for each live session that follows its keeper to the end."""

import os
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.keeper_connection import KeeperConnection, connect_to_keeper
from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.bag_hooks import BagHooks
from barry.actors.runtime.actor import handles
from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.actors.sessions import checkouts, checkpoints, pruning
from barry.actors.sessions.records import IdentityRef, SessionRecords, StoredSession, plain_title
from barry.actors.sessions.transcripts import Transcripts
from barry.actors.sessions.warm_keepers import serve_launches
from barry.catalog.owner import audit_changes
from barry.catalog.renames import index_identities
from barry.checkpoints import retention
from barry.home import SESSION
from barry.keeper import folders
from barry.keeper.journal import entry_for
from barry.launch.budgets import for_a_session
from barry.launch.children import child_launch, child_selection, within_parent
from barry.launch.compare import changed_bounds, describe_dropped, origin_of_workspace
from barry.launch.worktrees import is_pruned
from barry.policy.decide import without_denied_secrets
from barry.policy.harness_rules import with_harness_limits
from barry.policy.patterns import quoted
from barry.policy.watched_programs import watched_programs
from barry.protocol import sessions
from barry.protocol.checkpoints import Diff, ReadRunDiff, ReadSessionDiff, UndoAnswer, UndoRun, UndoSession
from barry.protocol.framing import encode
from barry.protocol.keeper import Interrupt, Stop, ToKeeper
from barry.protocol.messages import OWNER, Refusal, Sender
from barry.protocol.policy import OTHER_IDENTITIES, Instruction, Policy
from barry.protocol.resolver import Resolve, Selection
from barry.protocol.runs import FindFoldersInUse, ListWorktrees, NotePrunedWorktree, ReadLog, WorktreeRecord, Worktrees
from barry.protocol.secrets import RevealSecrets, Revoked
from barry.protocol.sessions import Launch, Outcome, Session
from barry.protocol.transcript import Prompted
from barry.sandbox.rights import is_within
from barry.secrets import tokens
from barry.secrets.masking import Mask
from barry.settings import read_settings
from barry.stores import schemas
from barry.stores.store import open_store
from barry.system.leftover_processes import kill_marked
from barry.wording import listed

_KEEPER_DIED = Outcome("failed", "its keeper was killed")
_FOLLOW_SECONDS = 20
_RETENTION_DAYS = 90
_in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)


@dataclass
class _Followed:
    keeper: KeeperConnection | None = None
    changed: ChangeSignal = field(default_factory=ChangeSignal)


def _title(given: str | None, mask: Mask) -> str | None:
    return plain_title(mask.text(given or "")) or None


class Sessions(HomeActor):
    address = sessions.ADDRESS

    async def start(self) -> None:
        store = await self.resources.enter_async_context(open_store(self.home.stores / "sessions.db", schemas.SESSIONS))
        self._records, self._transcripts = SessionRecords(store), Transcripts(store)
        self._children = DynamicSupervisor(self.tasks, NEVER_GIVE_UP)
        self._followed: dict[str, _Followed] = {}
        self._opening: set[str] = set()
        self._pruning = trio.Lock()
        for id in await self._records.live():
            self._start_following(id)
        for id in {path.stem for path in self.home.run.glob("*.outcome")} - self._followed.keys():
            if await self._records.stored(id):  # its end was stored, and a crash cut the rest short
                self._release(id)
        folders.sweep(self.home, self._followed)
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
            identity_ref = IdentityRef(policy.identity, policy.identity_id)
            last = await self._records.last_policy(identity_ref, origin_of_workspace(selection))
            resolved = replace(resolved, dropped=describe_dropped(last, policy))
            audit_changes(self.home, policy.workspace, "policy", changed_bounds(last, policy) if last else {})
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
        self._start_following(id)
        self.router.publish(sessions.SessionStarted(id))
        for_the_session = {name: value for name, value in revealed.values.items() if name not in policy.bag_secrets}
        secrets = without_denied_secrets(policy, for_the_session)
        withheld = {name: value for name, value in revealed.values.items() if name not in secrets and not parent}
        watched = watched_programs(policy) if policy.watched else sessions.WatchedPrograms()
        return sessions.OpenedSession(
            token, replace(resolved, policy=policy), secrets, launch.endpoint, withheld, watched
        )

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
            return await self._records.of_run(sender, request.run, request.limit)
        return await self._records.newest(sender, await self._identity_ref(request.identity), request.limit)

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
        followed = self._followed.get(session.id)
        await self._send(session.id, Stop())
        while followed and self._followed.get(session.id) is followed:
            await followed.changed.next.wait()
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
        if not await self._send(session.id, message):
            raise Refusal(f"the session has ended. `barry session resume {session.id}` takes it up again.")

    async def _send(self, id: str, message: ToKeeper) -> bool:
        while (followed := self._followed.get(id)) and not followed.keeper:
            await followed.changed.next.wait()
        if followed and followed.keeper:
            await followed.keeper.send(message)
        return followed is not None

    @handles(sessions.ReadTranscript, concurrently=True)
    async def read_transcript(self, request: sessions.ReadTranscript, sender: Sender) -> sessions.Transcript:
        """The session is read before the page, so that one which has ended comes with all that it said."""
        id = (await self._records.find(request.session, sender)).id
        changed = self._followed[id].changed.next if request.wait and id in self._followed else None
        session, page = await self._records.find(id), await self._transcripts.page(id, request.cursor)
        if changed is not None and not page[0] and session.status == "running":
            with trio.move_on_after(_FOLLOW_SECONDS):
                await changed.wait()
            session, page = await self._records.find(id), await self._transcripts.page(id, request.cursor)
        return sessions.Transcript(session, *page)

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
        settings = read_settings(self.home)
        await self._records.forget_processes(time.time() - settings.runs.retention_days * 86400)
        await _in_thread(retention.expire, self.home, settings.checkpoints)
        days = settings.sessions.retention_days
        await self._records.expire(time.time() - (days or _RETENTION_DAYS) * 86400, even_the_oldest=days is not None)
        await self._remove_old_checkouts()
        return idle

    async def _remove_old_checkouts(self) -> None:
        if old := await _in_thread(checkouts.not_installed, self.home):
            in_use = await self._records.bag_folders_in_use(old) + await self.router.call(FindFoldersInUse(old))
            for checkout in set(old).difference(in_use):
                await _in_thread(checkouts.remove, checkout)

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
        async with self._pruning:
            known, _ = await self._known_worktrees()
            chosen = pruning.unused(known, time.time() - request.older_than_days * 86400, identity)
            attempts = await self._prune(chosen, deletes_output=request.delete_ignored)
        kept = [f"{it.top}: {it.report}" for it in attempts if not it.is_gone]
        return sessions.Pruned([it.top for it in attempts if it.is_gone], kept)

    @handles(sessions.MakeRoomForWorktree, concurrently=True)
    async def make_room(self, request: sessions.MakeRoomForWorktree, sender: Sender) -> None:
        try:
            settings = read_settings(self.home).runs
        except Refusal:  # `status` names the mistake. It stops no run, and nothing is pruned by a guessed limit.
            return
        async with self._pruning:
            known, of_runs = await self._known_worktrees()
            old = pruning.of_old_runs(pruning.unused(known, time.time()), of_runs, settings)
            await self._prune([it for it in old if not is_pruned(it.top)])
            await trio.to_thread.run_sync(pruning.check_disk_use, old, settings)

    async def _known_worktrees(self) -> tuple[Worktrees, Worktrees]:
        """Returns the worktrees of sessions and runs together, and then those of runs alone."""
        own, of_runs = await self._records.worktrees(), await self.router.call(ListWorktrees())
        return Worktrees(own.made + of_runs.made, own.workspaces + of_runs.workspaces), of_runs

    async def _prune(self, chosen: list[WorktreeRecord], *, deletes_output: bool = False) -> list[pruning.PruneResult]:
        attempts = []
        for worktree in chosen:
            attempt = await trio.to_thread.run_sync(partial(pruning.prune, worktree, deletes_output=deletes_output))
            attempts.append(attempt)
            if attempt.has_changed:
                with suppress(Refusal):  # on a full disk, pruning the rest matters more than the note
                    await self.router.call(NotePrunedWorktree(attempt.top, attempt.report, attempt.is_gone))
        return attempts

    @handles(sessions.ListLiveSessions)
    async def list_live(self, request: sessions.ListLiveSessions, sender: Sender) -> list[str]:
        return await self._records.live()

    @handles(sessions.FindLiveSession)
    async def find_live(self, request: sessions.FindLiveSession, sender: Sender) -> sessions.LiveSession | None:
        if not (stored := await self._running(request.id)):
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
        stored = await self._running(sender.id)
        return list(stored.policy.instructions) if stored else []

    @handles(sessions.FindTokenHolder)
    async def find_holder(self, request: sessions.FindTokenHolder, sender: Sender) -> str | None:
        # The look-up is by hash, so its timing says nothing about any token.
        return await self._records.holder_of_token(tokens.token_hash(request.token))

    async def _running(self, id: str) -> StoredSession | None:
        stored = await self._records.stored(id)
        return stored if stored and stored.status == "running" else None

    async def _mask_of(self, identity: str) -> Mask:
        with suppress(Refusal):  # a session outlasts its identity
            return Mask((await self.router.call(RevealSecrets(identity))).values)
        return Mask()

    def _start_following(self, id: str) -> None:
        self._followed[id] = followed = _Followed()
        name = f"{id} {uuid.uuid4()}"  # a resumed session's last child may still be running its end hooks
        self._children.start_child(
            Child(name, partial(self._follow, id, followed), restart="transient", backoff=Backoff())
        )

    async def _follow(self, id: str, followed: _Followed, *, task_status: trio.TaskStatus[None]) -> None:
        """The connection stays open until the session's end is stored, so a keeper waits for it to close."""
        task_status.started()
        async with connect_to_keeper(self.home, id, "sessions") as followed.keeper:
            while True:
                await self._transcripts.import_journal(id, self.home.keeper_journal(id))
                followed.changed.notify_all()
                if not (followed.keeper and await followed.keeper.wait_for_events()):
                    break
            stored = await self._running(id)
            outcome = await self._record_end(id)
            del self._followed[id]
            followed.changed.notify_all()
        folders.sweep(self.home, self._followed)
        if stored and outcome is _KEEPER_DIED:
            await _in_thread(checkpoints.save_end_of_killed, self.home, stored.policy.workspace, id)
        if stored:
            await self._run_end_hooks(id, stored.policy, outcome)

    async def _record_end(self, id: str) -> Outcome:
        home = self.home
        try:
            outcome = msgspec.json.decode(home.keeper_outcome(id).read_bytes(), type=Outcome)
            ended = home.keeper_outcome(id).stat().st_mtime
        except (FileNotFoundError, msgspec.DecodeError):
            outcome, ended = _KEEPER_DIED, time.time()
            await trio.to_thread.run_sync(kill_marked, SESSION, id)
        await self._transcripts.import_journal(id, home.keeper_journal(id))
        # Before the end is stored, since from then on a resumed session may use these paths again.
        home.keeper_journal(id).unlink(missing_ok=True)
        folders.remove(home, id)
        await self._records.close(id, outcome, ended)
        self._release(id)
        return outcome

    def _release(self, id: str) -> None:
        """The outcome file is deleted last: after a crash, it tells the next start to revoke the token."""
        self.router.publish(Revoked(id))
        self.home.keeper_outcome(id).unlink(missing_ok=True)

    async def _run_end_hooks(self, id: str, policy: Policy, outcome: Outcome) -> None:
        if any(hook.event == "session-end" for bag in policy.bags for hook in bag.hooks):
            with suppress(Refusal):
                secrets = (await self.router.call(RevealSecrets(policy.identity))).values
                keep_out_of_logs(secrets)
                await BagHooks(id, policy, secrets).run("session-end", status=outcome.status)


def _refuse_anothers_folder(policy: Policy, selection: Selection) -> None:
    for bound in (bound for bound in policy.bounds if bound.name == OTHER_IDENTITIES):
        for rule in bound.rules["files.deny"]:
            if any(is_within(quoted(folder), rule.text) for folder in (policy.workspace, *selection.checkouts)):
                raise Refusal(
                    f"`{policy.identity}` can't work here, as {rule.origin} gives this folder to another identity."
                )
