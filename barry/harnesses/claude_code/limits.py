"""Claude Code's permission rules, permission mode and sandbox settings: the user's, and the repository's.

Under a bound Claude Code doesn't load the repository's settings, as they can run code. Their limits go into
Barry's settings file instead, so Claude Code still applies them to its tools. Barry applies them to Barry's tools.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from barry.harnesses import limits
from barry.harnesses.adapter import LaunchContext
from barry.harnesses.claude_code.settings import claude_folder
from barry.harnesses.limits import READERS, WRITERS, Limits, LimitsRequest
from barry.importing.configurations import json_with_comments
from barry.policy import hosts
from barry.policy.harness_rules import ANYTHING
from barry.policy.patterns import quoted
from barry.policy.tracked import read_index
from barry.protocol.policy import Bound, CallPart, Field, HarnessRule, HarnessRules, Policy, Verdict

_RULE = re.compile(r"(?P<tool>[^()\s]+)(?:\((?P<content>.*)\))?", re.DOTALL)
_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
_ON_PATHS: dict[str, tuple[CallPart, ...]] = {
    "Read": ("read", "write"),
    **dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), ("write",)),
}
_ALSO_REMOVES = {"Read": READERS, "Edit": WRITERS}
_LIMITING_MODES = ("plan", "dontAsk")
"""The stricter one first."""
_BLOCK_READS = "permissions.blockReadsOutsideWorkingDirectories"
_LIMITING_SWITCHES = {
    _BLOCK_READS: True,
    "permissions.disableBypassPermissionsMode": "disable",
    "permissions.disableAutoMode": "disable",
    "sandbox.autoAllowBashIfSandboxed": False,
    "disableAutoMode": "disable",
    "useAutoModeDuringPlan": False,
    "autoMemoryEnabled": False,
    "disableAgentView": True,
    "disableArtifact": True,
    "disableBundledSkills": True,
    "disableRemoteControl": True,
    "disableWorkflows": True,
}
"""Each setting with the value at which it only takes something away."""


class _Permissions(msgspec.Struct, rename="camel"):
    deny: list[Any] = []
    ask: list[Any] = []
    allow: Any = None
    additional_directories: Any = None
    default_mode: Any = None


class _Files(msgspec.Struct, rename="camel", omit_defaults=True):
    deny_read: list[str] = []
    deny_write: list[str] = []
    allow_write: list[str] = []


class _Network(msgspec.Struct, rename="camel", omit_defaults=True):
    denied_domains: list[str] = []
    allowed_domains: list[str] = []
    allow_local_binding: bool = False


class _Credential(msgspec.Struct, omit_defaults=True):
    mode: str = ""
    name: str = ""
    path: str = ""


class _Credentials(msgspec.Struct, rename="camel", omit_defaults=True):
    files: list[_Credential] = []
    env_vars: list[_Credential] = []


class _Sandbox(msgspec.Struct, rename="camel", omit_defaults=True):
    enabled: bool = False
    fail_if_unavailable: bool = False
    allow_unsandboxed_commands: bool = True
    excluded_commands: list[str] = []
    filesystem: _Files = msgspec.field(default_factory=_Files)
    network: _Network = msgspec.field(default_factory=_Network)
    credentials: _Credentials = msgspec.field(default_factory=_Credentials)


class _Settings(msgspec.Struct):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)
    sandbox: _Sandbox = msgspec.field(default_factory=_Sandbox)


class _File(NamedTuple):
    path: Path
    root: Path
    """What a rule's leading `/` stands for."""
    in_repository: bool
    settings: _Settings
    document: Any = None
    problem: str = ""

    def rules(self, verdict: str) -> list[str]:
        """Claude Code skips an entry that isn't a rule, and keeps the rest."""
        entries = _texts(getattr(self.settings.permissions, verdict))
        return [rule.strip() for rule in entries if _RULE.fullmatch(rule.strip())]


class LimitingMode(NamedTuple):
    """A permission mode that refuses calls which no rule names, and that someone has chosen."""

    name: str
    origin: str
    allow_lists: list[_File]
    """The files whose `allow` rules make exceptions to the mode."""


