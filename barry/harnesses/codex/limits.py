"""Codex's command rules, tool switches, variable filters and sandbox: the user's, and the repository's.

Under a bound Codex doesn't load the repository's settings, as they can run code, so Barry carries their limits over.
"""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from barry.harnesses import limits
from barry.harnesses.adapter import SettingsVariables
from barry.harnesses.codex.prefix_rules import read_rules
from barry.harnesses.codex.settings import Settings, codex_home
from barry.harnesses.limits import Limits, LimitsRequest
from barry.importing.configurations import table_at
from barry.policy.harness_rules import ANYTHING
from barry.policy.patterns import quoted
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Field, HarnessRule, HarnessRules, Policy, Verdict
from barry.system.settings_changes import value_at

READ_ONLY, WORKSPACE_WRITE, FULL_ACCESS = MODES = ("read-only", "workspace-write", "danger-full-access")
_BUILT_IN_PROFILES = {":read-only": READ_ONLY, ":workspace": WORKSPACE_WRITE, ":danger-full-access": FULL_ACCESS}
_MODE_FLAGS = {
    "--yolo": FULL_ACCESS,
    "--dangerously-bypass-approvals-and-sandbox": FULL_ACCESS,
    "--approve-for-me": WORKSPACE_WRITE,
}
_PROTECTED = ("${git}", "${workspace}/.codex", "${workspace}/.agents")
_SPECIAL_PATHS = {":workspace_roots": "${workspace}", ":project_roots": "${workspace}", ":root": "/"}
_SPECIAL_PATHS |= {":tmpdir": "${tmp}", ":slash_tmp": "/tmp"}
_SYSTEM_FOLDER = Path("/etc/codex")
# Not every feature, as some are limits themselves, such as `hooks`, `network_proxy` and `guardian_approval`.
_TOOL_FEATURES = """
    shell_tool view_image multi_agent multi_agent_v2 goals sleep_tool request_permissions_tool standalone_web_search
    web_search_request web_search_cached send_message_to_user_async workspace_dependencies fast_mode
""".split()
_LIMITING_SWITCHES = {
    **{f"features.{name}": False for name in _TOOL_FEATURES},
    "agents.enabled": False,
    "tools.update_plan.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.bundled.enabled": False,
    "sandbox_workspace_write.network_access": False,
    "sandbox_workspace_write.exclude_slash_tmp": True,
    "sandbox_workspace_write.exclude_tmpdir_env_var": True,
    "approval_policy": "never",  # which refuses all that would be asked
    "approvals_reviewer": "user",
}
"""Each setting with the value at which it only takes something away."""
_WEB_SEARCH_MODES = ("disabled", "cached", "indexed", "live")  # the strictest first
_SEARCH_DOMAINS = "tools.web_search.allowed_domains"
_CORE_VARIABLES = "PATH SHELL TMPDIR TEMP TMP HOME LANG LC_ALL LC_CTYPE LOGNAME USER".split()


class _WorkspaceWrite(msgspec.Struct):
    network_access: bool | None = None
    writable_roots: list[str] | None = None
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


class _Profile(msgspec.Struct):
    extends: str | None = None
    filesystem: dict[str, Any] = {}
    network: dict[str, Any] = {}


class _Server(msgspec.Struct):
    enabled: bool = True
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    default_tools_approval_mode: str | None = None
    tools: dict[str, dict[str, Any]] = {}


class _VariablePolicy(msgspec.Struct):
    """`filters` is the newer way to write `exclude` and `include_only`."""

    inherit: str = "all"
    ignore_default_excludes: bool = True
    exclude: list[str] = []
    include_only: list[str] = []
    filters: dict[str, str] = {}
    set: dict[str, str] = {}

    def patterns(self, action: str) -> list[str]:
        older = self.exclude if action == "exclude" else self.include_only
        return [*older, *(pattern for pattern in self.filters if self.filters[pattern] == action)]

    def hides(self, name: str) -> bool:
        def matches(patterns: list[str]) -> bool:
            return any(fnmatchcase(name.upper(), pattern.upper().replace("[", "[[]")) for pattern in patterns)

        is_inherited = self.inherit == "all" or (self.inherit == "core" and name.upper() in _CORE_VARIABLES)
        excluded = self.patterns("exclude") + ([] if self.ignore_default_excludes else ["*KEY*", "*SECRET*", "*TOKEN*"])
        is_filtered = matches(excluded) or not matches(self.patterns("include") or ["*"])
        return not is_inherited or is_filtered or self.set.get(name) == ""


