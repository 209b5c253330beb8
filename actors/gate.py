"""`policy.gate`: rules on a harness's own tools, and holds the calls that wait for approval.

On a session's gate socket, each line is one hook payload. It is answered with `answer <what the hook must
print>`, which `wait` precedes if a person has been asked.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import trio

from actors.enforcement import EnforcementPoint, GuardedSession
from actors.runtime.actor import handles
from actors.runtime.connection import Connection
from barry.harnesses.adapter import NativeCall
from barry.harnesses.natives import is_replaced_when_hosted
from barry.harnesses.registry import adapter_for
from barry.policy.findings import ALLOWED, refusal
from barry.sessions import commands
from protocol import gate
from protocol.messages import Refusal, Sender
from protocol.policy import Decision

_ADOPTION_SECONDS = 5
_ATTENDANCE_SECONDS = 15
_Rule = tuple[str, str]
_REPLACED = refusal("in a hosted session, use the file and shell tools of the `barry` MCP server instead.")


@dataclass
class _Held:
    waiting: gate.Waiting
    rules: set[_Rule]
    answered: trio.Event = field(default_factory=trio.Event)
    answer: str = f"Nobody answered within {gate.APPROVAL_SECONDS} s."
    allowed: bool = False

    def settle(self, answer: str, *, allowed: bool) -> None:
        self.answer, self.allowed = answer, allowed
        self.answered.set()


class Gate(EnforcementPoint):
    address = gate.ADDRESS
    point = "gate"

    async def start(self) -> None:
        self._held: dict[str, _Held] = {}
        # In memory only: after a restart Barry asks again, which is the safe way to forget.
        self._approved: defaultdict[str, set[_Rule]] = defaultdict(set)
        self._attended_until = -math.inf
        await super().start()

    def forget(self, session: GuardedSession) -> None:
        self._approved.pop(session.live.id, None)

    async def serve_connection(self, session: GuardedSession, connection: Connection) -> None:
        live = session.live
        adapter = commands if live.harness == commands.HARNESS else adapter_for(live.harness)
        while (payload := await connection.receive()) is not None:
            native = adapter.read_hook(payload)
            if native.conversation:
                await session.lifeline.report_attached(native.conversation)
            decision = await self._rule(session, native, connection, harness_asks=live.interactive and adapter.asks)
            connection.send(b"answer %b\n" % adapter.answer_hook(native, decision, live.interactive))

    async def _rule(
        self, session: GuardedSession, native: NativeCall, connection: Connection, *, harness_asks: bool
    ) -> Decision:
        if native.unreadable:
            return session.record(native.tool, None, refusal(f"the call can't be read ({native.unreadable})."))
        if native.call is None:
            return ALLOWED
        if session.live.mode == "hosted" and native.call.tool and is_replaced_when_hosted(native.call.tool):
            return session.record(native.tool, native.call, _REPLACED, replayable=False)
        if session.hooks:
            connection.send(b"wait\n")
        if native.finished and native.call.tool:
            await session.hooks.after_tool(native.call.tool, native.arguments, native.result)
            return ALLOWED
        decision = await session.settle(native.tool, native.call, await session.judge(native.call), native.arguments)
        if decision.verdict != "ask" or harness_asks:
            return decision
        answer = refusal("the caller stopped waiting for approval.")
        async with trio.open_nursery() as nursery:

            async def give_up_with_the_caller() -> None:
                await connection.receive()
                nursery.cancel_scope.cancel()

            nursery.start_soon(give_up_with_the_caller)
            answer = await session.await_approval(
                native.tool, native.call, decision, lambda _: connection.send(b"wait\n")
            )
            nursery.cancel_scope.cancel()
        return answer

    @handles(gate.AwaitApproval, concurrently=True)
    async def hold(self, request: gate.AwaitApproval, sender: Sender) -> Decision:
        waiting, asked = request.waiting, request.decision
        held = _Held(waiting, {(found.bound, found.rule) for found in asked.findings})
        if held.rules <= self._approved.get(waiting.session, set()):
            return Decision("allow", "The user approved this rule for the whole session.")
        if request.is_unattended and trio.current_time() > self._attended_until:
            return Decision("deny", f"{asked.reason} Nobody attends this run, so it is denied.", asked.findings)
        self._held[waiting.id] = held
        try:
            with trio.move_on_after(gate.APPROVAL_SECONDS):
                if session := self.sessions.get(waiting.session):
                    how = f"Answer with `barry approve {waiting.id}`, or add `--deny`."
                    await session.lifeline.tell(f"{asked.reason}\n{how}")
                await held.answered.wait()
        finally:
            self._held.pop(waiting.id, None)
        if held.allowed:
            return Decision("allow", held.answer)
        return Decision("deny", f"{asked.reason} {held.answer}", asked.findings)

    @handles(gate.RuleOnCall, concurrently=True)
    async def rule_on_call(self, request: gate.RuleOnCall, sender: Sender) -> Decision:
        with trio.move_on_after(_ADOPTION_SECONDS):
            while request.session not in self.sessions:  # noqa: ASYNC110 (only just after a restart)
                await trio.sleep(0.02)
        if not (session := self.sessions.get(request.session)):
            return refusal("the session has ended.")
        decision = await session.judge(request.call)
        if decision.verdict == "ask" and request.approved:
            return ALLOWED
        if (decision := session.record(request.label, request.call, decision)).verdict != "ask":
            return decision
        return await session.await_approval(request.label, request.call, decision, lambda _: None)

    @handles(gate.ListWaiting)
    async def list_waiting(self, request: gate.ListWaiting, sender: Sender) -> list[gate.Waiting]:
        if "approve" in sender.scopes:
            self._attended_until = trio.current_time() + _ATTENDANCE_SECONDS
        return [held.waiting for held in self._held.values()]

    @handles(gate.WithdrawCall)
    async def withdraw(self, request: gate.WithdrawCall, sender: Sender) -> None:
        if held := self._held.pop(request.id, None):
            held.settle("The caller stopped waiting.", allowed=False)

    @handles(gate.Approve)
    async def approve(self, request: gate.Approve, sender: Sender) -> gate.Waiting:
        if not (held := self._held.pop(request.id, None)):
            raise Refusal(f"no call `{request.id}` is waiting. `barry approve` lists those that are.")
        if not request.allow:
            held.settle("The user refused.", allowed=False)
            return held.waiting
        held.settle("The user approved this call.", allowed=True)
        if request.for_session:
            approved = self._approved[held.waiting.session]
            approved |= held.rules
            for other in self._held.values():
                if other.waiting.session == held.waiting.session and other.rules <= approved:
                    other.settle("The user approved this rule for the whole session.", allowed=True)
        return held.waiting
