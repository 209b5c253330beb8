"""What the enforcement points share: adopting sessions from their keepers, and judging and recording calls.

Each point holds its sessions' compiled policies, so a verdict crosses no other actor and waits for no database.
"""

import itertools
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any, ClassVar

import msgspec
import trio

from actors.base import HomeActor
from actors.hooks import Hooks
from actors.keepers import Lifeline, open_lifeline
from actors.logs import keep_out_of_logs
from actors.runtime.actor import hears
from actors.runtime.children import Backoff, Child, Intensity
from actors.runtime.connection import Connection, accept, open_connection
from actors.runtime.dynamic import DynamicSupervisor
from actors.runtime.router import Router
from barry import tokens
from barry.approvals.text import WholeCall, describe, visible, visible_line
from barry.policy.calls import subject_of
from barry.policy.decide import Compiled, decide, decide_patiently
from barry.policy.disk import Disk, OverBudget
from barry.policy.findings import refusal
from barry.sandbox.door import entrance
from barry.secrets.masking import Mask
from barry.stores.spool import SpoolWriter
from protocol import gate, sessions
from protocol.audit import Record, timestamp
from protocol.framing import MAX_MESSAGE, LineReader, ProtocolError
from protocol.keeper import Point
from protocol.messages import Refusal, Request, Sender
from protocol.policy import Call, Decision, Policy
from protocol.secrets import Revealed, RevealSecrets

READY = b"ready\n"
_INLINE_STEPS = 1500  # a few milliseconds at the worst
_TOKEN_BYTES = 256
_TOKEN_SECONDS = 10
_LONGEST_REPLAYED = 1 << 20


class GuardedSession:
    """A live session, as one enforcement point holds it."""

    def __init__(
        self,
        live: sessions.LiveSession,
        compiled: Compiled,
        lifeline: Lifeline,
        secrets: Revealed,
        point: "EnforcementPoint",
    ) -> None:
        self.live, self.compiled, self.lifeline = live, compiled, lifeline
        self.secrets = secrets
        """All the identity's, withheld or not: a bag that declares one still gets it."""
        known = (secrets.values, lifeline.secrets, {"BARRY_SECRET": point.home.secret()})
        self.mask = Mask(*known)
        for values in known:
            keep_out_of_logs(values)
        self.hooks = Hooks(live.id, live.policy, secrets.values)
        self.entrance = entrance(point.home, live.id) if live.policy.sandboxed else ()
        """Goes before a command that is to run in the session's sandbox."""
        self.sender = Sender("session", live.id, by_a_tool=True)
        self._point = point
        self._one_thread = trio.CapacityLimiter(1)  # so that a session's large calls delay only its own

    async def judge(self, call: Call) -> Decision:
        try:
            return decide(self.compiled, call, Disk(_INLINE_STEPS))
        except OverBudget:
            [decision] = await self.judge_many([call])
            return decision

    async def judge_many(self, calls: Sequence[Call]) -> list[Decision]:
        def judge_all() -> list[Decision]:
            return [decide_patiently(self.compiled, call) for call in calls]

        return await trio.to_thread.run_sync(judge_all, limiter=self._one_thread, abandon_on_cancel=True)

    async def settle(self, tool: str, call: Call, decision: Decision, arguments: Mapping[str, Any]) -> Decision:
        """Let the bags' hooks object to a call that the guards would let through, and record the outcome."""
        is_open = self.hooks and decision.verdict != "deny"
        if is_open and call.tool and (objection := await self.hooks.before_tool(call.tool, arguments)):
            return self.record(tool, call, refusal(objection), replayable=False)
        return self.record_ruling(tool, call, decision, arguments)

    async def ask_barry(self, request: Request[Any]) -> Any:
        return msgspec.to_builtins(await self._point.router.call(request, sender=self.sender), enc_hook=str)

    def describe(self, tool: str, call: Call, arguments: Mapping[str, Any]) -> WholeCall | None:
        return describe(tool, call, arguments, self.live.policy, self.mask)

    def record_ruling(self, tool: str, call: Call, decision: Decision, arguments: Mapping[str, Any]) -> Decision:
        """`record`, with the whole call if a person is to be asked about it."""
        whole = self.describe(tool, call, arguments) if decision.verdict == "ask" else None
        return self.record(tool, call, decision, whole=whole)

    def record(
        self,
        tool: str,
        call: Call | None,
        decision: Decision,
        *,
        replayable: bool = True,
        whole: WholeCall | None = None,
    ) -> Decision:
        """Put a decision on record, and return the one to act on: what can't be recorded is denied."""
        replayable = replayable and call is not None and sum(map(len, call.commands)) <= _LONGEST_REPLAYED
        try:
            tool, call, decision = self.mask.message((tool, call, decision))
            self._point.spool.append(
                Record(
                    time=time.time(),
                    session=self.live.id,
                    workspace=self.live.policy.workspace,
                    point=self._point.point,
                    tool=tool[:200],
                    subject=whole.subject if whole else subject_of(call) if call else "",
                    verdict=decision.verdict,
                    reason=decision.reason,
                    bounds=[str(name) for name in decision.bounds],
                    call=call if replayable else None,
                    identity=self.live.policy.identity,
                    cwd=whole.cwd if whole else None,
                    arguments=whole.arguments if whole else None,
                )
            )
        except (OSError, UnicodeEncodeError) as error:
            return refusal(f"the decision could not be written to the audit ({error}). Check the disk under its home.")
        return decision

    async def await_approval(
        self,
        tool: str,
        call: Call,
        arguments: Mapping[str, Any],
        asked: Decision,
        announce: Callable[[str], None] = lambda _: None,
    ) -> Decision:
        """Hold a call until a person answers it. `announce` is given the words that say how."""
        id, whole = token_hex(3), self.describe(tool, call, arguments)
        record = partial(self.record, tool, call, replayable=False, whole=whole)
        waiting = self._waiting(id, tool, whole, asked) if whole else None
        if waiting:
            announce(f"Waiting for `barry approve {id}`")
        router = self._point.router
        try:
            answer = await router.call(gate.AwaitApproval(self.live.id, waiting, asked, bool(self.live.policy.run)))
        except Refusal as error:
            answer = refusal(f"the call needs approval, and {error}.")
        except trio.Cancelled:
            record(refusal("the caller stopped waiting for approval."))
            await _withdraw(router, id)
            raise
        return record(answer)

    def _waiting(self, id: str, tool: str, whole: WholeCall, asked: Decision) -> gate.Waiting:
        return gate.Waiting(
            id=id,
            time=timestamp(time.time()),
            session=self.live.id,
            tool=self.mask.text(tool),
            subject=whole.subject,
            reason=visible(asked.reason),
            identity=whole.identity,
            workspace=whole.workspace,
            cwd=whole.cwd,
            arguments=whole.arguments,
            text=whole.text,
            rules=sorted({visible_line(f"{found.rule} (bound {found.bound})") for found in asked.findings}),
        )