class _Skills(msgspec.Struct):
    config: list[dict[str, str | bool]] = []


class _Config(msgspec.Struct):
    sandbox_mode: str | None = None
    sandbox_workspace_write: _WorkspaceWrite = msgspec.field(default_factory=_WorkspaceWrite)
    default_permissions: str | None = None
    permissions: dict[str, _Profile] = {}
    approval_policy: Any = None
    skills: _Skills = msgspec.field(default_factory=_Skills)
    shell_environment_policy: _VariablePolicy = msgspec.field(default_factory=_VariablePolicy)
    mcp_servers: dict[str, _Server] = {}


class _Sandbox(NamedTuple):
    mode: str | None
    """None if no setting chooses a mode."""
    has_network: bool
    paths: dict[str, str]
    """File patterns beyond the mode's own, each with `read`, `write` or `deny`."""


def read_limits(request: LimitsRequest) -> Limits:
    user_folders, project_folders = _user_folders(request.policy, request.environment), _project_folders(request.policy)
    rules: list[HarnessRules] = []
    for folder in dict.fromkeys((*user_folders, *project_folders)):
        is_loaded = folder in user_folders or not request.sealed
        if request.mode == "hosted" or not is_loaded:
            for path in sorted(folder.glob("rules/*.rules")):
                rules += request.rules(path, read_rules(path), is_loaded=is_loaded)
        rules += request.rules(folder / "config.toml", _server_rules(_read([folder])), is_loaded=True)
    all_folders = [*user_folders, *project_folders]
    user_sandbox, project_sandbox = _sandbox_of(_read(user_folders)), _sandbox_of(_read(all_folders))
    flagged = _flagged_mode(request.arguments)
    mode = flagged or _strictest(user_sandbox.mode, project_sandbox.mode)
    origin = next((path for folder in reversed(all_folders) if (path := folder / "config.toml").exists()), "")
    bound = _as_bound(request, origin, mode, user_sandbox, project_sandbox)
    if request.mode == "hosted":
        # Codex's default alone isn't a reason to sandbox a session that has no bound.
        sandbox = (bound,) if bound and (mode or request.sealed) else ()
        shell = _hosted_shell_limits(request, origin, [_document(user_folders), _document(project_folders)])
        return Limits((*rules, *shell.rules), (*sandbox, *shell.bounds), notices=shell.notices)
    hidden = [
        path for path, access in project_sandbox.paths.items() if access == "deny" and path not in user_sandbox.paths
    ]
    bounds = [request.sandbox_bound(origin, {"files.deny": hidden}, is_required=False)] if hidden else []
    return Limits(tuple(rules), tuple(bounds) if request.sealed and not flagged else (), bound)


def _flagged_mode(arguments: Sequence[str]) -> str | None:
    return limits.flag_value(arguments, "-s", "--sandbox") or next(filter(None, map(_MODE_FLAGS.get, arguments)), None)


def _hosted_shell_limits(request: LimitsRequest, origin: Path | str, documents: list[dict[str, Any]]) -> Limits:
    """What the settings take from Codex's shell tool must be taken from Barry's, which replaces it."""
    policies = [msgspec.convert(document, _Config).shell_environment_policy for document in documents]
    hidden = [name for name in request.environment if any(policy.hides(name) for policy in policies)]
    provider = value_at(documents[0], f"model_providers.{documents[0].get('model_provider')}.env_key")
    withheld = request.withhold(origin, hidden, needed=f"CODEX_.*|OPENAI_.*|{re.escape(str(provider or ''))}")
    if not any(value_at(document, "features.shell_tool") is False for document in documents):
        return withheld
    no_shell = HarnessRule("deny", "tool", ("Bash",), ANYTHING, "features.shell_tool = false")
    return withheld._replace(rules=tuple(request.rules(origin, [no_shell], is_loaded=True)))


