"""`policy.gate`: authorizes calls to a harness's own tools and the programs that a session starts, and holds every call
that waits for approval.

The harness runs `barry/clients/hook.py` before each tool call. That sends the hook's payload, as one line, to the
session's gate socket. The gate replies with `answer <what the hook must print>`. If the answer may take long, because
a person or a bag's hook has been asked, it first sends `wait`.
"""

import json
from collections import defaultdict
from contextlib import suppress
from functools import partial

import trio

from barry.actors.enforcement.approvals import Approvals
from barry.actors.enforcement.point import EnforcementPoint
from barry.actors.enforcement.programs import TOOL, ApprovedCalls, answer_watcher
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.actor import handles
from barry.actors.runtime.connection import Connection
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.harnesses import exec_adapter
from barry.harnesses.adapter import NativeCall
from barry.harnesses.native_tools import is_replaced_when_hosted
from barry.harnesses.registry import adapter_for
from barry.policy.findings import ALLOWED, refusal
from barry.protocol import gate
from barry.protocol.mcp import FindTool
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Call, Decision, FileUse

_ADOPTION_SECONDS = 5
_START_SECONDS = 10
_WAIT = b"wait\n"
_REPLACED = refusal("in a hosted session, use the file and shell tools of the `barry` MCP server instead.")


class Gate(EnforcementPoint):
    address = gate.ADDRESS
    point = "gate"

    async def start(self) -> None:
        self._approvals = Approvals(self._show_notice)
        self._approved_calls = defaultdict[str, ApprovedCalls](ApprovedCalls)
        await super().start()

    def on_session_end(self, session: GuardedSession) -> None:
        self._approvals.forget_session(session.live.id)
        self._approved_calls.pop(session.live.id, None)

    async def serve_listeners(self, session: GuardedSession, pool: DynamicSupervisor) -> None:
        """A session that has a sandbox or a program watcher has a second socket, for the watcher."""
        serve_watcher = partial(answer_watcher, approved=self._approved_calls[session.live.id])
        async with trio.open_nursery() as nursery:
            for listener in session.keeper.listeners[1:]:
                nursery.start_soon(self.accept_clients, session, listener, pool, "watcher", serve_watcher)
            await super().serve_listeners(session, pool)

    async def serve_connection(self, session: GuardedSession, hook: Connection) -> None:
        live = session.live
        adapter = exec_adapter if live.harness == exec_adapter.HARNESS else adapter_for(live.harness)
        harness_asks = live.interactive and adapter.asks and not live.policy.trust.answers_prompts
        while (payload := await hook.receive()) is not None:
            native = adapter.read_hook(payload)
            if native.added_tool and live.policy.trust.is_given:
                native = native._replace(call=native.added_tool.call(native.arguments, live.policy.workspace))
            if native.conversation:
                await session.keeper.report_attached(native.conversation)
            if native.turn:
                await session.checkpoints.at_turn(native.turn)
            commands = (
                " ".join(native.call.commands) if native.call and live.policy.watched and not native.finished else ""
            )
            if commands:
                self._approved_calls[live.id].note_new_call(session.mask.text(commands))
            decision = await _decision_on(native, session, hook, harness_asks=harness_asks)
            if commands and decision.verdict == "ask":  # the call's process starts only if the user agrees
                self._approved_calls[live.id].add_call(session.mask.text(commands), decision)
            if native.finished and (masked := session.mask.value(native.result)) is not native.result:
                native = native._replace(result=masked, is_masked=True)
            if native.barry_tool and live.interactive:
                native = native._replace(skips_prompt=await self._harness_allows(session, native.barry_tool))
            hook.send(b"answer %b\n" % adapter.answer_hook(native, decision, live.interactive))

    async def _harness_allows(self, session: GuardedSession, name: str) -> bool:
        if guards := [guard for guard in session.compiled.harness_guards if guard.allows_a_server]:
            with suppress(Refusal):  # the harness then asks
                tool = await self.router.call(FindTool(session.live.id, name))
                return tool is not None and any(guard.allows(tool) for guard in guards)
        return False

    @handles(gate.AuthorizeCall, concurrently=True)
    async def authorize_call(self, request: gate.AuthorizeCall, sender: Sender) -> Decision:
        with trio.move_on_after(_ADOPTION_SECONDS):
            while request.session not in self.sessions:  # noqa: ASYNC110 (only just after a restart)
                await trio.sleep(0.02)
        if not (session := self.sessions.get(request.session)):
            return refusal("the session has ended.")
        arguments = json.loads(request.arguments)
        return await session.authorize(request.call, request.label, arguments, is_approved=request.approved)

    @handles(gate.RecordSetAside, concurrently=True)
    async def record_set_aside(self, request: gate.RecordSetAside, sender: Sender) -> None:
        if session := self.sessions.get(request.session):
            call = Call(files=(FileUse(request.path, "write"),))
            judged = await session.judge(call)
            reason = f"This protected file appeared during the session. {request.outcome}"
            session.record(call, "set-aside", Decision("deny", reason, judged.findings))

    @handles(gate.AwaitApproval, concurrently=True)
    async def await_approval(self, request: gate.AwaitApproval, sender: Sender) -> Decision:
        answer = await self._approvals.hold(request)
        session, waiting = self.sessions.get(request.session), request.waiting
        if answer.verdict == "allow" and waiting and session and session.live.policy.watched and waiting.tool != TOOL:
            # All the processes of a `barry exec` belong to its one call.
            text = "" if session.live.harness == exec_adapter.HARNESS else waiting.subject
            self._approved_calls[request.session].add_call(text, request.decision, starts_within=_START_SECONDS)
        return answer

    @handles(gate.ListWaiting)
    async def list_waiting(self, request: gate.ListWaiting, sender: Sender) -> list[gate.Waiting]:
        if "approve" in sender.scopes:
            self._approvals.note_attendance()
        return self._approvals.waiting()

    @handles(gate.Approve)
    async def approve(self, request: gate.Approve, sender: Sender) -> gate.Waiting:
        return self._approvals.answer(request, sender.name)

    @handles(gate.WithdrawCall)
    async def withdraw(self, request: gate.WithdrawCall, sender: Sender) -> None:
        self._approvals.withdraw(request.id)

    async def _show_notice(self, session_id: str, text: str) -> None:
        if session := self.sessions.get(session_id):
            await session.keeper.show_notice(text)


async def _decision_on(
    native: NativeCall, session: GuardedSession, hook: Connection, *, harness_asks: bool
) -> Decision:
    call = native.call
    if native.unreadable:
        return session.record(None, native.tool, refusal(f"the call can't be read ({native.unreadable})."))
    if call is None:  # the event is no tool call, or one to Barry's MCP server, which authorizes it itself
        return ALLOWED
    if session.live.mode == "hosted" and call.tool and is_replaced_when_hosted(call.tool):
        return session.record(call, native.tool, _REPLACED)
    if session.bag_hooks:
        hook.send(_WAIT)
    if native.finished and call.tool:
        await session.bag_hooks.after_tool(call.tool, native.arguments, native.result)
        return await session.explain_failure(call, native.result)
    checks = [partial(session.bag_hooks.before_tool, call.tool, native.arguments)] if call.tool else []
    return await session.authorize(
        call,
        native.tool,
        native.arguments,
        checks=checks,
        harness_asks=harness_asks,
        on_wait=lambda _: hook.send(_WAIT),
        caller_leaves=hook.receive,  # a hook sends nothing while it waits, so this returns only when the hook exits
    )
