"""Claude Code's permission rules and sandbox settings: the user's, and the repository's.

Under a bound it doesn't load the repository's settings, as they can run code. Their limits go into Barry's own
settings file instead, so Claude Code still applies them to its tools. Barry applies them to its own.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from barry.harnesses import limits
from barry.harnesses.limits import READERS, WRITERS, Limits, LimitsRequest
from barry.importing.configurations import json_with_comments
from barry.policy import hosts
from barry.policy.harness_rules import ANYTHING
from barry.protocol.policy import Bound, CallPart, Field, HarnessRule, HarnessRules, Policy, Verdict

_RULE = re.compile(r"(?P<tool>[^()\s]+)(?:\((?P<content>.*)\))?", re.DOTALL)
_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
_ON_PATHS: dict[str, tuple[CallPart, ...]] = {
    "Read": ("read", "write"),
    **dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), ("write",)),
}
_ALSO_REMOVES = {"Read": READERS, "Edit": WRITERS}
_STRICT_MODES = ("plan", "dontAsk")


class _Permissions(msgspec.Struct, rename="camel"):
    deny: list[Any] = []
    ask: list[Any] = []
    default_mode: Any = None
    disable_bypass_permissions_mode: Any = None
    disable_auto_mode: Any = None


class _Files(msgspec.Struct, rename="camel", omit_defaults=True):
    deny_read: list[str] = []
    deny_write: list[str] = []
    allow_write: list[str] = []


class _Network(msgspec.Struct, rename="camel", omit_defaults=True):
    denied_domains: list[str] = []
    allowed_domains: list[str] = []
    allow_local_binding: bool = False


class _Sandbox(msgspec.Struct, rename="camel", omit_defaults=True):
    enabled: bool = False
    fail_if_unavailable: bool = False
    allow_unsandboxed_commands: bool = True
    excluded_commands: list[str] = []
    filesystem: _Files = msgspec.field(default_factory=_Files)
    network: _Network = msgspec.field(default_factory=_Network)


class _Settings(msgspec.Struct):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)
    sandbox: _Sandbox = msgspec.field(default_factory=_Sandbox)


class _File(NamedTuple):
    path: Path
    root: Path
    """What a rule's leading `/` stands for."""
    is_repositorys: bool
    settings: _Settings
    problem: str = ""

    def rules(self, verdict: str) -> list[str]:
        """Claude Code skips an entry that isn't a rule, and keeps the rest."""
        listed = getattr(self.settings.permissions, verdict)
        return [rule.strip() for rule in listed if isinstance(rule, str) and _RULE.fullmatch(rule.strip())]


def read_limits(request: LimitsRequest) -> Limits:
    files = list(_files(request.policy, request.environment))
    rules = [found for file in files for found in _rule_lists(request, file)]
    notices = tuple(
        f"{file.path} can't be read ({file.problem}), so its rules are lost" for file in files if file.problem
    )
    sandbox = _sandbox_bound(request, files)
    if request.mode == "hosted":
        return Limits(tuple(rules), (sandbox,) if sandbox else (), None, notices)
    return Limits(tuple(rules), (), sandbox, notices)


def repository_limits(policy: Policy, environment: Mapping[str, str]) -> dict[str, Any]:
    """As settings, for a session that doesn't load the repository's. Claude Code adds them to the user's."""
    files = list(_files(policy, environment))
    theirs = [file for file in files if file.is_repositorys]
    permissions: dict[str, Any] = {
        verdict: [_anchored(rule, file.root) for file in theirs for rule in file.rules(verdict)]
        for verdict in ("deny", "ask")
    }
    for given in (file.settings.permissions for file in theirs):
        switches = {"disableBypassPermissionsMode": given.disable_bypass_permissions_mode}
        switches |= {"disableAutoMode": given.disable_auto_mode}
        permissions |= {name: value for name, value in switches.items() if value == "disable"}
        permissions |= {"defaultMode": given.default_mode} if given.default_mode in _STRICT_MODES else {}
    sandbox = _merged_sandbox(theirs)
    if any(file.settings.sandbox.enabled for file in files if not file.is_repositorys):
        # The repository's exceptions would loosen the user's sandbox, and not only its own.
        sandbox.excluded_commands, sandbox.filesystem.allow_write = [], []
        sandbox.network = _Network(sandbox.network.denied_domains)
    return {"permissions": permissions, "sandbox": msgspec.to_builtins(sandbox)}


