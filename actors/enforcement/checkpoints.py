"""Has a session's keeper take a checkpoint before a call that may destroy work, and at each end of a turn."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import trio

from barry.actors.daemon.keeper_connection import KeeperConnection
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.policy.risk import Risk, RiskFinder
from barry.protocol.keeper import TakeCheckpoint
from barry.protocol.policy import Decision, Finding, Policy
from barry.secrets.masking import Mask

_QUIET_SECONDS = 1
_CALL_SECONDS = 100  # within the time for which a harness's hook waits
_TURN_SECONDS = 2
_RULE = "a call that can't be undone"
APPROVED_LOSS = ("checkpoints", _RULE)
"""The bound and the rule that a person approves when they let such a call through."""
_REMEDY = "The user can do this outside the session, or allow it with `barry approve` in a session on a terminal."
_TOO_SLOW = f"the checkpoint before this call has taken over {_CALL_SECONDS} s"


class CheckpointRequests:
    def __init__(self, policy: Policy, keeper: KeeperConnection, mask: Mask) -> None:
        self._policy, self._keeper, self._mask = policy, keeper, mask
        self._has_one = False

    @cached_property
    def _risks(self) -> RiskFinder:
        return RiskFinder(self._policy)

    async def risk_of_start(self, effects: Effects) -> Literal["loss", "change"] | None:
        """Whether a program would destroy something for good, or else needs a checkpoint. This takes none."""
        if not self._policy.checkpoints:
            return None
        risk = self._risks.risk_of(effects)
        if await self._loss_by_last_checkpoint(risk):
            return "loss"
        return "change" if risk.changes_files else None

    async def _loss_by_last_checkpoint(self, risk: Risk) -> str | None:
        if not (risk.discards or risk.overwrites):
            return None
        request = TakeCheckpoint(
            "call", "", risk.discards, overwrites=risk.overwrites, path_globs=risk.path_globs, saves=False
        )
        return await self._keeper.take_checkpoint(request)

    async def before_call(
        self, effects: Effects, subject: Callable[[], str], on_wait: Callable[[str], None]
    ) -> str | None:
        """Returns a clause that says what the call would destroy for good, if it would."""
        if not self._policy.checkpoints:
            return None
        risk = self._risks.risk_of(effects)
        # Most such tools touch no file, so they only wait for the session's start to be saved.
        if not (risk.changes_files or (risk.has_unseen_effects and not self._has_one)):
            return await self._loss_by_last_checkpoint(risk)
        # A program has had the checkpoint of the call that started it.
        is_listed = bool(risk.irreversible or (risk.discards and not effects.program))
        cause = f"before {quote(self._mask.text(subject()))}"
        request = TakeCheckpoint("call", cause, risk.discards, is_listed=is_listed, overwrites=risk.overwrites)
        objection = _TOO_SLOW if risk.discards else None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_announce_wait, on_wait, nursery.cancel_scope)
            objection = await self._keeper.take_checkpoint(request)
            self._has_one = True
            nursery.cancel_scope.cancel()
        return objection

    async def note_irreversible(self, effects: Effects) -> None:
        """For a call that is going ahead. One that is refused leaves nothing for an undo to warn of."""
        if self._policy.checkpoints and (actions := self._risks.risk_of(effects).irreversible):
            with trio.move_on_after(_TURN_SECONDS):
                request = TakeCheckpoint("call", "", irreversible=self._mask.message(actions), saves=False)
                await self._keeper.take_checkpoint(request)

    async def at_turn(self, moment: Literal["start", "end"]) -> None:
        """Doesn't hold a prompt up for long. The turn's first call waits for its own checkpoint, which comes after."""
        if self._policy.checkpoints:
            with trio.move_on_after(_TURN_SECONDS):
                await self._keeper.take_checkpoint(TakeCheckpoint.at_turn(moment))


def with_objection(decision: Decision, objection: str, *, attended: bool) -> Decision:
    """What can't be undone is asked about, or denied if there is nobody to ask."""
    if not attended:
        return Decision("deny", f"Denied by Barry: {objection}.\n{_REMEDY}")
    finding, reason = (
        Finding("ask", *APPROVED_LOSS, "", objection),
        f"Approval is required by Barry: {objection}.\nNo undo could bring that back.",
    )
    if decision.verdict == "ask":
        return Decision("ask", f"{decision.reason} {reason}", (*decision.findings, finding))
    return Decision("ask", reason, (finding,))


async def _announce_wait(on_wait: Callable[[str], None], scope: trio.CancelScope) -> None:
    await trio.sleep(_QUIET_SECONDS)
    on_wait("Saving a checkpoint")
    await trio.sleep(_CALL_SECONDS)
    scope.cancel()
