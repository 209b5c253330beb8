"""The guards. Each holds one kind of a bound's rules against the `Effects` of a call.

`decide.py` lists them in the order in which they run. The file guard is long, so it is in `files.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from ipaddress import ip_address
from itertools import filterfalse
from typing import ClassVar, Literal

from msgspec import Struct

from barry.policy.conditions import Circumstances
from barry.policy.disk import Disk
from barry.policy.findings import finding, quote
from barry.policy.globs import NameRules
from barry.policy.hosts import Host, HostRules, parse_host
from barry.policy.patterns import Places
from barry.policy.requests import RequestRules, is_about_requests
from barry.policy.scratch import SessionFolders
from barry.policy.shell import CommandRun, Script
from barry.policy.shell.builtins import SHELL_BUILTINS
from barry.policy.shell.rules import command_rules
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import SELF_BOUND, Bound, Field, FileUse, Finding, NetworkUse, ProgramStart, Rule, Tool

_ANY_HOST = Host(None)
_WATCHED_FIELDS: tuple[Field, ...] = ("shell.deny", "shell.ask")
_GITS_OWN_STEPS = (
    Rule("git ${caller:git stash|git rebase|git merge|git pull|git am|git cherry-pick|git revert|git worktree add}"),
    Rule("git ${caller:git submodule add|git submodule update|git submodule deinit}"),
    Rule("git ${caller:git submodule--helper add|git submodule--helper update|git submodule--helper deinit}"),
    Rule("git checkout ${caller:git bisect|git bisect--helper|git subtree}"),
    Rule("git checkout-index ${caller:git filter-branch|git mergetool|git difftool}"),
    Rule("git clean ${caller:git filter-branch}"),
)
"""Exceptions that every bound has: a rule on `git reset --hard` doesn't mean the one inside `git stash`. An alias is no
caller here, since it has a name of its own.
"""


class Target(Struct, frozen=True):
    """A `FileUse`, with every absolute path that it may turn out to mean."""

    use: FileUse
    paths: tuple[str, ...]
    """The path as written, and then with its links followed. A rule that matches any of them denies."""
    has_unknown_folder: bool = False
    """Only the end of the path is known, as in `$folder/name`."""
    is_guess: bool = False
    """The path is a folder, and which of its files are touched can't be known."""


class Effects(Struct, frozen=True):
    """All that a call would do, worked out once for all bounds."""

    session: SessionFolders
    tool: Tool | None
    scripts: list[Script]
    files: list[Target]
    network: list[NetworkUse]
    sandboxed: bool
    """Whether the call would run in the session's sandbox."""
    watched: bool = False
    """Whether the program watcher would judge each program that the call starts."""
    program: ProgramStart | None = None
    """Set if this is the program watcher's own question. `scripts` then has that program, and there are no files."""


class Guard(ABC):
    keys: ClassVar[tuple[str, ...]]
    """The top-level keys of a bound that hold this guard's rules."""
    judges_program_starts: ClassVar[bool] = False

    @classmethod
    def applies_to(cls, bound: Bound) -> bool:
        return any(field.partition(".")[0] in cls.keys for field in bound.rules)

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        """Runs once for a policy, so a subclass compiles its rules here."""
        self.bound = bound

    @abstractmethod
    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        """Runs for every call, so it must be quick. It may reach the file system only through `disk`."""


class ToolGuard(Guard):
    keys: ClassVar[tuple[Field, ...]] = ("deniedTools", "askTools")

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        super().__init__(bound, places, disk)
        self._lists = {field: NameRules(bound.rules[field]) for field in self.keys if field in bound.rules}
        # A rule `bash` surely means the kind `Bash`. Globs keep their case, or `*read*` would match the kind `Read`.
        self._by_kind = {field: {rule.text.lower(): rule for rule in bound.rules[field]} for field in self._lists}

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for field in self._lists:
            if (tool := effects.tool) and (rule := self._matching(field, tool)):
                matched = f"the call uses {quote(tool.name)}"
                yield finding(self.bound, field, rule, matched, "ask" if field == "askTools" else "deny")

    def _matching(self, field: Field, tool: Tool) -> Rule | None:
        names = [tool.name, *tool.kinds, *([f"{tool.namespace}:{tool.name}"] if tool.namespace else [])]
        by_name = map(self._lists[field].matching, names)
        by_kind = (self._by_kind[field].get(kind.lower()) for kind in tool.kinds)
        return next(filter(None, (*by_name, *by_kind)), None)


