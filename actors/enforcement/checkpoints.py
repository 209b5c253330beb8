"""Has a session's keeper take a checkpoint before a call that may destroy work, and at each end of a turn."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import trio

from barry.actors.daemon.keeper_connection import KeeperConnection
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.policy.risk import RiskFinder
from barry.protocol.keeper import TakeCheckpoint
from barry.protocol.policy import Decision, Finding, Policy
from barry.secrets.masking import Mask

_QUIET_SECONDS = 1
_CALL_SECONDS = 100  # within the time for which a harness's hook waits
_TURN_SECONDS = 2
_RULE = "a call that can't be undone"
_TOO_SLOW = f"the checkpoint before this call has taken over {_CALL_SECONDS} s"


class CheckpointRequests:
    def __init__(self, policy: Policy, keeper: KeeperConnection, mask: Mask) -> None:
        self._policy, self._keeper, self._mask = policy, keeper, mask
        self._has_one = False

    @cached_property
    def _risks(self) -> RiskFinder:
        return RiskFinder(self._policy)

    def is_needed(self, effects: Effects) -> bool:
        return self._policy.checkpoints and self._risks.risk_of(effects).changes_files

    async def before_call(
        self, effects: Effects, subject: Callable[[], str], on_wait: Callable[[str], None]
    ) -> str | None:
        """Returns a clause that says what the call would destroy for good, if it would."""
        if not self._policy.checkpoints:
            return None
        risk = self._risks.risk_of(effects)
        # Most such tools touch no file, so they only wait for the session's start to be saved.
        if not (risk.changes_files or (risk.has_unseen_effects and not self._has_one)):
            return None
        cause, irreversible = f"before {quote(self._mask.text(subject()))}", self._mask.message(risk.irreversible)
        # A program has had the checkpoint of the call that started it.
        request = TakeCheckpoint(
            "call", cause, risk.discards, irreversible, bool(risk.discards) and not effects.program
        )
        objection = _TOO_SLOW if risk.discards else None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_announce_wait, on_wait, nursery.cancel_scope)
            objection = await self._keeper.take_checkpoint(request)
            self._has_one = True
            nursery.cancel_scope.cancel()
        return objection

    async def at_turn(self, moment: Literal["start", "end"]) -> None:
        """Doesn't hold a prompt up for long. The turn's first call waits for its own checkpoint, which comes after."""
        if self._policy.checkpoints:
            with trio.move_on_after(_TURN_SECONDS):
                await self._keeper.take_checkpoint(TakeCheckpoint.at_turn(moment))


def with_objection(decision: Decision, objection: str, *, attended: bool) -> Decision:
    """What can't be undone is asked about, or denied if there is nobody to ask."""
    if not attended:
        return Decision("deny", f"Denied by Barry: {objection}. Ask the user to do this outside the session.")
    finding, reason = (
        Finding("ask", "checkpoints", _RULE, "", objection),
        f"Approval is required by Barry: {objection}.",
    )
    if decision.verdict == "ask":
        return Decision("ask", f"{decision.reason} {reason}", (*decision.findings, finding))
    return Decision("ask", reason, (finding,))


async def _announce_wait(on_wait: Callable[[str], None], scope: trio.CancelScope) -> None:
    await trio.sleep(_QUIET_SECONDS)
    on_wait("Saving a checkpoint")
    await trio.sleep(_CALL_SECONDS)
    scope.cancel()