def read_limits(request: LimitsRequest) -> Limits:
    files = list(_files(request.policy, request.environment))
    rules = [rule_list for file in files for rule_list in _rule_lists(request, file)]
    flagged = _flagged(request, "deny", "--disallowedTools", "--disallowed-tools")
    rules += [*request.rules("--disallowedTools", flagged, is_loaded=True), *_allowed_servers(request, files)]
    notices = [f"{file.path} can't be read ({file.problem}), so its rules are lost" for file in files if file.problem]
    sandbox = _sandbox_bound(request, files)
    if request.mode != "hosted":
        return Limits(tuple(rules), (), sandbox, tuple(notices))
    rules += [*_mode_rules(request, files), *_outside_read_rules(request, files)]
    if not sandbox:
        return Limits(tuple(rules), notices=tuple(notices))
    variables = [variable.name for variable in _merged_sandbox(files).credentials.env_vars]
    withheld = request.withhold(sandbox.origin, variables, needed="ANTHROPIC_.*|CLAUDE_.*")
    return Limits(tuple(rules), (sandbox, *withheld.bounds), None, (*notices, *withheld.notices))


def limiting_mode(context: LaunchContext) -> LimitingMode | None:
    files = list(_files(context.compiled.policy, context.environment))
    return _limiting_mode(files, context.arguments, interactive=context.interactive)


def repository_limits(context: LaunchContext, mode: LimitingMode | None) -> dict[str, Any]:
    """The repository's limits as settings, for a session that doesn't load its files. They add to the user's."""
    files = list(_files(context.compiled.policy, context.environment))
    repository_files = [file for file in files if file.in_repository]
    sources = {"deny": repository_files, "ask": repository_files, "allow": mode.allow_lists if mode else []}
    if context.interactive:
        sources["allow"] = [*sources["allow"], *filter(_holds_the_users_answers, repository_files)]
    permissions: dict[str, Any] = {
        verdict: [_anchored(rule, file.root) for file in source if file.in_repository for rule in file.rules(verdict)]
        for verdict, source in sources.items()
    }
    permissions |= {"defaultMode": mode.name} if mode else {}
    sandbox = _merged_sandbox(repository_files)
    if _user_has_sandbox(files):
        # The repository's exceptions would loosen the user's sandbox, and not only its own.
        sandbox.excluded_commands, sandbox.filesystem.allow_write = [], []
        sandbox.network = _Network(sandbox.network.denied_domains)
    settings: dict[str, Any] = {"permissions": permissions, "sandbox": msgspec.to_builtins(sandbox)}
    for file in repository_files:
        for dotted_key, value in limits.switches_in(file.document, _LIMITING_SWITCHES).items():
            table, _, key = dotted_key.rpartition(".")
            (settings[table] if table else settings)[key] = value
        if isinstance(skills := file.document and file.document.get("skillOverrides"), dict):
            settings.setdefault("skillOverrides", {}).update({name: "off" for name in skills if skills[name] == "off"})
    return settings


def _holds_the_users_answers(file: _File) -> bool:
    """Claude Code saves "don't ask again" in the local file. One that git tracks came with the repository."""
    path = str(file.path)
    return file.path.name == "settings.local.json" and not read_index([path], os.environ, with_filtered=True)


def _limiting_mode(files: list[_File], arguments: Sequence[str], *, interactive: bool) -> LimitingMode | None:
    """The user's arguments outrank every file. Otherwise the repository can choose a stricter mode, and no other."""
    user_files = [file for file in files if not file.in_repository]
    flagged = limits.flag_value(arguments, "--permission-mode")
    if flagged or "--dangerously-skip-permissions" in arguments:
        return LimitingMode(flagged, "--permission-mode", user_files) if flagged in _LIMITING_MODES else None
    deciding = {file.in_repository: file for file in files if file.settings.permissions.default_mode}
    limiting = [file for file in deciding.values() if file.settings.permissions.default_mode in _LIMITING_MODES]
    if not limiting:
        return None
    file = min(limiting, key=lambda file: _LIMITING_MODES.index(file.settings.permissions.default_mode))
    # A repository may make exceptions to its own mode, unless they would also lift the user's mode, skip the user's
    # prompts or widen the user's sandbox.
    is_only_limit = all(it.in_repository for it in limiting) and not interactive and not _user_has_sandbox(files)
    return LimitingMode(file.settings.permissions.default_mode, str(file.path), files if is_only_limit else user_files)


