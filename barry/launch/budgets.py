"""Which budgets a session or a run is held to. Whatever it starts inherits them."""

from collections.abc import Iterable

from barry.protocol.policy import DAILY_ACCOUNT, Budget, Limit
from barry.protocol.resolver import ResolvedPolicy

_ASKED = "the budget that it was started with"


def for_a_session(id: str, resolved: ResolvedPolicy, asked: Limit) -> tuple[Budget, ...]:
    own = (Budget(id, _ASKED, asked), Budget(id, _of_identity(resolved), resolved.budget))
    return (*resolved.policy.budgets, *(budget for budget in own if budget.limit.is_set))


def for_a_run(id: str, resolved: ResolvedPolicy, asked: Limit, inherited: Iterable[Budget]) -> tuple[Budget, ...]:
    """Even with no limit, the run and the day each have an account, so that what they cost is known."""
    identity = resolved.policy.identity
    daily = Budget(DAILY_ACCOUNT + identity, f"the daily budget of `{identity}`, `usd_per_day`", resolved.daily_budget)
    own = (Budget(id, _ASKED, asked), Budget(id, _of_identity(resolved), resolved.budget), daily)
    return tuple(dict.fromkeys((*resolved.policy.budgets, *inherited, *own)))


def _of_identity(resolved: ResolvedPolicy) -> str:
    return f"the budget of the identity `{resolved.policy.identity}`"