def repository_limits(policy: Policy, environment: Mapping[str, str]) -> Settings:
    """Those of the repository's settings that are stricter than the user's, but for its sandbox mode."""
    documents = _document(_user_folders(policy, environment)), _document(_project_folders(policy))
    user, repository = (msgspec.convert(document, _Config) for document in documents)
    settings = limits.switches_in(documents[1], _LIMITING_SWITCHES) | _web_search_limits(*documents)
    if repository.default_permissions and not _sandbox_of(repository).has_network:
        settings["sandbox_workspace_write.network_access"] = False
    if (roots := repository.sandbox_workspace_write.writable_roots) is not None:
        user_roots = user.sandbox_workspace_write.writable_roots or ()
        settings["sandbox_workspace_write.writable_roots"] = [root for root in user_roots if root in roots]
    # A `granular` policy says which kinds of question may be asked. The other kinds are refused.
    user_asks, asks = (value_at(document, "approval_policy.granular") for document in documents)
    if isinstance(asks, dict) and user.approval_policy != "never":
        may_ask = {kind: asks[kind] is True and value_at(user_asks or asks, kind) is True for kind in asks}
        settings["approval_policy"] = {"granular": may_ask}
    if disabled := [skill for skill in repository.skills.config if skill.get("enabled") is False]:
        settings["skills.config"] = [*user.skills.config, *disabled]
    # The repository's lists would replace the user's, so the variables that they hide are added to the user's by name.
    # A sandbox's commands reach the network only by its proxy variables, so those stay.
    variables = (name for name in environment if not (policy.sandboxed and name.lower().endswith("_proxy")))
    if hidden := list(filter(repository.shell_environment_policy.hides, variables)):
        settings["shell_environment_policy.exclude"] = [*user.shell_environment_policy.patterns("exclude"), *hidden]
        settings["shell_environment_policy.include_only"] = user.shell_environment_policy.patterns("include")
    # No `exclude` outranks the user's own `set`.
    emptied = (
        name for name in user.shell_environment_policy.set if repository.shell_environment_policy.set.get(name) == ""
    )
    return settings | {f"shell_environment_policy.set.{name}": "" for name in emptied if "." not in name}


def _web_search_limits(user: dict[str, Any], repository: dict[str, Any]) -> Settings:
    settings: Settings = {}
    user_mode, mode = user.get("web_search", "cached"), repository.get("web_search")
    if user_mode in _WEB_SEARCH_MODES and mode in _WEB_SEARCH_MODES[: _WEB_SEARCH_MODES.index(user_mode) + 1]:
        settings["web_search"] = mode
    user_domains, domains = (value_at(document, _SEARCH_DOMAINS) for document in (user, repository))
    if domains and isinstance(domains, list):
        shared = [domain for domain in domains if not user_domains or domain in user_domains]
        settings |= {_SEARCH_DOMAINS: shared} if shared else {"web_search": "disabled"}  # an empty list is no limit
    return settings


def shown_to_commands(names: Collection[str], policy: Policy, environment: Mapping[str, str]) -> list[str]:
    folders = (_user_folders(policy, environment), _project_folders(policy)) if names else ()
    policies = [_read(it).shell_environment_policy for it in folders]
    given = {name: value for it in policies for name, value in it.set.items()}
    return [name for name in names if given.get(name) or not any(it.hides(name) for it in policies)]


def settings_variables(policy: Policy, environment: Mapping[str, str]) -> SettingsVariables:
    folders = (_user_folders(policy, environment), _project_folders(policy))
    return SettingsVariables(*(_read(it).shell_environment_policy.set for it in folders))


def is_distrusted_by_the_user(policy: Policy, environment: Mapping[str, str]) -> bool:
    """Whether the user has told Codex itself not to trust the workspace, which `barry trust` doesn't overrule."""
    projects = table_at(_document(_user_folders(policy, environment)), "projects")
    folders = [*reversed(limits.project_folders(policy)), *(Path(it).parent for it in policy.places.get("git", ()))]
    levels = (table_at(projects, str(folder)).get("trust_level") for folder in folders)
    return next(filter(None, levels), None) == "untrusted"


def tightened_mode(policy: Policy, environment: Mapping[str, str], user_mode: str | None) -> str | None:
    """The repository's sandbox mode, if it is stricter than `user_mode`, which defaults to the user's setting."""
    user_folders, project_folders = _user_folders(policy, environment), _project_folders(policy)
    user_mode = user_mode or _sandbox_of(_read(user_folders)).mode
    if not _sandbox_of(_read(project_folders)).mode:
        return None
    mode = _strictest(user_mode, _sandbox_of(_read([*user_folders, *project_folders])).mode)
    return mode if mode != user_mode else None


def _strictest(user_mode: str | None, repository_mode: str | None) -> str | None:
    """A repository can tighten Codex's default, and not loosen it."""
    if repository_mode not in MODES or (user_mode is None and repository_mode == FULL_ACCESS):
        return user_mode
    return min(user_mode if user_mode in MODES else repository_mode, repository_mode, key=MODES.index)


