"""How a guard's objections are worded, and how they add up to a decision."""

from collections.abc import Mapping, Sequence
from typing import Literal

from barry.protocol.policy import Bound, Decision, Field, Finding, Rule

_QUOTE_LENGTH = 200
_BOUNDS_EXPLAINED = 4

ALLOWED = Decision("allow", "No bound objects.")


def quote(text: str) -> str:
    """Part of a call, made short and safe to show: it may hold terminal escapes or undecodable bytes."""
    short = text if len(text) <= _QUOTE_LENGTH else text[: _QUOTE_LENGTH // 2] + "…" + text[-_QUOTE_LENGTH // 2 :]
    if not short.isprintable():
        short = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short)
    return f"`{short}`"


def finding(
    bound: Bound, field: Field, rule: Rule | None, matched: str, verdict: Literal["ask", "deny"] = "deny"
) -> Finding:
    """`rule` is None when the objection comes from a list as a whole, as with an allow-list."""
    if rule:
        return Finding(verdict, bound.name, f"{field}: {rule.text}", rule.origin, matched)
    entries = bound.rules.get(field)
    return Finding(verdict, bound.name, field, entries[0].origin if entries else bound.origin, matched)


def refusal(cause: str) -> Decision:
    """A denial that no bound made: a missing grant, a limit, a fault."""
    return Decision("deny", f"Denied by Barry: {cause}")


def conclude(findings: Sequence[Finding], descriptions: Mapping[str, str]) -> Decision:
    """Of one finding or more, the strictest wins. Its reason doesn't depend on the order of the bounds."""
    every = sorted(dict.fromkeys(findings), key=lambda found: found.bound)
    decisive = [found for found in every if found.verdict == "deny"] or every
    first_by_bound = {found.bound: found for found in reversed(decisive)}
    explained = [_explain(first_by_bound[name], descriptions[name]) for name in sorted(first_by_bound)]
    return Decision(decisive[0].verdict, " ".join(explained[:_BOUNDS_EXPLAINED]), tuple(decisive))


def _explain(found: Finding, description: str) -> str:
    opening = "Denied by bound" if found.verdict == "deny" else "Approval is required by bound"
    source = f"{found.rule}, at {found.origin}" if found.origin else found.rule
    advice = f" {description.strip().rstrip('.')}." if description else ""
    return f"{opening} `{found.bound}` ({source}): {found.matched}.{advice}"
