"""Tells the agent its limits in a few lines, so that it needn't find them by failing."""

from barry.protocol.policy import Bound, Field, Policy
from barry.wording import first_few

_HEADING = (
    "Barry enforces these limits, in scripts too. If one stops you, don't work around it: tell the user, and pass on "
    "the command that the denial gives."
)
_PHRASES: dict[Field, str] = {
    "deniedTools": "no use of {}",
    "askTools": "approval to use {}",
    "deniedAccess": "no changes",
    "files.deny": "no access to {}",
    "files.denyWrite": "no writes to {}",
    "files.writable": "writes only to {}",
    "shell.deny": "no running {}",
    "shell.ask": "approval to run {}",
    "shell.allow": "no commands but {}",
    "network.deny": "no connections to {}",
    "network.allow": "connections only to {}",
    "network.denyWrite": "no pushes, uploads or posts",
}
_BOUNDS_NAMED, _RULES_NAMED, _LONGEST_LINE = 12, 4, 400


def describe_limits(policy: Policy) -> str:
    lines = [f"- {bound.name}: {_summary_of(bound)}" for bound in policy.bounds[:_BOUNDS_NAMED]]
    if others := [bound.name for bound in policy.bounds[_BOUNDS_NAMED:]]:
        lines.append(f"- Also: {first_few(others, _BOUNDS_NAMED)}")
    if opened := [*policy.places.get("allowed", ()), *policy.sockets]:
        lines.append(f"- The user has also opened {first_few(opened, _RULES_NAMED)}")
    return "\n".join([_HEADING, *(f"{' '.join(line.split())[:_LONGEST_LINE].rstrip('.')}." for line in lines)])


def _summary_of(bound: Bound) -> str:
    if bound.summary:
        return bound.summary
    phrases = (
        _PHRASES[field].format(first_few([f"`{rule.text}`" for rule in rules], _RULES_NAMED))
        for field, rules in bound.rules.items()
        if field in _PHRASES and rules
    )
    rules = "; ".join(phrases)
    return f"{bound.description.strip().rstrip('.')} ({rules})" if rules else bound.description
