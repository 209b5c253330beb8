"""The guard for the deny and ask rules in a harness's own settings, on calls that the harness doesn't check itself."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from barry.policy import globs
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.policy.shell import CommandRun
from barry.policy.shell.unknown import with_ellipses
from barry.protocol.policy import Call, CallPart, Finding, HarnessLimits, HarnessRule, HarnessRules, Policy, Tool

ANYTHING = ".*"
ADVICE = "This rule is in the harness's own settings, where the user can change it"

_VERBS: dict[CallPart, str] = {
    "tool": "uses",
    "server": "uses",
    "command": "runs",
    "read": "reads",
    "write": "writes",
    "url": "fetches",
}
_KINDS_WITHOUT_A_TOOL = ("Read", "Edit")  # a running tool, such as `grep`, asks about each file without naming itself


class _Subject(NamedTuple):
    part: CallPart
    spellings: tuple[str, ...]
    needs_its_own_rule: bool = False
    """A catch-all rule doesn't apply to this subject, which is `cd`, a wrapped command or a whole pipeline."""


def with_harness_limits(policy: Policy, limits: HarnessLimits) -> Policy:
    """Harness rules already in `policy` are a parent session's. This harness won't apply those, so Barry must."""
    inherited = (replace(it, covers_native_tools=True) for it in policy.harness_rules if it not in limits.rules)
    bounds = (*policy.bounds, *(bound for bound in limits.bounds if bound not in policy.bounds))
    return replace(policy, bounds=bounds, harness_rules=(*inherited, *limits.rules))


class HarnessGuard:
    def __init__(self, source: HarnessRules) -> None:
        self.source = source
        self._set = globs.regex_set([f"^(?:{rule.regex})$" for rule in source.rules])

    def judge(self, call: Call, effects: Effects) -> Iterator[Finding]:
        tool = call.tool
        if tool and tool.namespace is None and not self.source.covers_native_tools:
            return
        kinds = tool.kinds if tool else _KINDS_WITHOUT_A_TOOL
        for subject in _subjects(call, effects):
            if (rule := self._last_match(subject, kinds)) and rule.verdict != "allow":
                yield self._finding(rule, f"the call {_VERBS[subject.part]} {quote(subject.spellings[0])}")
        for cause in filter(None, (script.unparsed for script in effects.scripts)):
            for rule in self.source.rules:
                if rule.verdict != "allow" and rule.part != "tool" and "Bash" in rule.kinds:
                    yield self._finding(rule, f"the command can't be parsed ({cause}); write it more simply")

    @property
    def allows_a_server(self) -> bool:
        return any(rule.part == "server" and rule.verdict == "allow" for rule in self.source.rules)

    def allows(self, tool: Tool) -> bool:
        """Whether a rule lets this tool of a server's run without the harness's prompt."""
        rule = self._last_match(_as_a_servers(tool), ())
        return rule is not None and rule.verdict == "allow"

    def _last_match(self, subject: _Subject, kinds: Iterable[str]) -> HarnessRule | None:
        indexes = {index for text in subject.spellings for index in self._set.search(globs.to_re2_text(text))}
        for rule in (self.source.rules[index] for index in sorted(indexes, reverse=True)):
            if rule.part == subject.part and (rule.part == "server" or not set(rule.kinds).isdisjoint(kinds)):
                return None if subject.needs_its_own_rule and rule.regex == ANYTHING else rule
        return None

    def _finding(self, rule: HarnessRule, matched: str) -> Finding:
        source, asks = self.source, rule.verdict == "ask"
        if asks and not source.can_ask:
            matched += ", which the rule asks about first, and this session has no interface to ask in"
        return Finding("ask" if asks and source.can_ask else "deny", source.name, rule.text, source.origin, matched)


def _subjects(call: Call, effects: Effects) -> Iterator[_Subject]:
    if tool := call.tool:
        yield _Subject("tool", (tool.name,))
        if tool.server_names:
            yield _as_a_servers(tool)
    for run in (run for script in effects.scripts for run in script.runs):
        is_incidental = run.wrapper is not None or (run.parsed is not None and run.parsed.program == "cd")
        yield _Subject("command", _spellings(run), is_incidental)
    for command in call.commands:  # for a rule on a whole pipeline, such as `curl * | sh`
        yield _Subject("command", (command.strip(),), needs_its_own_rule=True)
    for target in effects.files:
        if target.use.access != "mention":
            yield from (_Subject(target.use.access, (path,)) for path in target.paths)
    for url in call.urls:
        yield _Subject("url", (url.strip(),))


def _as_a_servers(tool: Tool) -> _Subject:
    name = tool.name.replace("/", "_")
    return _Subject("server", tuple(f"{server.replace('/', '_')}/{name}" for server in tool.server_names))


def _spellings(run: CommandRun) -> tuple[str, ...]:
    if not run.parsed:
        return (run.text,)
    program, *arguments = map(with_ellipses, run.parsed.argv)
    return " ".join([program, *arguments]), " ".join([posixpath.basename(program), *arguments])
