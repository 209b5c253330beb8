"""Follows each live session's keeper: stores its transcript as it grows, and then its end."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
import trio

from barry.actors.daemon.keeper_connection import KeeperConnection, connect_to_keeper
from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.bag_hooks import BagHooks
from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.actors.sessions.checkpoints import save_end_of_killed
from barry.actors.sessions.records import SessionRecords
from barry.actors.sessions.transcripts import Transcripts
from barry.home import SESSION, Home
from barry.keeper import folders
from barry.protocol.keeper import Stop, ToKeeper
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.secrets import RevealSecrets, Revoked
from barry.protocol.sessions import Outcome
from barry.system.leftover_processes import kill_marked

_KEEPER_DIED = Outcome("failed", "its keeper was killed")


@dataclass
class _Followed:
    keeper: KeeperConnection | None = None
    changed: ChangeSignal = field(default_factory=ChangeSignal)


class FollowedSessions:
    def __init__(
        self, home: Home, router: Router, tasks: trio.Nursery, records: SessionRecords, transcripts: Transcripts
    ) -> None:
        self._home, self._router, self._records, self._transcripts = home, router, records, transcripts
        self._children = DynamicSupervisor(tasks, NEVER_GIVE_UP)
        self._followed: dict[str, _Followed] = {}

    def __contains__(self, id: str) -> bool:
        return id in self._followed

    async def recover(self) -> None:
        """Takes up the sessions that were live when the actor last stopped."""
        for id in await self._records.live():
            self.add(id)
        for id in {path.stem for path in self._home.run.glob("*.outcome")} - self._followed.keys():
            if await self._records.stored(id):  # its end was stored, and a crash cut the rest short
                self._release(id)
        folders.sweep(self._home, self._followed)

    def add(self, id: str) -> None:
        self._followed[id] = followed = _Followed()
        name = f"{id} {uuid.uuid4()}"  # a resumed session's last child may still be running its end hooks
        self._children.start_child(
            Child(name, partial(self._follow, id, followed), restart="transient", backoff=Backoff())
        )

    def next_change(self, id: str) -> trio.Event | None:
        """None if the session isn't live."""
        return self._followed[id].changed.next if id in self._followed else None

    async def send(self, id: str, message: ToKeeper) -> bool:
        """Returns whether the session was live."""
        while (followed := self._followed.get(id)) and not followed.keeper:
            await followed.changed.next.wait()
        if followed and followed.keeper:
            await followed.keeper.send(message)
        return followed is not None

    async def stop(self, id: str) -> None:
        """Returns once the session's end is stored."""
        followed = self._followed.get(id)
        await self.send(id, Stop())
        while followed and self._followed.get(id) is followed:
            await followed.changed.next.wait()

    async def _follow(self, id: str, followed: _Followed, *, task_status: trio.TaskStatus[None]) -> None:
        """The connection stays open until the session's end is stored, so a keeper waits for it to close."""
        task_status.started()
        async with connect_to_keeper(self._home, id, "sessions") as followed.keeper:
            while True:
                await self._transcripts.import_journal(id, self._home.keeper_journal(id))
                followed.changed.notify_all()
                if not (followed.keeper and await followed.keeper.wait_for_events()):
                    break
            stored = await self._records.running(id)
            outcome = await self._record_end(id)
            del self._followed[id]
            followed.changed.notify_all()
        folders.sweep(self._home, self._followed)
        if stored and outcome is _KEEPER_DIED:
            await trio.to_thread.run_sync(
                save_end_of_killed, self._home, stored.policy.workspace, id, abandon_on_cancel=True
            )
        if stored:
            await self._run_end_hooks(id, stored.policy, outcome)

    async def _record_end(self, id: str) -> Outcome:
        home = self._home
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
        self._router.publish(Revoked(id))
        self._home.keeper_outcome(id).unlink(missing_ok=True)

    async def _run_end_hooks(self, id: str, policy: Policy, outcome: Outcome) -> None:
        if any(hook.event == "session-end" for bag in policy.bags for hook in bag.hooks):
            with suppress(Refusal):
                secrets = (await self._router.call(RevealSecrets(policy.identity))).values
                keep_out_of_logs(secrets)
                await BagHooks(id, policy, secrets).run("session-end", status=outcome.status)
