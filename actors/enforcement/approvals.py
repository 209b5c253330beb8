"""The calls that wait for a person's answer, and the rules that a person has approved for a whole session.

All of this is in memory only. After a restart Barry asks again, which is the safe way to forget.
"""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio

from barry.approvals.text import LARGEST_CALL, WholeCall, visible, visible_line
from barry.protocol import gate
from barry.protocol.audit import timestamp
from barry.protocol.framing import MAX_MESSAGE, encode
from barry.protocol.messages import Refusal
from barry.protocol.policy import Decision
from barry.wording import in_bytes

_ATTENDANCE_SECONDS = 15
_APPROVED_FOR_THE_SESSION = "The user approved this rule for the whole session."
_TOO_LARGE = f"The call is too large to show for approval (the limit is {in_bytes(LARGEST_CALL)}), so split it up."
BoundAndRule = tuple[str, str]


def rules_of(asked: Decision) -> set[BoundAndRule]:
    return {(found.bound, found.rule) for found in asked.findings}


def waiting_call(id: str, session: str, tool: str, whole: WholeCall, asked: Decision) -> gate.Waiting:
    return gate.Waiting(
        id=id,
        time=timestamp(time.time()),
        session=session,
        tool=tool,
        subject=whole.subject,
        reason=visible(asked.reason),
        identity=whole.identity,
        workspace=whole.workspace,
        cwd=whole.cwd,
        arguments=whole.arguments,
        text=whole.text,
        rules=sorted({visible_line(f"{found.rule} (bound {found.bound})") for found in asked.findings}),
    )


@dataclass
class _HeldCall:
    waiting: gate.Waiting
    rules: set[BoundAndRule]
    size: int
    answered: trio.Event = field(default_factory=trio.Event)
    reason: str = f"Nobody answered within {gate.APPROVAL_SECONDS} s."
    allowed: bool = False

    def answer(self, reason: str, *, allowed: bool) -> None:
        self.reason, self.allowed = reason, allowed
        self.answered.set()


class Approvals:
    def __init__(self, show_notice: Callable[[str, str], Awaitable[None]]) -> None:
        """`show_notice(session, text)` shows a line to the person who started that session."""
        self._show_notice = show_notice
        self._held: dict[str, _HeldCall] = {}
        self._approved: defaultdict[str, set[BoundAndRule]] = defaultdict(set)
        self._attended_until = -math.inf

    async def hold(self, request: gate.AwaitApproval) -> Decision:
        """Turns an `ask` into an `allow` or a `deny`."""
        waiting, asked = request.waiting, request.decision

        def denial(why: str) -> Decision:
            return Decision("deny", f"{asked.reason} {why}", asked.findings)

        rules = rules_of(asked)
        if rules <= self._approved.get(request.session, set()):
            return Decision("allow", _APPROVED_FOR_THE_SESSION)
        if request.is_unattended and trio.current_time() > self._attended_until:
            return denial("Nobody attends this run, so it is denied.")
        if not waiting:
            return denial(_TOO_LARGE)
        self._held[waiting.id] = held = _HeldCall(waiting, rules, len(encode(waiting)))
        try:
            with trio.move_on_after(gate.APPROVAL_SECONDS):
                await self._show_notice(waiting.session, _notice(waiting))
                await held.answered.wait()
        finally:
            self._held.pop(waiting.id, None)
        return Decision("allow", held.reason) if held.allowed else denial(held.reason)

    def answer(self, request: gate.Approve, device: str) -> gate.Waiting:
        """`device` is empty for the owner's own command."""
        if not (held := self._held.pop(request.id, None)):
            raise Refusal(f"no call `{request.id}` is waiting. `barry approve` lists those that are.")
        extent = " It holds for the whole session." * (request.allow and request.for_session)
        source = f"The answer came from `{device}`." if device else "The answer came from the owner's command line."
        verdict = "The user approved this call." if request.allow else "The user refused."
        held.answer(f"{verdict} {source}{extent}", allowed=request.allow)
        if request.allow and request.for_session:
            approved = self._approved[held.waiting.session]
            approved |= held.rules
            for other in self._held.values():
                if other.waiting.session == held.waiting.session and other.rules <= approved:
                    other.answer(_APPROVED_FOR_THE_SESSION, allowed=True)
        return held.waiting

    def withdraw(self, id: str) -> None:
        if held := self._held.pop(id, None):
            held.answer("The caller stopped waiting.", allowed=False)

    def waiting(self) -> list[gate.Waiting]:
        """The oldest first, as many as fit in one message."""
        every = self._held.values()
        totals = itertools.accumulate(held.size for held in every)
        return [held.waiting for held, total in zip(every, totals, strict=True) if total < MAX_MESSAGE * 0.9]

    def note_attendance(self) -> None:
        """A console or a device is there to answer, so for a short while a run's calls may wait too."""
        self._attended_until = trio.current_time() + _ATTENDANCE_SECONDS

    def forget_session(self, session: str) -> None:
        self._approved.pop(session, None)


def _notice(waiting: gate.Waiting) -> str:
    about = visible_line(f"A call to `{waiting.tool}` waits, as `{waiting.identity}` in {waiting.workspace}.")
    how = f"Answer with `barry approve {waiting.id}`, which shows the whole call first, as this notice does not."
    return f"{about} {waiting.reason}\n{how} Add `--deny` to refuse it."