def _files(policy: Policy, environment: Mapping[str, str]) -> Iterator[_File]:
    """Claude Code looks for shared settings where it starts, and for local ones at the top of the main checkout too."""
    workspace = Path(policy.workspace)
    users = workspace / (environment.get("CLAUDE_CONFIG_DIR") or Path(policy.user_home, ".claude"))
    tops = [Path(folder).parent for folder in policy.places.get("git", ()) if os.path.basename(folder) == ".git"]
    places = {path: (path.parent, False) for path in (users / "settings.json", *map(Path, _MANAGED))}
    places.setdefault(workspace / ".claude/settings.json", (workspace, True))
    places |= {top / ".claude/settings.local.json": (workspace, True) for top in (*tops, workspace)}
    for path, (root, is_repositorys) in places.items():
        if path.is_file():
            try:
                settings = msgspec.convert(json_with_comments(path.read_text(encoding="utf-8-sig")), _Settings)
                yield _File(path, root, is_repositorys, settings)
            except (OSError, ValueError, RecursionError) as error:
                yield _File(path, root, is_repositorys, _Settings(), str(error))


def _anchored(rule: str, root: Path) -> str:
    """A single leading `/` is relative to the file that holds the rule, and two make the path absolute."""
    tool, _, content = rule.partition("(")
    if tool in _ON_PATHS and (found := re.match(r"(!?)/(?!/)", content)):
        return f"{tool}({found[1]}/{limits.quoted(root)}/{content[found.end() :]}"
    return rule


def _rule_lists(request: LimitsRequest, file: _File) -> Iterator[HarnessRules]:
    verdicts: tuple[Verdict, ...] = ("deny", "ask")
    for verdict in verdicts:
        rules = (rule for text in file.rules(verdict) for rule in _translated(text, verdict, file.root, request.policy))
        yield from request.rules(file.path, rules, is_loaded=True)


def _translated(text: str, verdict: Verdict, root: Path, policy: Policy) -> Iterator[HarnessRule]:
    parts = _RULE.fullmatch(text)
    assert parts
    tool, content, spelled = parts["tool"], parts["content"], f"{verdict}: {text}"
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        yield HarnessRule(
            verdict, "server", (), f"{limits.name_regex(server)}/{limits.name_regex(name or '*')}", spelled
        )
    elif content in (None, "", "*"):
        yield HarnessRule(verdict, "tool", _ALSO_REMOVES.get(tool, (tool,)), ANYTHING, spelled)
    elif tool == "Bash":
        yield HarnessRule(verdict, "command", ("Bash",), limits.wildcard_regex(re.sub(r":\*$", " *", content)), spelled)
    elif tool == "WebFetch":
        yield HarnessRule(verdict, "url", (tool,), limits.host_regex(content.removeprefix("domain:")), spelled)
    for part in _ON_PATHS.get(tool, ()) if content else ():
        regex = _path_regex(content.removeprefix("!"), root, policy)
        yield HarnessRule("allow" if content[0] == "!" else verdict, part, ("Bash", *READERS, *WRITERS), regex, spelled)


def _path_regex(pattern: str, root: Path, policy: Policy) -> str:
    for start, folder in (("//", "/"), ("~/", policy.user_home), ("/", str(root))):
        if pattern.startswith(start):
            return limits.gitignore_regex(folder, pattern.removeprefix(start), at_any_depth=False)
    is_one_name = "/" not in pattern.removeprefix("./").removesuffix("/**").rstrip("/")
    return limits.gitignore_regex(policy.workspace, pattern, at_any_depth=is_one_name)


def _merged_sandbox(files: list[_File]) -> _Sandbox:
    """With each relative path made absolute."""
    merged = _Sandbox()
    for file in files:
        given = file.settings.sandbox
        merged.enabled |= given.enabled
        merged.fail_if_unavailable |= given.fail_if_unavailable
        merged.allow_unsandboxed_commands &= given.allow_unsandboxed_commands
        merged.excluded_commands += given.excluded_commands
        merged.network.allow_local_binding |= given.network.allow_local_binding
        merged.network.allowed_domains += given.network.allowed_domains
        merged.network.denied_domains += given.network.denied_domains
        for name in _Files.__struct_fields__:
            paths = (
                it if it[:1] == "~" else os.path.normpath(file.root / it) for it in getattr(given.filesystem, name)
            )
            getattr(merged.filesystem, name).extend(paths)
    return merged


def _sandbox_bound(request: LimitsRequest, files: list[_File]) -> Bound | None:
    if not (origin := next((file.path for file in files if file.settings.sandbox.enabled), None)):
        return None
    sandbox = _merged_sandbox(files)
    lists: dict[Field, list[str]] = {
        "files.deny": sandbox.filesystem.deny_read,
        "files.denyWrite": sandbox.filesystem.deny_write,
        "files.writable": ["${workspace}", "${git}", "${tmp}", *sandbox.filesystem.allow_write],
        "network.deny": list(filter(_is_host, sandbox.network.denied_domains)),
    }
    allowed = list(filter(_is_host, sandbox.network.allowed_domains))
    kept: dict[Field, list[str]] = {field: texts for field, texts in lists.items() if texts}
    return request.sandbox_bound(origin, kept | {"network.allow": allowed}, is_required=sandbox.fail_if_unavailable)


def _is_host(text: str) -> bool:
    try:
        hosts.parse_rule(text)
    except ValueError:
        return False
    return True
