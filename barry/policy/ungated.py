"""Whether a policy holds on what a harness does without asking the gate, such as the shell line in a slash command."""

from barry.policy import tools
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.watched_programs import WATCHED_RULES
from barry.protocol.policy import Bound, Call, Field

_ONLY_AT_THE_GATE: tuple[Field, ...] = ("deniedAccess", "shell.allow", "network.denyWrite")


def holds_without_gate(compiled: CompiledPolicy) -> bool:
    policy = compiled.policy
    verdicts = {decide_with_full_budget(compiled, Call(tool=tool)).verdict for tool in (tools.SHELL, tools.READ)}
    has_own_checks = any(hook.event == "before-tool" for bag in policy.bags for hook in bag.hooks)
    return (
        policy.sandboxed
        and verdicts == {"allow"}
        and not has_own_checks
        and not any(rules.covers_native_tools for rules in policy.harness_rules)
        and all(_holds(bound, watched=policy.watched) for bound in policy.bounds)
    )


def _holds(bound: Bound, *, watched: bool) -> bool:
    needs_watcher = any(field in bound.rules for field in WATCHED_RULES)
    needs_gate = bound.sandbox == "off" or any(field in bound.rules for field in _ONLY_AT_THE_GATE)
    return not needs_gate and (watched or not needs_watcher)