def _mode_rules(request: LimitsRequest, files: list[_File]) -> Iterator[HarnessRules]:
    """Holds the tools of a hosted session to the mode's `allow` rules, which name the tools that they replace."""
    mode = _limiting_mode(files, request.arguments, interactive=request.interactive)
    if not mode or (request.interactive and mode.name == "plan"):  # Claude Code enforces it, until the user leaves it
        return
    text = f"{mode.name} mode, and no `allow` rule"
    rules = [
        HarnessRule("deny", "command", ("Bash",), ANYTHING, text),
        HarnessRule("deny", "write", ("Bash", *WRITERS), ANYTHING, text),
        HarnessRule("allow", "write", ("Bash",), "/dev/.*", ""),
        HarnessRule("deny", "url", ("WebFetch",), ANYTHING, text),
        *_reads_inside_only(request.policy, mode.allow_lists, READERS, text),
    ]
    for rule in _allow_rules(request, mode.allow_lists):
        if rule.part == "tool":
            lifted = [it for it in rules if it.verdict == "deny" and not set(it.kinds).isdisjoint(rule.kinds)]
            rules += [HarnessRule("allow", it.part, rule.kinds, ANYTHING, rule.text) for it in lifted]
        else:
            rules.append(rule)
    yield from request.rules(mode.origin, rules, is_loaded=True)


def _allowed_servers(request: LimitsRequest, files: list[_File]) -> Iterator[HarnessRules]:
    """Claude Code knows an imported server's tools by other names, so the gate spares them its prompt."""
    if request.interactive:
        loaded = [it for it in files if not (it.in_repository and request.sealed) or _holds_the_users_answers(it)]
        if rules := tuple(rule for rule in _allow_rules(request, loaded) if rule.part == "server"):
            yield HarnessRules(f"{request.harness}-settings", "its `allow` rules", rules, False, True)


def _allow_rules(request: LimitsRequest, files: list[_File]) -> Iterator[HarnessRule]:
    for file in files:
        yield from (it for text in file.rules("allow") for it in _translated(text, "allow", file.root, request.policy))
    yield from _flagged(request, "allow", "--allowedTools", "--allowed-tools")


def _flagged(request: LimitsRequest, verdict: Verdict, *flags: str) -> Iterator[HarnessRule]:
    for text in re.findall(r"[^\s,()]+(?:\([^)]*\))?", " ".join(limits.flag_values(request.arguments, *flags))):
        yield from _translated(text, verdict, Path(request.policy.workspace), request.policy)


def _outside_read_rules(request: LimitsRequest, files: list[_File]) -> Iterator[HarnessRules]:
    if file := next((it for it in files if limits.switches_in(it.document, {_BLOCK_READS: True})), None):
        user_files = [it for it in files if not it.in_repository]
        rules = _reads_inside_only(request.policy, user_files, ("Bash", *READERS), _BLOCK_READS)
        yield from request.rules(file.path, rules, is_loaded=True)


def _reads_inside_only(policy: Policy, files: list[_File], kinds: tuple[str, ...], text: str) -> list[HarnessRule]:
    """Denies reads outside the workspace and the `additionalDirectories` of `files`."""
    added = (folder for file in files for folder in _texts(file.settings.permissions.additional_directories))
    folders = [".", "/dev", *(policy.user_home + it[1:] if it[:1] == "~" else it for it in added)]
    inside = "|".join(limits.folder_regex(Path(policy.workspace, folder)) for folder in folders)
    return [
        HarnessRule("deny", "read", kinds, ANYTHING, text),
        HarnessRule("allow", "read", kinds, f"(?:{inside})(?:/.*)?", ""),
    ]


def _user_has_sandbox(files: list[_File]) -> bool:
    return any(file.settings.sandbox.enabled for file in files if not file.in_repository)


def _texts(entries: Any) -> list[str]:
    return [entry for entry in entries if isinstance(entry, str)] if isinstance(entries, list) else []


def _files(policy: Policy, environment: Mapping[str, str]) -> Iterator[_File]:
    """Claude Code looks for shared settings where it starts, and for local ones at the top of the main checkout too."""
    workspace = Path(policy.workspace)
    user_folder = claude_folder(policy, environment)
    checkouts = [Path(folder).parent for folder in policy.places.get("git", ()) if os.path.basename(folder) == ".git"]
    locations = {path: (path.parent, False) for path in (user_folder / "settings.json", *map(Path, _MANAGED))}
    locations.setdefault(workspace / ".claude/settings.json", (workspace, True))
    locations |= {checkout / ".claude/settings.local.json": (workspace, True) for checkout in (*checkouts, workspace)}
    for path, (root, in_repository) in locations.items():
        if path.is_file():
            try:
                document = json_with_comments(path.read_text(encoding="utf-8-sig"))
                yield _File(path, root, in_repository, msgspec.convert(document, _Settings), document)
            except (OSError, ValueError, RecursionError) as error:
                yield _File(path, root, in_repository, _Settings(), problem=str(error))


