"""`decide`: the one function behind every enforcement point, and behind `barry policy check`.

It works out the `Effects` of a call, has each bound's guards judge them, and gives the strictest verdict.
"""

import logging
import sys
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from barry.policy.disk import Disk, OverBudget
from barry.policy.files import FileGuard, absolute, locate
from barry.policy.findings import ALLOWED, decision_from, refusal
from barry.policy.globs import NameRules
from barry.policy.guards import Effects, Guard, NetworkGuard, ReadOnlyGuard, ShellGuard, ToolGuard, UnreadableCallGuard
from barry.policy.harness_rules import ADVICE, HarnessGuard
from barry.policy.hosts import local_path, url_destination
from barry.policy.patterns import Places, places_of
from barry.policy.scratch import SessionFolders
from barry.policy.secrets.guard import CredentialGuard
from barry.policy.shell import Script, analyse, analyse_program
from barry.policy.tools import COMPLETE_ACTION, missing_grant, widest_grants
from barry.protocol.policy import (
    SANDBOXED_BAGS,
    SELF_BOUND,
    Bound,
    Call,
    Decision,
    Field,
    FileUse,
    Finding,
    Policy,
    Rule,
    Tool,
)

# To add a guard, subclass `Guard` and list it here. The cheapest come first, since a denial ends the search.
_GUARDS: tuple[type[Guard], ...] = (
    ToolGuard,
    UnreadableCallGuard,
    ReadOnlyGuard,
    ShellGuard,
    CredentialGuard,
    NetworkGuard,
    FileGuard,
)
_MAX_ASKS = 32
_READ_ONLY: dict[Field, tuple[Rule, ...]] = {"deniedAccess": (Rule("write"),)}

OnEffects = Callable[[Effects], object]
"""Is given all that the call would do, for a caller that needs more than the decision."""


class CompiledBound:
    """A bound, with a guard for each kind of rule that it has."""

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        self.bound = bound
        self._guards = [guard(bound, places, disk) for guard in _GUARDS if guard.applies_to(bound)]

    def judge(self, effects: Effects, disk: Disk) -> list[Finding]:
        """The first denial, or else a finding for each rule that asks."""
        if self.bound.spares_other_bags and effects.tool and effects.tool.namespace not in (None, *SANDBOXED_BAGS):
            return []
        asks: dict[str, Finding] = {}
        for guard in self._guards:
            for finding in guard.judge(effects, disk) if guard.judges_program_starts or not effects.program else ():
                if finding.verdict == "deny":
                    return [finding]
                if len(asks) < _MAX_ASKS:
                    asks.setdefault(finding.rule, finding)
        return [*asks.values()]


class CompiledPolicy:
    """A policy with its rules compiled. Nothing changes it afterwards, so threads may share it."""

    def __init__(self, policy: Policy) -> None:
        places, disk = places_of(policy), Disk(sys.maxsize)
        self.policy = policy
        self.folders = SessionFolders(policy, disk)
        self.restricted = is_restricted(policy)
        self.grants = widest_grants(policy.grants)
        self.bounds = [CompiledBound(bound, places, disk) for bound in policy.bounds]
        self.warning_bounds = [CompiledBound(bound, places, disk) for bound in policy.warning_bounds]
        # A shell granted for reading is held to read-only commands, as if by a bound.
        self.read_grant_bounds = {
            namespace: CompiledBound(Bound(f"{grant.trait} (read access)", rules=_READ_ONLY), places, disk)
            for namespace, grant in self.grants.items()
            if grant.access == "read"
        }
        self.harness_guards = [HarnessGuard(rules) for rules in policy.harness_rules]
        self.descriptions = {bound.name: bound.description for bound in policy.bounds}
        self.descriptions |= {rules.name: ADVICE for rules in policy.harness_rules}


def is_restricted(policy: Policy) -> bool:
    """Whether the policy has any bound but Barry's own. Only then is it worth blocking ways to bypass the gate."""
    return any(bound.name != SELF_BOUND for bound in policy.bounds)


def decide(compiled: CompiledPolicy, call: Call, disk: Disk, on_effects: OnEffects | None = None) -> Decision:
    """Each bound judges the call alone, and the strictest verdict wins.

    A fault in a guard is a denial. Only `OverBudget` escapes, for the caller to retry with a larger budget.
    """
    try:
        return _decide(compiled, call, disk, on_effects)
    except OverBudget:
        raise
    except Exception as error:
        logging.getLogger("policy").exception("a guard failed")
        return refusal(f"a guard failed on this call ({type(error).__name__}). The daemon's log has the details.")


