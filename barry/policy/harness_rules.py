"""The guard for a harness's own deny and ask rules, on the calls that the harness would not apply them to itself."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from barry.policy import globs
from barry.policy.files import Target
from barry.policy.findings import quote
from barry.policy.shell import CommandRun, Script
from barry.policy.shell.unknown import shown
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
_KINDS_OF_A_CHECK = ("Read", "Edit")  # a running tool, such as `grep`, asks about each file without naming itself


class _Subject(NamedTuple):
    part: CallPart
    spellings: tuple[str, ...]
    needs_its_own_rule: bool = False
    """A rule that matches anything doesn't count, as for `cd`, or a command that an allowed one goes on to run."""


def with_harness_limits(policy: Policy, limits: HarnessLimits) -> Policy:
    """Any such rules that the policy has already are a parent session's, which this harness may know nothing of."""
    inherited = (replace(it, covers_native_tools=True) for it in policy.harness_rules if it not in limits.rules)
    bounds = (*policy.bounds, *(bound for bound in limits.bounds if bound not in policy.bounds))
    return replace(policy, bounds=bounds, harness_rules=(*inherited, *limits.rules))


class HarnessGuard:
    def __init__(self, source: HarnessRules) -> None:
        self.source = source
        self._set = globs.RegexSet([f"^(?:{rule.regex})$" for rule in source.rules])

    def judge(self, call: Call, scripts: list[Script], files: list[Target]) -> Iterator[Finding]:
        tool = call.tool
        if tool and tool.namespace is None and not self.source.covers_native_tools:
            return
        kinds = tool.kinds if tool else _KINDS_OF_A_CHECK
        for subject in _subjects(call, scripts, files):
            if (rule := self._last_match(subject, kinds)) and rule.verdict != "allow":
                yield self._finding(rule, f"the call {_VERBS[subject.part]} {quote(subject.spellings[0])}")
        for cause in filter(None, (script.unparsed for script in scripts)):
            for rule in self.source.rules:
                if rule.verdict != "allow" and rule.part != "tool" and "Bash" in rule.kinds:
                    yield self._finding(rule, f"the command can't be parsed ({cause}); write it more simply")

    def _last_match(self, subject: _Subject, kinds: Iterable[str]) -> HarnessRule | None:
        places = {place for text in subject.spellings for place in self._set.search(globs.subject(text))}
        for rule in (self.source.rules[place] for place in sorted(places, reverse=True)):
            if rule.part == subject.part and (rule.part == "server" or not set(rule.kinds).isdisjoint(kinds)):
                return None if subject.needs_its_own_rule and rule.regex == ANYTHING else rule
        return None

    def _finding(self, rule: HarnessRule, matched: str) -> Finding:
        source, asks = self.source, rule.verdict == "ask"
        if asks and not source.can_ask:
            matched += ", which the rule asks about first, and this session has no interface to ask in"
        return Finding("ask" if asks and source.can_ask else "deny", source.name, rule.text, source.origin, matched)


def _subjects(call: Call, scripts: list[Script], files: list[Target]) -> Iterator[_Subject]:
    if call.tool:
        yield from _names(call.tool)
    for run in (run for script in scripts for run in script.runs):
        is_incidental = run.wrapper is not None or (run.reading is not None and run.reading.program == "cd")
        yield _Subject("command", _spellings(run), is_incidental)
    for command in call.commands:  # for a rule on a whole pipeline, such as `curl * | sh`
        yield _Subject("command", (command.strip(),), needs_its_own_rule=True)
    for target in files:
        if target.use.access != "mention":
            yield from (_Subject(target.use.access, (path,)) for path in target.paths)
    for url in call.urls:
        yield _Subject("url", (url.strip(),))


def _names(tool: Tool) -> Iterator[_Subject]:
    yield _Subject("tool", (tool.name,))
    if tool.server_names:
        name = tool.name.replace("/", "_")
        yield _Subject("server", tuple(f"{server.replace('/', '_')}/{name}" for server in tool.server_names))


def _spellings(run: CommandRun) -> tuple[str, ...]:
    if not run.reading:
        return (run.text,)
    program, *arguments = map(shown, run.reading.argv)
    return " ".join([program, *arguments]), " ".join([posixpath.basename(program), *arguments])
