"""What a policy keeps from a session, in a form that can be compared with another's."""

import hashlib
import json

from barry.policy.patterns import split_pattern
from barry.protocol.policy import SELF_BOUND, Bound, Policy


def limits_of(policy: Policy) -> list[str]:
    """A session that had all of these was no freer. A name won't do, since a bound can be tightened."""
    bounds = [bound for bound in policy.bounds if bound.name != SELF_BOUND]
    confined = [bound for bound in bounds if policy.sandboxed and bound.sandbox != "off"]
    return [*(_digest(it, policy) for it in bounds), *(f"{_digest(it, policy)} in a sandbox" for it in confined)]


def _digest(bound: Bound, policy: Policy) -> str:
    # A relative pattern names other files in another workspace.
    places = {"workspace": [policy.workspace], "~": [policy.user_home]}
    rules = {
        field: [(rule.text, split_pattern(rule.text, places)[0] if field == "files.deny" else None) for rule in rules]
        for field, rules in bound.rules.items()
    }
    return hashlib.sha256(json.dumps(rules, sort_keys=True).encode()).hexdigest()
