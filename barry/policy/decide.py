"""`decide`: the one function behind every enforcement point, and behind `barry policy check`."""

import logging
import sys
from collections.abc import Iterator, Mapping

from msgspec import Struct

from barry.policy.commands import ShellGuard
from barry.policy.disk import Disk, OverBudget
from barry.policy.files import FileGuard, Target, absolute, locate
from barry.policy.findings import ALLOWED, conclude, finding, quote, refusal
from barry.policy.globs import NameRules
from barry.policy.harness_rules import ADVICE, HarnessGuard
from barry.policy.network import NetworkGuard
from barry.policy.patterns import Places, places_of
from barry.policy.shell import Script, analyse
from barry.policy.tools import COMPLETE_ACTION, ToolGuard, missing_grant, widest_grants
from barry.policy.urls import destination, local_path
from barry.protocol.policy import (
    SANDBOXED_BAGS,
    SELF_BOUND,
    Bound,
    Call,
    Decision,
    Field,
    FileUse,
    Finding,
    NetworkUse,
    Policy,
    Rule,
    Tool,
)

_ASKS_KEPT = 32


class Effects(Struct, frozen=True):
    """All that a call would do, worked out once for all bounds."""

    tool: Tool | None
    scripts: list[Script]
    files: list[Target]
    network: list[NetworkUse]
    sandboxed: bool
    """Whether it would be done in the session's sandbox."""
    is_understood: bool
    """Barry knows the tool, and could parse each command."""