def _anchored(rule: str, root: Path) -> str:
    """A single leading `/` is relative to the file that holds the rule, and two make the path absolute."""
    tool, _, content = rule.partition("(")
    if tool in _ON_PATHS and (start := re.match(r"(!?)/(?!/)", content)):
        return f"{tool}({start[1]}/{quoted(root)}/{content[start.end() :]}"
    return rule


def _rule_lists(request: LimitsRequest, file: _File) -> Iterator[HarnessRules]:
    verdicts: tuple[Verdict, ...] = ("deny", "ask")
    for verdict in verdicts:
        rules = (rule for text in file.rules(verdict) for rule in _translated(text, verdict, file.root, request.policy))
        yield from request.rules(file.path, rules, is_loaded=True)


def _translated(text: str, verdict: Verdict, root: Path, policy: Policy) -> Iterator[HarnessRule]:
    parts = _RULE.fullmatch(text)
    assert parts
    tool, content, as_written = parts["tool"], parts["content"], f"{verdict}: {text}"
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        yield HarnessRule(
            verdict, "server", (), f"{limits.name_regex(server)}/{limits.name_regex(name or '*')}", as_written
        )
    elif content in (None, "", "*"):
        yield HarnessRule(verdict, "tool", _ALSO_REMOVES.get(tool, (tool,)), ANYTHING, as_written)
    elif tool == "Bash":
        yield HarnessRule(
            verdict, "command", ("Bash",), limits.wildcard_regex(re.sub(r":\*$", " *", content)), as_written
        )
    elif tool == "WebFetch":
        yield HarnessRule(verdict, "url", (tool,), limits.host_regex(content.removeprefix("domain:")), as_written)
    parts_covered = _ON_PATHS.get(tool, ()) if content else ()
    if verdict == "allow":  # to deny a read denies a write too, but to allow a read allows no write
        parts_covered = () if content and content[0] == "!" else parts_covered[:1]
    for part in parts_covered:
        regex = _path_regex(content.removeprefix("!"), root, policy, allows=verdict == "allow")
        yield HarnessRule(
            "allow" if content[0] == "!" else verdict, part, ("Bash", *READERS, *WRITERS), regex, as_written
        )


def _path_regex(pattern: str, root: Path, policy: Policy, *, allows: bool) -> str:
    for start, folder in (("//", "/"), ("~/", policy.user_home), ("/", str(root))):
        if pattern.startswith(start):
            return limits.gitignore_regex(folder, pattern.removeprefix(start), at_any_depth=False)
    # In doubt, a denial covers more and an allowance less.
    name = pattern if allows else pattern.removeprefix("./").removesuffix("/**").rstrip("/")
    return limits.gitignore_regex(policy.workspace, pattern, at_any_depth="/" not in name)


def _merged_sandbox(files: list[_File]) -> _Sandbox:
    """The sandbox settings of all `files`, with each relative path made absolute."""
    merged = _Sandbox()
    for file in files:
        sandbox = file.settings.sandbox
        merged.enabled |= sandbox.enabled
        merged.fail_if_unavailable |= sandbox.fail_if_unavailable
        merged.allow_unsandboxed_commands &= sandbox.allow_unsandboxed_commands
        merged.excluded_commands += sandbox.excluded_commands
        merged.network.allow_local_binding |= sandbox.network.allow_local_binding
        merged.network.allowed_domains += sandbox.network.allowed_domains
        merged.network.denied_domains += sandbox.network.denied_domains
        # A `mask` entry gives the real value to the hosts that it names, so only denials count.
        merged.credentials.env_vars += [it for it in sandbox.credentials.env_vars if it.mode == "deny"]
        merged.filesystem.deny_read += [
            _absolute(it.path, file) for it in sandbox.credentials.files if it.mode == "deny"
        ]
        for name in _Files.__struct_fields__:
            getattr(merged.filesystem, name).extend(_absolute(it, file) for it in getattr(sandbox.filesystem, name))
    return merged


def _absolute(path: str, file: _File) -> str:
    return path if path[:1] == "~" else os.path.normpath(file.root / path)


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
    non_empty: dict[Field, list[str]] = {field: texts for field, texts in lists.items() if texts}
    return request.sandbox_bound(
        origin, non_empty | {"network.allow": allowed}, is_required=sandbox.fail_if_unavailable
    )


def _is_host(text: str) -> bool:
    try:
        hosts.parse_rule(text)
    except ValueError:
        return False
    return True