async def _withdraw(router: Router, id: str) -> None:
    with trio.CancelScope(shield=True), suppress(Refusal):
        await router.call(gate.WithdrawCall(id))


class EnforcementPoint(HomeActor):
    """Serves one of each session's sockets. A connection is greeted with `READY`, and opens with the token."""

    point: ClassVar[Point]

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        raise NotImplementedError

    def compile(self, policy: Policy) -> Compiled:
        return Compiled(policy)

    def forget(self, session: GuardedSession) -> None:
        """The session is over."""

    async def start(self) -> None:
        self.spool = SpoolWriter(self.home.spool, self.point)
        self.resources.callback(self.spool.close)
        self.sessions: dict[str, GuardedSession] = {}
        self._children = DynamicSupervisor(self.tasks, Intensity(max_restarts=1000))
        self._children.start_child(Child("adoption", self._adopt_the_live, restart="transient", backoff=Backoff()))

    async def _adopt_the_live(self, *, task_status: trio.TaskStatus[None]) -> None:
        """In the background, so that this actor can start while `sessions.api` is stopped."""
        task_status.started()
        for id in await self.router.call(sessions.ListLiveSessions()):
            self._adopt(id)

    @hears(sessions.SessionStarted)
    async def session_started(self, event: sessions.SessionStarted) -> None:
        self._adopt(event.id)

    def _adopt(self, id: str) -> None:
        if id not in self._children:
            self._children.start_child(
                Child(id, partial(self._serve_session, id), restart="transient", backoff=Backoff())
            )

    async def _serve_session(self, id: str, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        live = await self.router.call(sessions.FindLiveSession(id))
        async with open_lifeline(self.home, id, self.point) as lifeline:
            if not (live and lifeline and lifeline.listeners):
                return
            compiled = await trio.to_thread.run_sync(self.compile, live.policy, abandon_on_cancel=True)
            self.sessions[id] = session = GuardedSession(live, compiled, lifeline, await self._secrets_of(live), self)
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self.serve_listeners, session, DynamicSupervisor(nursery))
                    await lifeline.wait_cut()
                    nursery.cancel_scope.cancel()
            finally:
                self.forget(self.sessions.pop(id))

    async def _secrets_of(self, live: sessions.LiveSession) -> Revealed:
        """A session outlasts the breaking of its identity's file, and still has its own values to mask."""
        try:
            return await self.router.call(RevealSecrets(live.policy.identity, session=live.id))
        except Refusal as error:
            return Revealed({}, {name: str(error) for bag in live.policy.bags for name in bag.secrets})

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        """Until cancelled, with a child in `pool` for each connection."""
        [listener] = session.lifeline.listeners
        for number in itertools.count():
            serve = partial(self._admit, session, await accept(listener))
            pool.start_child(Child(f"{self.address} connection {number}", serve, restart="temporary"))

    async def _admit(self, session: GuardedSession, sock: socket.socket, *, task_status: trio.TaskStatus[None]) -> None:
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
                    await session.lifeline.report_attached()
                    await self.serve_connection(session, connection)