class CompiledBound:
    """One bound, compiled."""

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        sections = {field.partition(".")[0] for field in bound.rules}
        self.bound = bound
        self._tools = ToolGuard(bound) if sections & {"deniedTools", "askTools"} else None
        self._files = FileGuard(bound, places, disk) if "files" in sections else None
        self._shell = ShellGuard(bound) if "shell" in sections else None
        self._network = NetworkGuard(bound) if "network" in sections else None
        self._no_writes = bound.rules.get("deniedAccess")
        self._restricts_commands = [
            f for f in bound.rules if f.startswith(("files", "shell", "network", "deniedAccess"))
        ]

    def findings(self, effects: Effects, disk: Disk) -> list[Finding]:
        """The first denial, or else each rule that asks."""
        asks: dict[str, Finding] = {}
        for found in self._objections(effects, disk):
            if found.verdict == "deny":
                return [found]
            if len(asks) < _ASKS_KEPT:
                asks.setdefault(found.rule, found)
        return list(asks.values())

    def _objections(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        """Cheapest first, since a denial ends the search."""
        if self.bound.spares_other_bags and effects.tool and effects.tool.namespace not in (None, *SANDBOXED_BAGS):
            return
        sandboxed = effects.sandboxed and self.bound.sandbox != "off"
        if self._tools and effects.tool and (found := self._tools.judge(effects.tool)):
            yield found
        if not effects.is_understood and self.bound.name != SELF_BOUND:
            yield from self._unreadable(effects)
        if self._no_writes:
            for write in _writes(effects):
                yield finding(self.bound, "deniedAccess", self._no_writes[0], write)
        if self._shell:
            for script in effects.scripts:
                yield from self._shell.judge(script)
        if self._network:
            for use in effects.network:
                if found := self._network.judge(use, sandboxed=sandboxed):
                    yield found
        if self._files:
            for target in effects.files:
                if found := self._files.judge(target, disk, sandboxed=sandboxed):
                    yield found

    def _unreadable(self, effects: Effects) -> Iterator[Finding]:
        """What Barry can't interpret, it can't hold to a rule."""
        if effects.tool and effects.tool.access == "unknown":
            field: Field = next(iter(self.bound.rules), "deniedTools")
            yield finding(self.bound, field, None, f"Barry can't tell what {quote(effects.tool.name)} does")
        for script in effects.scripts:
            if script.unparsed and self._restricts_commands:
                matched = f"the command can't be parsed ({script.unparsed}); write it more simply"
                yield finding(self.bound, self._restricts_commands[0], None, matched)


def _writes(effects: Effects) -> Iterator[str]:
    if effects.tool and effects.tool.access == "write":
        yield f"{quote(effects.tool.name)} is a write tool"
    for target in effects.files:
        if target.use.access == "write":
            yield f"the call writes {quote(target.paths[0])}"
    for script in effects.scripts:
        yield from (f"{quote(run.text)} is not known to be read-only" for run in script.runs if not run.read_only)
    # A command's own connections are judged with it: a GraphQL query is sent, yet changes nothing.
    by_commands = {use for script in effects.scripts for use in script.network}
    sent = (use for use in effects.network if use.writes and use not in by_commands)
    yield from (f"{quote(use.spelled)} sends data out" for use in sent)


class CompiledPolicy:
    """A policy, ready to decide. It is only ever read, so threads may share it."""

    def __init__(self, policy: Policy, disk: Disk | None = None) -> None:
        disk = disk or Disk(sys.maxsize)
        places = places_of(policy)
        self.policy = policy
        self.restricted = is_restricted(policy)
        self.grants = widest_grants(policy.grants)
        self.judges = [CompiledBound(bound, places, disk) for bound in policy.bounds]
        # A shell granted for reading is held to read-only commands, as if by a bound.
        self.read_grants = {
            namespace: CompiledBound(_read_only(f"{grant.trait} (read access)"), places, disk)
            for namespace, grant in self.grants.items()
            if grant.access == "read"
        }
        everyone = (*self.judges, *self.read_grants.values())
        self.descriptions = {judge.bound.name: judge.bound.description for judge in everyone}
        self.harness_guards = [HarnessGuard(rules) for rules in policy.harness_rules]
        self.descriptions |= {rules.name: ADVICE for rules in policy.harness_rules}


def is_restricted(policy: Policy) -> bool:
    """Whether it has any bound but Barry's own, which makes it worth closing the ways round the gate."""
    return any(bound.name != SELF_BOUND for bound in policy.bounds)


def _read_only(name: str) -> Bound:
    return Bound(name, rules={"deniedAccess": (Rule("write"),)})


def decide(compiled: CompiledPolicy, call: Call, disk: Disk) -> Decision:
    """Each bound judges the call alone, and the strictest verdict wins.

    A fault in a guard is a denial. Only `OverBudget` escapes, for the caller to retry with a larger budget.
    """
    try:
        return _decide(compiled, call, disk)
    except OverBudget:
        raise
    except Exception as error:
        logging.getLogger("policy").exception("a guard failed")
        return refusal(f"a guard failed on this call ({type(error).__name__}). The daemon's log has the details.")


def decide_patiently(compiled: CompiledPolicy, call: Call) -> Decision:
    """With the full budget, which may take seconds."""
    try:
        return decide(compiled, call, Disk())
    except OverBudget:
        return refusal("the call covers too many files or words to check. Narrow it, or split it up.")


def is_listed(compiled: CompiledPolicy, tool: Tool) -> bool:
    """The tool filter: a tool is offered unless every call to it would be denied."""
    return decide_patiently(compiled, Call(tool=tool)).verdict != "deny"


def _decide(compiled: CompiledPolicy, call: Call, disk: Disk) -> Decision:
    judges, tool = compiled.judges, call.tool
    if compiled.policy.task and call == Call(tool=COMPLETE_ACTION):  # a run's agent can always say how it went
        return ALLOWED
    if tool and (cause := missing_grant(tool, compiled.grants)):
        return refusal(cause)
    if tool and tool.access == "varies" and tool.namespace in compiled.read_grants:
        judges = [*judges, compiled.read_grants[tool.namespace]]
    effects = _effects(compiled.policy, call, disk)
    for script in effects.scripts:
        if script.too_large:
            return refusal(f"{script.too_large.rstrip('.')}.")
    findings = [found for judge in judges for found in judge.findings(effects, disk)]
    for guard in compiled.harness_guards:
        findings += guard.judge(call, effects.scripts, effects.files)
    return conclude(findings, compiled.descriptions) if findings else ALLOWED


def _effects(policy: Policy, call: Call, disk: Disk) -> Effects:
    home, barry_homes = policy.user_home, policy.places.get("barry-home")
    cwd = absolute(call.cwd, cwd=policy.workspace, home=home) if call.cwd else policy.workspace
    files, network = dict.fromkeys(call.files), list(call.network)
    for url in call.urls:
        disk.spend(len(url) // 64)
        if path := local_path(url.strip()):
            files[FileUse(path, "read")] = None
        else:
            network.append(destination(url.strip()))
    is_understood = not (call.tool and call.tool.access == "unknown")
    scripts: list[Script] = []
    guesses: list[FileUse] = []
    for command in call.commands:
        script = analyse(command, cwd=cwd, home=home, disk=disk, barry_home=barry_homes[0] if barry_homes else None)
        scripts.append(script)
        is_understood &= not script.unparsed
        files |= dict.fromkeys(script.files)
        guesses += script.guesses
        network += script.network
    disk.spend(len(network))
    targets = [locate(use, cwd=cwd, home=home, disk=disk) for use in files]
    targets += [locate(use, cwd=cwd, home=home, disk=disk, is_guess=True) for use in guesses]
    targets = [target for target in targets if target.paths != ("/dev/null",)]
    return Effects(call.tool, scripts, targets, network, _is_sandboxed(policy, call.tool), is_understood)


def _is_sandboxed(policy: Policy, tool: Tool | None) -> bool:
    """Other bags' tools run outside, even those that extend one of these."""
    namespace = tool.namespace if tool else None
    if not policy.sandboxed or namespace is None:
        return policy.sandboxed
    return namespace in SANDBOXED_BAGS and all(
        bag.name == namespace for bag in policy.bags if bag.namespace == namespace
    )


def without_withheld(policy: Policy, environment: Mapping[str, str]) -> dict[str, str]:
    """An environment, less the variables that the policy's `secrets.deny` rules keep from a session."""
    withheld = NameRules([rule for bound in policy.bounds for rule in bound.rules.get("secrets.deny", ())])
    return {name: value for name, value in environment.items() if not withheld.matching(name)}