class UnreadableCallGuard(Guard):
    """Stops an unknown tool, or a command that can't be parsed, since no other guard can hold it to a rule."""

    @classmethod
    def applies_to(cls, bound: Bound) -> bool:
        return bound.name != SELF_BOUND

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        if effects.tool and effects.tool.access == "unknown":
            field: Field = next(iter(self.bound.rules), "deniedTools")
            yield finding(self.bound, field, None, f"Barry can't tell what {quote(effects.tool.name)} does")
        for script in effects.scripts:
            for field in self.bound.rules if script.unparsed else ():
                if not self._holds_anyway(field, effects):
                    matched = f"the command can't be parsed ({script.unparsed}); write it more simply"
                    verdict = _ask_if_attended(effects) if field in _WATCHED_FIELDS else "deny"
                    yield finding(self.bound, field, None, matched, verdict)

    def _holds_anyway(self, field: Field, effects: Effects) -> bool:
        """Whether the rules hold whatever the command is, or a later point will enforce them."""
        if field in _WATCHED_FIELDS:
            return effects.watched and _is_watchable(self.bound)
        if field.startswith("files.") or field in ("network.deny", "network.allow"):
            return effects.sandboxed and effects.watched and self.bound.sandbox != "off"
        return field in (*ToolGuard.keys, "secrets.deny", "secrets.standIn", "shell.except")


class ReadOnlyGuard(Guard):
    keys = ("deniedAccess",)

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for rule in self.bound.rules["deniedAccess"]:
            for write in self._writes(effects):
                yield finding(self.bound, "deniedAccess", rule, write)

    def _writes(self, effects: Effects) -> Iterator[str]:
        if effects.tool and effects.tool.access == "write":
            yield f"{quote(effects.tool.name)} is a write tool"
        for target in effects.files:
            if target.use.access == "write":
                yield f"the call writes {quote(target.paths[0])}"
        for script in effects.scripts:
            yield from (f"{quote(run.text)} is not known to be read-only" for run in script.runs if not run.read_only)
        # `read_only` has already covered a command's own connections: a GraphQL query is sent, yet changes nothing.
        by_commands = {use for script in effects.scripts for use in script.network}
        uploads = (use for use in effects.network if use.writes and use not in by_commands)
        yield from (f"{quote(use.spelled)} sends data out" for use in uploads)


class ShellGuard(Guard):
    """What can't be known from a command's text is left to the program watcher, if that will be able to judge it."""

    keys = ("shell",)
    judges_program_starts = True

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        super().__init__(bound, places, disk)
        rules = bound.rules
        self._lists = {field: command_rules(rules[field]) for field in _WATCHED_FIELDS if field in rules}
        self._programs = {program for listed in self._lists.values() for program in listed.programs}
        self._except = command_rules([*rules.get("shell.except", ()), *_GITS_OWN_STEPS])
        self._allow = command_rules(rules["shell.allow"], is_allow_list=True) if "shell.allow" in rules else None
        self._is_watchable = _is_watchable(bound)

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for script in effects.scripts:
            for run in (*script.runs, *script.guessed_runs):
                if run.unknowable:
                    if self._lists and not effects.program and not self._is_left_to_watcher(run, effects):
                        yield self._unknowable(next(iter(self._lists)), None, run.text, _ask_if_attended(effects))
                elif run.parsed and run.parsed.program in self._programs:
                    yield from self._judge_named(run, script, effects, disk)
            # What an allowed program starts is part of that program's work.
            for run in script.runs if self._allow and not effects.program else ():
                if run.unknowable:
                    yield self._unknowable("shell.allow", None, run.text, "deny")
                elif self._allow and not self._allow.allows(run):
                    matched = f"{quote(run.text)} is not among the allowed commands"
                    yield finding(self.bound, "shell.allow", None, matched)

    def _judge_named(self, run: CommandRun, script: Script, effects: Effects, disk: Disk) -> Iterator[Finding]:
        holds = Circumstances(effects.session, script, effects.program, disk).holds
        for field, rules in self._lists.items():
            if not (match := rules.matching(run, holds)):
                continue
            lifted = self._except.lifts(run, holds)
            if lifted or ((lifted is None or not match.is_certain) and self._is_left_to_watcher(run, effects)):
                continue
            if match.is_certain:
                verdict: Literal["ask", "deny"] = "ask" if field == "shell.ask" else "deny"
                yield finding(self.bound, field, match.rule, f"the call runs {quote(run.text)}", verdict)
            else:
                yield self._unknowable(field, match.rule, run.text, _ask_if_attended(effects))

    def _is_left_to_watcher(self, run: CommandRun, effects: Effects) -> bool:
        if not (effects.watched and self._is_watchable) or effects.program:
            return False
        # Of a command on another machine, the watcher learns only what this machine's shell fills in.
        while run.remote and run.wrapper:
            run = run.wrapper
            if not run.remote:
                return run.parsed is not None and UNKNOWN in "".join(run.parsed.argv)
        return not run.remote

    def _unknowable(self, field: Field, rule: Rule | None, command: str, verdict: Literal["ask", "deny"]) -> Finding:
        subject = quote(command) if command.strip("… ") else "it"
        matched = f"what {subject} runs can't be known beforehand; write the command out"
        return finding(self.bound, field, rule, matched, verdict)


