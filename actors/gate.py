"""`policy.gate`: rules on a harness's own tools, and holds the calls that wait for approval.

On a session's gate socket, each line is one hook payload. It is answered with `answer <what the hook must
print>`, which `wait` precedes if a person has been asked.
"""

import itertools
import json
import math
from collections import defaultdict
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from actors.enforcement import EnforcementPoint, GuardedSession
from actors.runtime.actor import handles
from actors.runtime.connection import Connection
from barry.approvals.prompts import text_for_prompt
from barry.approvals.text import LARGEST_CALL, visible, visible_line
from barry.harnesses.adapter import NativeCall
from barry.harnesses.natives import is_replaced_when_hosted
from barry.harnesses.registry import adapter_for
from barry.policy.findings import ALLOWED, refusal
from barry.sessions import commands
from barry.wording import in_bytes
from protocol import gate
from protocol.framing import MAX_MESSAGE, encode
from protocol.messages import Refusal, Sender
from protocol.policy import Decision

_ADOPTION_SECONDS = 5
_ATTENDANCE_SECONDS = 15
_Rule = tuple[str, str]
_REPLACED = refusal("in a hosted session, use the file and shell tools of the `barry` MCP server instead.")
_TOO_LARGE = f"The call is too large to show for approval (the limit is {in_bytes(LARGEST_CALL)}), so split it up."


@dataclass
class _Held:
    waiting: gate.Waiting
    rules: set[_Rule]
    size: int
    answered: trio.Event = field(default_factory=trio.Event)
    answer: str = f"Nobody answered within {gate.APPROVAL_SECONDS} s."
    allowed: bool = False

    def settle(self, answer: str, *, allowed: bool) -> None:
        self.answer, self.allowed = answer, allowed
        self.answered.set()


def _notice(waiting: gate.Waiting) -> str:
    about = visible_line(f"A call to `{waiting.tool}` waits, as `{waiting.identity}` in {waiting.workspace}.")
    how = f"Answer with `barry approve {waiting.id}`, which shows the whole call first, as this notice does not."
    return f"{about} {waiting.reason}\n{how} Add `--deny` to refuse it."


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
        if decision.verdict != "ask":
            return decision
        whole = session.describe(native.tool, native.call, native.arguments) if harness_asks else None
        if whole and (text := text_for_prompt(session.live.harness, whole)):
            # The call goes first, since a prompt that is short of room cuts the end.
            return replace(decision, reason=f"{text}\n{visible(decision.reason)}")
        answer = refusal("the caller stopped waiting for approval.")
        async with trio.open_nursery() as nursery:

            async def give_up_with_the_caller() -> None:
                await connection.receive()
                nursery.cancel_scope.cancel()

            nursery.start_soon(give_up_with_the_caller)
            answer = await session.await_approval(
                native.tool, native.call, native.arguments, decision, lambda _: connection.send(b"wait\n")
            )
            nursery.cancel_scope.cancel()
        return answer

    @handles(gate.AwaitApproval, concurrently=True)
    async def hold(self, request: gate.AwaitApproval, sender: Sender) -> Decision:
        waiting, asked = request.waiting, request.decision
        rules = {(found.bound, found.rule) for found in asked.findings}
        if rules <= self._approved.get(request.session, set()):
            return Decision("allow", "The user approved this rule for the whole session.")
        if request.is_unattended and trio.current_time() > self._attended_until:
            return Decision("deny", f"{asked.reason} Nobody attends this run, so it is denied.", asked.findings)
        if not waiting:
            return Decision("deny", f"{asked.reason} {_TOO_LARGE}", asked.findings)
        self._held[waiting.id] = held = _Held(waiting, rules, len(encode(waiting)))
        try:
            with trio.move_on_after(gate.APPROVAL_SECONDS):
                if session := self.sessions.get(waiting.session):
                    await session.lifeline.tell(_notice(waiting))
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
        arguments = json.loads(request.arguments)
        if (decision := session.record_ruling(request.label, request.call, decision, arguments)).verdict != "ask":
            return decision
        return await session.await_approval(request.label, request.call, arguments, decision)

    @handles(gate.ListWaiting)
    async def list_waiting(self, request: gate.ListWaiting, sender: Sender) -> list[gate.Waiting]:
        if "approve" in sender.scopes:
            self._attended_until = trio.current_time() + _ATTENDANCE_SECONDS
        every = self._held.values()
        totals = itertools.accumulate(held.size for held in every)
        return [held.waiting for held, total in zip(every, totals, strict=True) if total < MAX_MESSAGE * 0.9]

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
