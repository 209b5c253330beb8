"""What the three enforcement points share: taking over each live session's socket from its keeper, and serving it."""

import itertools
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

import trio

from barry.actors.base import HomeActor
from barry.actors.daemon.keeper_connection import connect_to_keeper
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.actor import subscribes_to
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child
from barry.actors.runtime.connection import Connection, accept, open_connection
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.policy.decide import CompiledPolicy
from barry.protocol import sessions
from barry.protocol.framing import MAX_MESSAGE, LineReader, ProtocolError
from barry.protocol.keeper import Point
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.secrets import RevealedSecrets, RevealSecrets
from barry.secrets import tokens
from barry.stores.spool import SpoolWriter

READY = b"ready\n"
_TOKEN_BYTES = 256
_TOKEN_SECONDS = 10

Serve = Callable[[GuardedSession, Connection], Awaitable[None]]


class EnforcementPoint(HomeActor):
    """Serves one socket of each session. It greets a client with `READY`, and expects the session's token in reply."""

    point: ClassVar[Point]

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        raise NotImplementedError

    def compile(self, policy: Policy) -> CompiledPolicy:
        return CompiledPolicy(policy)

    def on_session_end(self, session: GuardedSession) -> None:
        """Releases what this point holds for the session."""

    async def start(self) -> None:
        self.spool = SpoolWriter(self.home.spool, self.point)
        self.resources.callback(self.spool.close)
        self.sessions: dict[str, GuardedSession] = {}
        self._children = DynamicSupervisor(self.tasks, NEVER_GIVE_UP)
        self._children.start_child(Child("adoption", self._adopt_live_sessions, restart="transient", backoff=Backoff()))

    async def _adopt_live_sessions(self, *, task_status: trio.TaskStatus[None]) -> None:
        """In the background, so that this actor can start while `sessions.api` is stopped."""
        task_status.started()
        for id in await self.router.call(sessions.ListLiveSessions()):
            self._adopt(id)

    @subscribes_to(sessions.SessionStarted)
    async def session_started(self, event: sessions.SessionStarted) -> None:
        self._adopt(event.id)

    def _adopt(self, id: str) -> None:
        if id not in self._children:
            self._children.start_child(
                Child(id, partial(self._serve_session, id), restart="transient", backoff=Backoff())
            )

    async def _serve_session(self, id: str, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        if not (live := await self.router.call(sessions.FindLiveSession(id))):
            return
        # Before the keeper answers, which it does once its sandbox is up.
        compiled = await trio.to_thread.run_sync(self.compile, live.policy, abandon_on_cancel=True)
        async with connect_to_keeper(self.home, id, self.point) as keeper:
            if not (keeper and keeper.listeners):
                return
            secrets = await self._secrets_of(live)
            self.sessions[id] = session = GuardedSession(
                live, compiled, keeper, secrets, point=self.point, spool=self.spool, router=self.router, home=self.home
            )
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self.serve_listeners, session, DynamicSupervisor(nursery))
                    await keeper.wait_closed()
                    nursery.cancel_scope.cancel()
            finally:
                self.on_session_end(self.sessions.pop(id))

    async def _secrets_of(self, live: sessions.LiveSession) -> RevealedSecrets:
        """If the identity's file has since broken, the session goes on, and masks the values that its keeper holds."""
        try:
            return await self.router.call(RevealSecrets(live.policy.identity, session=live.id))
        except Refusal as error:
            return RevealedSecrets({}, {name: str(error) for bag in live.policy.bags for name in bag.secrets})

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        """Runs until cancelled, and starts a child in `pool` for each connection."""
        await self.accept_clients(session, session.keeper.listeners[0], pool, "harness", self._serve_harness)

    async def _serve_harness(self, session: GuardedSession, connection: Connection) -> None:
        await session.keeper.report_attached()
        await self.serve_connection(session, connection)

    async def accept_clients(
        self, session: GuardedSession, listener: socket.socket, pool: DynamicSupervisor, client: str, serve: Serve
    ) -> None:
        for number in itertools.count():
            child = partial(self._authenticate_and_serve, session, await accept(listener), serve)
            pool.start_child(Child(f"{self.address} {client} connection {number}", child, restart="temporary"))

    async def _authenticate_and_serve(
        self, session: GuardedSession, sock: socket.socket, serve: Serve, *, task_status: trio.TaskStatus[None]
    ) -> None:
        task_status.started()
        async with open_connection(sock, LineReader(_TOKEN_BYTES)) as connection:
            # The client waits for this, so a call that it gave up on during an outage is never judged later.
            connection.send(READY)
            with suppress(ProtocolError):
                token = None
                with trio.move_on_after(_TOKEN_SECONDS):
                    token = await connection.receive()
                if token and tokens.matches(token.decode(errors="replace"), session.live.token_hash):
                    connection.reader.limit = MAX_MESSAGE
                    await serve(session, connection)