def _is_watchable(bound: Bound) -> bool:
    """A builtin is no program, so the program watcher never sees one start."""
    rules = (rule for field in _WATCHED_FIELDS for rule in bound.rules.get(field, ()))
    return not any(rule.text.partition(" ")[0].strip("'\"") in SHELL_BUILTINS for rule in rules)


def _ask_if_attended(effects: Effects) -> Literal["ask", "deny"]:
    return "ask" if effects.session.policy.attended else "deny"


class NetworkGuard(Guard):
    keys = ("network",)

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        super().__init__(bound, places, disk)
        rules = bound.rules
        denied, allowed = rules.get("network.deny", ()), rules.get("network.allow", ())
        self._deny = HostRules([*filterfalse(is_about_requests, denied)]) if denied else None
        self._allow = HostRules([*filterfalse(is_about_requests, allowed)]) if "network.allow" in rules else None
        self._denied_requests = RequestRules.among(denied, permits=False)
        self._allowed_requests = RequestRules.among(allowed, permits=True)
        self._deny_write = rules.get("network.denyWrite")

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for use in effects.network:
            if objection := self._judge_use(use, sandboxed=effects.sandboxed and self.bound.sandbox != "off"):
                yield objection

    def _judge_use(self, use: NetworkUse, *, sandboxed: bool) -> Finding | None:
        part = quote(use.spelled or use.host or "")
        if use.writes and self._deny_write:
            return finding(self.bound, "network.denyWrite", self._deny_write[0], f"{part} sends data out")
        if not (self._deny or self._allow):
            return None
        if use.host is None:
            return None if sandboxed else self._judge_unknown_host(part)  # the proxy will see the real host
        if not (host := parse_host(use.host)):
            field: Field = "network.allow" if self._allow else "network.deny"
            return finding(self.bound, field, None, f"{part} has no clear host")
        endpoint = quote(f"{use.host}:{use.port}" if use.port else use.host)
        if self._deny and (rule := self._deny.matching(host, use.port, any_port_if_unknown=True)):
            return finding(self.bound, "network.deny", rule, f"the call connects to {endpoint}")
        if self._denied_requests and (rule := self._denied_requests.matching(host, use)):
            return finding(self.bound, "network.deny", rule, f"the call requests {part}")
        if self._allow and not self._allow.matching(host, use.port):
            if not (self._allowed_requests and self._allowed_requests.names_host(host, use.port)):
                return finding(self.bound, "network.allow", None, f"{endpoint} is not among the allowed hosts")
            is_left_to_proxy = sandboxed and use.path is None
            if not (is_left_to_proxy or self._allowed_requests.matching(host, use)):
                return finding(self.bound, "network.allow", None, f"{part} is not among the allowed requests")
        return self._judge_address(endpoint, use.address, use.port) if use.address else None

    def _judge_address(self, endpoint: str, address: str, port: int | None) -> Finding | None:
        """Whoever controls an allowed name could point it at this machine, or at the network behind it."""
        host = Host(None, (ip_address(address),))
        if self._deny and (rule := self._deny.matching(host, port)):
            return finding(self.bound, "network.deny", rule, f"{endpoint} leads to {quote(address)}")
        is_listed = self._allowed_requests and self._allowed_requests.names_host(host, port)
        if self._allow and not host.addresses[0].is_global and not self._allow.matching(host, port) and not is_listed:
            matched = f"{endpoint} leads to the private address {quote(address)}, which is not listed as well"
            return finding(self.bound, "network.allow", None, matched)
        return None

    def _judge_unknown_host(self, part: str) -> Finding | None:
        matched = f"{part} connects to a host that it doesn't name; give the full URL on the command line"
        if self._deny and (rule := self._deny.matching(_ANY_HOST, None)):
            return finding(self.bound, "network.deny", rule, matched)
        if self._allow and not self._allow.matching(_ANY_HOST, None):
            return finding(self.bound, "network.allow", None, matched)
        return None
