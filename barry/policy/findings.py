"""Words a guard's objection as a `Finding`, and combines findings into a `Decision`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from barry.protocol.policy import Bound, Decision, Field, Finding, Rule

_QUOTE_LENGTH = 200
_MAX_BOUNDS_EXPLAINED = 4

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


def decision_from(findings: Sequence[Finding], descriptions: Mapping[str, str]) -> Decision:
    """Takes at least one finding, and the strictest wins. The reason doesn't depend on the order of the bounds."""
    by_bound = sorted(dict.fromkeys(findings), key=lambda finding: finding.bound)
    decisive = [finding for finding in by_bound if finding.verdict == "deny"] or by_bound
    explanations = (explained(it, descriptions.get(it.bound, "")) for it in first_of_each_bound(decisive))
    return Decision(decisive[0].verdict, " ".join(explanations), tuple(decisive))


def first_of_each_bound(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that a reason explains."""
    first_by_bound = {finding.bound: finding for finding in reversed(findings)}
    return [first_by_bound[name] for name in sorted(first_by_bound)[:_MAX_BOUNDS_EXPLAINED]]


def explained(finding: Finding, description: str = "") -> str:
    opening = "Denied by bound" if finding.verdict == "deny" else "Approval is required by bound"
    source = f"{finding.rule}, at {finding.origin}" if finding.origin else finding.rule
    advice = f" {description.strip().rstrip('.')}." if description else ""
    return f"{opening} `{finding.bound}` ({source}): {finding.matched}.{advice}"


def as_a_warning(finding: Finding) -> str:
    stopped = "denied" if finding.verdict == "deny" else "asked about"
    return f"Bound `{finding.bound}` only warns, and would have {stopped} this ({finding.rule}): {finding.matched}."
