"""`GuardedSession.authorize`: the one path by which the gate, the MCP server and the proxy judge, record and ask.

Each enforcement point holds its own `GuardedSession`, with the policy compiled, so a decision crosses no other actor
and waits for no database. Only a call that needs approval goes on to `policy.gate`.
"""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from secrets import token_hex
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from barry.actors.daemon.keeper_connection import KeeperConnection
from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.approvals import BoundAndRule, rules_of, waiting_call
from barry.actors.enforcement.bag_hooks import BagHooks
from barry.actors.enforcement.checkpoints import CheckpointRequests, with_objection
from barry.actors.enforcement.masked_writes import objection_to_masked_write
from barry.actors.runtime.router import Router
from barry.approvals.prompts import text_for_prompt
from barry.approvals.text import WholeCall, describe_call, visible
from barry.home import Home
from barry.policy.calls import parts_of, subject_of
from barry.policy.decide import CompiledPolicy, OnEffects, decide, decide_with_full_budget
from barry.policy.denials import in_two_lines
from barry.policy.disk import Disk, OverBudget
from barry.policy.findings import ALLOWED, as_a_warning, quote, refusal
from barry.policy.guards import Effects
from barry.policy.sends import REHEARSAL, is_an_outside_write, send_in
from barry.protocol import gate
from barry.protocol.audit import Record
from barry.protocol.keeper import Point, Swap
from barry.protocol.messages import Refusal
from barry.protocol.policy import Call, Decision, FileUse, Finding, NetworkUse
from barry.protocol.runs import RecordSend
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.sessions import LiveSession
from barry.sandbox.failures import failed_file_calls, hidden_socket
from barry.secrets.explanations import explain_stand_ins
from barry.secrets.masking import Mask
from barry.secrets.stand_ins import to_mask
from barry.stores.spool import SpoolWriter
from barry.system.notes import leave_note, take_notes

_INLINE_STEPS = 1500  # a few milliseconds at the worst; a call that needs more is judged in a thread
_LONGEST_REPLAYED = 1 << 20
_LONGEST_TOOL_NAME = 200
_SANDBOX, STAND_IN = "sandbox", "stand-in"
"""What the audit has in place of a tool's name."""
_CALLER_LEFT = refusal("the caller stopped waiting for approval.")

Check = Callable[[], Awaitable[str | None]]
"""A test of a call beyond the policy. It returns its objection, or None. It can deny a call, and never allow one."""