def decide_with_full_budget(compiled: CompiledPolicy, call: Call, on_effects: OnEffects | None = None) -> Decision:
    """This may take seconds, so an event loop runs it in a thread. A call that exceeds the budget is denied."""
    try:
        return decide(compiled, call, Disk(), on_effects)
    except OverBudget:
        return refusal("the call covers too many files or words to check. Narrow it, or split it up.")


def is_listed(compiled: CompiledPolicy, tool: Tool) -> bool:
    """The tool filter: a tool is offered unless every call to it would be denied."""
    return decide_with_full_budget(compiled, Call(tool=tool)).verdict != "deny"


def _decide(compiled: CompiledPolicy, call: Call, disk: Disk, on_effects: OnEffects | None) -> Decision:
    bounds, tool = compiled.bounds, call.tool
    if compiled.policy.task and call == Call(tool=COMPLETE_ACTION):  # a run's agent can always say how it went
        return ALLOWED
    if tool and (cause := missing_grant(tool, compiled.grants)):
        return refusal(cause)
    if tool and tool.access == "varies" and tool.namespace in compiled.read_grant_bounds:
        bounds = [*bounds, compiled.read_grant_bounds[tool.namespace]]
    effects = _effects(compiled, call, disk)
    if on_effects:
        on_effects(effects)
    for script in effects.scripts:
        if script.too_large:
            return refusal(f"{script.too_large.rstrip('.')}.")
    findings = []
    for bound in bounds:
        findings += bound.judge(effects, disk)
    for guard in () if call.program else compiled.harness_guards:
        findings += guard.judge(call, effects)
    decision = decision_from(findings, compiled.descriptions) if findings else ALLOWED
    warnings = [finding for bound in compiled.warning_bounds for finding in bound.judge(effects, disk)[:1]]
    return replace(decision, warnings=tuple(warnings)) if warnings else decision


def _effects(compiled: CompiledPolicy, call: Call, disk: Disk) -> Effects:
    policy = compiled.policy
    home, barry_homes = policy.user_home, policy.places.get("barry-home")
    cwd = absolute(call.cwd, cwd=policy.workspace, home=home) if call.cwd else policy.workspace
    if call.program:
        script = analyse_program(call.program, cwd=cwd, home=home, disk=disk)
        return Effects(compiled.folders, None, [script], [], [], policy.sandboxed, watched=True, program=call.program)
    files, network = dict.fromkeys(call.files), list(call.network)
    for url in call.urls:
        disk.spend(len(url) // 64)
        if path := local_path(url.strip()):
            files[FileUse(path, "read")] = None
        else:
            network.append(url_destination(url.strip()))
    scripts: list[Script] = []
    guesses: list[FileUse] = []
    for command in call.commands:
        script = analyse(command, cwd=cwd, home=home, disk=disk, barry_home=barry_homes[0] if barry_homes else None)
        scripts.append(script)
        files |= dict.fromkeys(script.files)
        guesses += script.guesses
        network += script.network
    disk.spend(len(network))
    targets = [locate(use, cwd=cwd, home=home, disk=disk) for use in files]
    for use in guesses:
        targets.append(locate(use, cwd=cwd, home=home, disk=disk, is_guess=True))
    targets = [target for target in targets if target.paths != ("/dev/null",)]
    is_inside = _runs_inside_the_session(policy, call.tool)
    sandboxed, watched = policy.sandboxed and is_inside, policy.watched and is_inside
    return Effects(compiled.folders, call.tool, scripts, targets, network, sandboxed, watched)


def _runs_inside_the_session(policy: Policy, tool: Tool | None) -> bool:
    """Of bags' tools, only those of `SANDBOXED_BAGS` are sandboxed and watched. An extension of such a bag isn't."""
    namespace = tool.namespace if tool else None
    if namespace is None:
        return not (tool and tool.server_names)  # another MCP server, which may be on another machine
    return namespace in SANDBOXED_BAGS and all(
        bag.name == namespace for bag in policy.bags if bag.namespace == namespace
    )


def without_denied_secrets(policy: Policy, environment: Mapping[str, str]) -> dict[str, str]:
    """An environment, less the variables that the policy's `secrets.deny` rules keep from a session."""
    withheld = NameRules([rule for bound in policy.bounds for rule in bound.rules.get("secrets.deny", ())])
    return {name: value for name, value in environment.items() if not withheld.matching(name)}