def _user_folders(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    return [_SYSTEM_FOLDER, codex_home(environment, policy.workspace)]


def _project_folders(policy: Policy) -> list[Path]:
    return [folder / ".codex" for folder in limits.project_folders(policy) if str(folder) != policy.user_home]


def _read(folders: list[Path]) -> _Config:
    return msgspec.convert(_document(folders), _Config)


def _document(folders: list[Path]) -> dict[str, Any]:
    documents: list[dict[str, Any]] = []
    for path in (path for folder in folders if (path := folder / "config.toml").is_file()):
        try:
            documents.append(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            msgspec.convert(documents[-1], _Config)
        except (OSError, ValueError, RecursionError) as error:
            raise Refusal(f"{path} can't be read ({error}), so Barry can't hold Codex to its limits.") from None
    return reduce(_merged, documents, {})


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    if later.keys() & (selectors := {"sandbox_mode", "default_permissions"}):  # either replaces the other
        earlier = {key: value for key, value in earlier.items() if key not in selectors}
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


def _server_rules(config: _Config) -> Iterator[HarnessRule]:
    """A server that is switched off whole is left alone, as people do that after `barry import`."""
    for name, server in config.mcp_servers.items():
        enabled = server.enabled_tools
        default: Verdict = "ask" if server.default_tools_approval_mode == "prompt" else "allow"
        entries: list[tuple[str, Verdict, str]] = [
            ("*", default, "default_tools_approval_mode") if enabled is None else ("*", "deny", "enabled_tools"),
            *((tool, default, "default_tools_approval_mode") for tool in enabled or ()),
        ]
        for tool in (tool for tool in server.tools if enabled is None or tool in enabled):
            if approval := server.tools[tool].get("approval_mode"):
                entries.append((tool, "ask" if approval == "prompt" else "allow", "approval_mode"))
        entries += [(tool, "deny", "disabled_tools") for tool in server.disabled_tools]
        for tool, verdict, key in entries:
            regex = f"{limits.name_regex(name)}/{limits.name_regex(tool)}"
            yield HarnessRule(verdict, "server", (), regex, f"mcp_servers.{name}.{key}")


def _sandbox_of(config: _Config) -> _Sandbox:
    if not config.default_permissions:
        settings = config.sandbox_workspace_write
        temporary = [] if settings.exclude_slash_tmp and settings.exclude_tmpdir_env_var else ["${tmp}"]
        roots = [*temporary, *map(quoted, settings.writable_roots or ())]
        return _Sandbox(config.sandbox_mode, bool(settings.network_access), dict.fromkeys(roots, "write"))
    name: str | None = config.default_permissions
    chain: dict[str, _Profile] = {}
    while name in config.permissions and name not in chain:
        chain[name], name = config.permissions[name], config.permissions[name].extends
    paths = {"${tmp}": "write"} if name == ":workspace" else {}
    network: dict[str, Any] = {}
    for profile in reversed(chain.values()):
        paths |= _paths_in(profile)
        network |= profile.network
    mode = WORKSPACE_WRITE if paths.get("${workspace}") == "write" else _BUILT_IN_PROFILES.get(name or "", READ_ONLY)
    return _Sandbox(mode, network.get("enabled") is True, paths)


def _paths_in(profile: _Profile) -> Iterator[tuple[str, str]]:
    for key, value in profile.filesystem.items():
        if (top := _SPECIAL_PATHS.get(key, key)).startswith(("/", "~", "$")):
            for beneath, access in value.items() if isinstance(value, dict) else [(".", value)]:
                yield top if beneath == "." else f"{top}/{beneath}", access if access in ("read", "write") else "deny"


def _as_bound(request: LimitsRequest, origin: Path | str, mode: str | None, *sandboxes: _Sandbox) -> Bound | None:
    """The bound allows only what the user's settings and the repository's both do."""
    if mode == FULL_ACCESS:
        return None
    roots = [path for path in sandboxes[0].paths if all(it.paths.get(path) == "write" for it in sandboxes)]
    added = [
        quoted(Path(request.policy.workspace, it)) for it in [limits.flag_value(request.arguments, "--add-dir")] if it
    ]
    lists: dict[Field, list[str]] = {"files.writable": [] if mode == READ_ONLY else ["${workspace}", *roots, *added]}
    paths = [entry for it in sandboxes for entry in it.paths.items()]
    read_only = [path for path, access in paths if access == "read" and path.startswith("${workspace}/")]
    lists["files.denyWrite"] = [*_PROTECTED, *read_only]
    if hidden := [path for path, access in paths if access == "deny" and path != "/"]:
        lists["files.deny"] = hidden
    if mode == READ_ONLY or not all(it.has_network for it in sandboxes):
        lists["network.allow"] = []
    return request.sandbox_bound(origin, lists, is_required=mode is not None)