class GuardedSession:
    """A live session, as one enforcement point holds it."""

    def __init__(
        self,
        live: LiveSession,
        compiled: CompiledPolicy,
        keeper: KeeperConnection,
        secrets: RevealedSecrets,
        *,
        point: Point,
        spool: SpoolWriter,
        router: Router,
        home: Home,
    ) -> None:
        self.live, self.compiled, self.keeper = live, compiled, keeper
        self.router, self.home = router, home
        self.secrets = secrets
        """All of the identity's secrets. A bag that declares one gets it, even if the agent may not."""
        self._known = (secrets.values, keeper.secrets, {"BARRY_SECRET": home.secret()})
        self._mask: tuple[tuple[Swap, ...], Mask] | None = None
        self._explained: set[str] = set()
        self.bag_hooks = BagHooks(live.id, live.policy, secrets.values)
        self.checkpoints = CheckpointRequests(live.policy, keeper, self.mask)
        self._point, self._spool = point, spool
        self._one_thread = trio.CapacityLimiter(1)  # so that a session's large calls delay only its own

    @property
    def mask(self) -> Mask:
        if not self._mask or self._mask[0] is not self.keeper.swaps:
            known = (*to_mask(self.keeper.swaps), *self._known)
            self._mask = self.keeper.swaps, Mask(*known)
            for values in known:
                keep_out_of_logs(values)
        return self._mask[1]

    def tell_agent(self, text: str) -> None:
        leave_note(self.home.sessions / self.live.id, text)

    async def authorize(
        self,
        call: Call,
        tool: str,
        arguments: Mapping[str, Any] = {},
        *,
        checks: Sequence[Check] = (),
        is_approved: bool = False,
        approved_rules: Set[BoundAndRule] = frozenset(),
        harness_asks: bool = False,
        on_wait: Callable[[str], None] = lambda _: None,
        caller_leaves: Callable[[], Awaitable[object]] = trio.sleep_forever,
    ) -> Decision:
        """Judges a call, saves what it may destroy, records the decision and, if need be, waits for a person's answer.

        `tool` and `arguments` are the call as the agent made it, for the audit and for whoever approves it.
        `is_approved` says that a person has approved, and the audit has recorded, the tool call that led to this one.
        `approved_rules` says the same of some rules only.
        With `harness_asks`, the result may be `ask`, which the caller must pass to the harness's own prompt.
        `on_wait` is given a line that says what a long wait is for. A wait for approval ends in a denial if
        `caller_leaves` returns.
        """
        effects: list[Effects] = []
        decision, by_policy = await self.judge(call, effects.append), True
        self.record_warnings(call, tool, decision)
        if decision.verdict != "deny":
            for check in checks:
                if objection := await check():
                    return self.record(call, tool, refusal(objection))
            if effects and (objection := objection_to_masked_write(effects[-1], arguments, self.mask)):
                return self.record(call, tool, refusal(objection))
            if effects and (
                loss := await self.checkpoints.before_call(effects[-1], lambda: subject_of(call) or tool, on_wait)
            ):
                decision, by_policy = with_objection(decision, loss, attended=self.live.policy.attended), False
        if decision.verdict == "allow" and (stopped := await self._before_going_ahead(call, tool, effects)):
            return stopped
        if decision.verdict == "allow" and call.program:
            return decision
        if decision.verdict != "ask":
            return self._for_the_agent(self.record(call, tool, decision, by_policy=by_policy), effects)
        if self.live.policy.is_rehearsal and (stopped := await self._before_sending(call, tool, effects)):
            return stopped
        if is_approved or (approved_rules and rules_of(decision) <= approved_rules):
            return await self._before_going_ahead(call, tool, effects) or ALLOWED
        shown_call = describe_call(tool, call, arguments, self.live.policy, self.mask)
        decision = self.record(call, tool, decision, by_policy=by_policy, shown_call=shown_call)
        if decision.verdict != "ask":  # the audit can't be written
            return decision
        if harness_asks and shown_call and (text := text_for_prompt(self.live.harness, shown_call)):
            if effects:  # the harness doesn't say what the user answers
                await self.checkpoints.note_irreversible(effects[-1])
            # The call goes first, since a prompt that is short of room cuts the end.
            return replace(decision, reason=f"{text}\n{visible(self._for_the_agent(decision, effects).reason)}")
        answer = _CALLER_LEFT
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_cancel_after, caller_leaves, nursery.cancel_scope)
                answer = await self._await_approval(tool, shown_call, decision, on_wait)
                nursery.cancel_scope.cancel()
        finally:
            answer = self.record(call, tool, answer, shown_call=shown_call)
        stopped = await self._before_going_ahead(call, tool, effects) if answer.verdict == "allow" else None
        return stopped or self._for_the_agent(answer, effects)

    def record_warnings(self, call: Call, tool: str, decision: Decision) -> None:
        for warning in decision.warnings:
            self.record(call, tool, Decision("allow", as_a_warning(warning), (warning,)), is_a_warning=True)

    async def _before_going_ahead(self, call: Call, tool: str, effects: list[Effects]) -> Decision | None:
        """The last step for a call that is allowed or approved. It may still give a denial."""
        stopped = await self._before_sending(call, tool, effects)
        if effects and not stopped:
            await self.checkpoints.note_irreversible(effects[-1])
        return stopped

    async def _before_sending(self, call: Call, tool: str, effects: list[Effects]) -> Decision | None:
        """If a run's call would leave the machine, a rehearsal denies it, and any other run records that."""
        policy = self.live.policy
        if not (policy.run and effects):
            return None
        sent = send_in(effects[-1])
        if policy.is_rehearsal and (sent or is_an_outside_write(effects[-1])):
            reason = f"Held back: {quote(sent or tool)} would leave the machine.\n{REHEARSAL.description}."
            finding = Finding("deny", REHEARSAL.name, "", "", sent or tool)
            return replace(self.record(call, tool, Decision("deny", reason, (finding,)), by_policy=True), findings=())
        return await self.record_send(call, tool, sent) if sent else None

    async def record_send(self, call: Call, tool: str, text: str) -> Decision | None:
        """A denial if the run's store can't be told, since a retry would then repeat the call."""
        try:
            await self.router.call(RecordSend(self.live.policy.run or "", self.mask.text(text)))
        except Refusal as error:
            return self.record(call, tool, refusal(f"the call leaves the machine, and that can't be recorded: {error}"))
        return None

    async def explain_failure(self, call: Call, result: object) -> Decision:
        """After a command has run: a recorded denial, if the sandbox or a stand-in seems to have stopped it."""
        policy = self.live.policy
        if not (call.commands and (policy.is_confined or self.keeper.swaps)):
            return ALLOWED
        if notes := take_notes(self.home.sessions / self.live.id):
            return Decision("deny", notes)
        command, output = " ".join(call.commands), "\n".join(_texts_in(result))
        if decision := await self._explain_stand_ins(call, command, output):
            return decision
        for attempt in failed_file_calls(output, call.cwd) if policy.is_confined else ():
            effects: list[Effects] = []
            decision = await self.judge(attempt, effects.append)
            held = {bound.name for bound in policy.bounds if bound.sandbox != "off"}
            if decision.verdict == "deny" and held.intersection(decision.bounds):
                return self._for_the_agent(self.record(attempt, _SANDBOX, decision), effects)
        if policy.sandboxed and (found := hidden_socket(policy, command, output)):
            return self.record(Call(files=(FileUse(found[0], "mention"),)), _SANDBOX, found[1])
        return ALLOWED

    async def _explain_stand_ins(self, call: Call, command: str, output: str) -> Decision | None:
        """Each thing is said once, since a failed login may have another cause."""
        effects: list[Effects] = []
        if self.keeper.swaps:
            await self.judge(call, effects.append)
        found = explain_stand_ins(self.keeper.swaps, command, effects[-1].network if effects else (), output)
        if not found or found[0] in self._explained:
            return None
        self._explained.add(found[0])
        return self.record(Call(network=(NetworkUse(None, spelled=found[0]),)), STAND_IN, found[1])

    def _for_the_agent(self, decision: Decision, effects: list[Effects]) -> Decision:
        if not decision.findings:
            return decision
        files = effects[-1].files if effects else []
        return self.mask.message(in_two_lines(decision, self.compiled, self.live.selected_bounds, files))

    async def judge(self, call: Call, on_effects: OnEffects | None = None) -> Decision:
        """The policy's decision, which is not recorded. Use `authorize` for a call that is to take effect."""
        try:
            return decide(self.compiled, call, Disk(_INLINE_STEPS), on_effects)
        except OverBudget:
            [decision] = await self.judge_many([call], on_effects)
            return decision

    async def judge_many(self, calls: Sequence[Call], on_effects: OnEffects | None = None) -> list[Decision]:
        def judge_all() -> list[Decision]:
            return [decide_with_full_budget(self.compiled, call, on_effects) for call in calls]

        return await trio.to_thread.run_sync(judge_all, limiter=self._one_thread, abandon_on_cancel=True)

    def record(
        self,
        call: Call | None,
        tool: str,
        decision: Decision,
        *,
        by_policy: bool = False,
        shown_call: WholeCall | None = None,
        is_a_warning: bool = False,
    ) -> Decision:
        """Appends a decision to the audit's spool, and returns the one to act on: a denial, if the append fails.

        The call itself is kept only if the decision was made `by_policy`, since `barry policy replay` can repeat no
        other kind, such as a hook's or a person's.
        """
        is_replayable = by_policy and call is not None and sum(map(len, parts_of(call))) <= _LONGEST_REPLAYED
        try:
            tool, call, decision = self.mask.message((tool, call, decision))
            self._spool.append(
                Record(
                    time=time.time(),
                    session=self.live.id,
                    workspace=self.live.policy.workspace,
                    point="watcher" if call and call.program else self._point,
                    tool=tool[:_LONGEST_TOOL_NAME],
                    subject=shown_call.subject if shown_call else subject_of(call) if call else "",
                    verdict="warn" if is_a_warning else decision.verdict,
                    reason=decision.reason,
                    bounds=[str(name) for name in decision.bounds],
                    call=call if is_replayable else None,
                    identity=self.live.policy.identity,
                    cwd=shown_call.cwd if shown_call else None,
                    arguments=shown_call.arguments if shown_call else None,
                )
            )
        except (OSError, UnicodeEncodeError) as error:
            return refusal(f"the decision could not be written to the audit ({error}). Check the disk under its home.")
        return decision

    async def _await_approval(
        self, tool: str, shown_call: WholeCall | None, asked: Decision, on_wait: Callable[[str], None]
    ) -> Decision:
        """`shown_call` is None for a call that is too large to show, which only an earlier approval can allow."""
        id = token_hex(3)
        waiting = waiting_call(id, self.live.id, self.mask.text(tool), shown_call, asked) if shown_call else None
        if waiting:
            on_wait(f"Waiting for `barry approve {id}`")
        try:
            return await self.router.call(gate.AwaitApproval(self.live.id, waiting, asked, bool(self.live.policy.run)))
        except Refusal as error:
            return refusal(f"the call needs approval, and {error}.")
        except trio.Cancelled:
            with trio.CancelScope(shield=True), suppress(Refusal):
                await self.router.call(gate.WithdrawCall(id))
            raise


def _texts_in(result: object) -> Iterator[str]:
    """Each harness has its own shape for a command's result."""
    pending = [msgspec.json.decode(result) if isinstance(result, msgspec.Raw) else result]
    for item in pending:
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item


async def _cancel_after(event: Callable[[], Awaitable[object]], scope: trio.CancelScope) -> None:
    await event()
    scope.cancel()
