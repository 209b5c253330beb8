"""The guards. Each holds one kind of a bound's rules against the `Effects` of a call.

`decide.py` lists them in the order in which they run. The file guard is long, so it is in `files.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from ipaddress import ip_address
from typing import ClassVar

from msgspec import Struct

from barry.policy.disk import Disk
from barry.policy.findings import finding, quote
from barry.policy.globs import NameRules
from barry.policy.hosts import Host, HostRules, parse_host
from barry.policy.patterns import Places
from barry.policy.shell import CommandRules, Script
from barry.protocol.policy import SELF_BOUND, Bound, Field, FileUse, Finding, NetworkUse, ProgramStart, Rule, Tool

_ANY_HOST = Host(None)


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
    """Denies an unknown tool, or a command that can't be parsed, since no other guard can hold it to a rule."""

    @classmethod
    def applies_to(cls, bound: Bound) -> bool:
        return bound.name != SELF_BOUND

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        if effects.tool and effects.tool.access == "unknown":
            field: Field = next(iter(self.bound.rules), "deniedTools")
            yield finding(self.bound, field, None, f"Barry can't tell what {quote(effects.tool.name)} does")
        for script in effects.scripts:
            for field in self.bound.rules if script.unparsed else ():
                if field not in (*ToolGuard.keys, "secrets.deny"):  # these hold whatever the command is
                    matched = f"the command can't be parsed ({script.unparsed}); write it more simply"
                    yield finding(self.bound, field, None, matched)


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
    keys = ("shell",)
    judges_program_starts = True

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        super().__init__(bound, places, disk)
        fields: tuple[Field, ...] = ("shell.deny", "shell.ask", "shell.allow")
        self._lists = {field: CommandRules(bound.rules[field]) for field in fields if field in bound.rules}

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        for script in effects.scripts:
            for run in script.runs:
                for field, rules in self._lists.items():
                    # What an allowed program starts is part of that program's work.
                    if effects.program and (field == "shell.allow" or run.unknowable):
                        continue
                    if run.unknowable:
                        yield self._unknowable(field, None, run.text)
                    elif field == "shell.allow":
                        if not rules.allows(run):
                            matched = f"{quote(run.text)} is not among the allowed commands"
                            yield finding(self.bound, field, None, matched)
                    elif rule := rules.matching(run):
                        if run.parsed and run.parsed.hides_subcommand:  # nobody could tell what they were approving
                            yield self._unknowable(field, rule, run.text)
                        else:
                            matched = f"the call runs {quote(run.text)}"
                            yield finding(self.bound, field, rule, matched, "ask" if field == "shell.ask" else "deny")

    def _unknowable(self, field: Field, rule: Rule | None, command: str) -> Finding:
        subject = quote(command) if command.strip("… ") else "it"
        return finding(self.bound, field, rule, f"what {subject} runs can't be known beforehand; write the command out")


class NetworkGuard(Guard):
    keys = ("network",)

    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        super().__init__(bound, places, disk)
        rules = bound.rules
        self._deny = HostRules(rules["network.deny"]) if rules.get("network.deny") else None
        self._allow = HostRules(rules["network.allow"]) if "network.allow" in rules else None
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
        if self._allow and not self._allow.matching(host, use.port):
            return finding(self.bound, "network.allow", None, f"{endpoint} is not among the allowed hosts")
        return self._judge_address(endpoint, use.address, use.port) if use.address else None

    def _judge_address(self, endpoint: str, address: str, port: int | None) -> Finding | None:
        """Whoever controls an allowed name could point it at this machine, or at the network behind it."""
        host = Host(None, (ip_address(address),))
        if self._deny and (rule := self._deny.matching(host, port)):
            return finding(self.bound, "network.deny", rule, f"{endpoint} leads to {quote(address)}")
        if self._allow and not host.addresses[0].is_global and not self._allow.matching(host, port):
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
