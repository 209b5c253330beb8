"""Codex's command rules, MCP tool switches and sandbox: the user's, and the repository's.

Under a bound it doesn't load the repository's settings, as they can run code.
"""

import tomllib
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from barry.harnesses import limits
from barry.harnesses.codex.history import codex_home
from barry.harnesses.codex.prefix_rules import read_rules
from barry.harnesses.codex.settings import Settings
from barry.harnesses.limits import Limits, LimitsRequest
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Field, HarnessRule, HarnessRules, Policy, Verdict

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


class _Config(msgspec.Struct):
    sandbox_mode: str | None = None
    sandbox_workspace_write: _WorkspaceWrite = msgspec.field(default_factory=_WorkspaceWrite)
    default_permissions: str | None = None
    permissions: dict[str, _Profile] = {}
    approval_policy: Any = None
    web_search: Any = None
    mcp_servers: dict[str, _Server] = {}


class _Sandbox(NamedTuple):
    mode: str | None
    """None if nothing sets it."""
    has_network: bool
    paths: dict[str, str]
    """File patterns beyond the mode's own, each with `read`, `write` or `deny`."""


def read_limits(request: LimitsRequest) -> Limits:
    users, theirs = _user_folders(request.policy, request.environment), _project_folders(request.policy)
    rules: list[HarnessRules] = []
    for folder in dict.fromkeys((*users, *theirs)):
        is_loaded = folder in users or not request.sealed
        if request.mode == "hosted" or not is_loaded:
            for path in sorted(folder.glob("rules/*.rules")):
                rules += request.rules(path, read_rules(path), is_loaded=is_loaded)
        rules += request.rules(folder / "config.toml", _on_servers(_read([folder])), is_loaded=True)
    own, repositorys = _sandbox_of(_read(users)), _sandbox_of(_read([*users, *theirs]))
    flagged = request.value_of("-s", "--sandbox") or next(filter(None, map(_MODE_FLAGS.get, request.arguments)), None)
    mode = flagged or strictest(own.mode, repositorys.mode)
    origin = next((path for it in (*reversed(theirs), *reversed(users)) if (path := it / "config.toml").exists()), "")
    bound = _as_bound(request, origin, mode, own, repositorys)
    if request.mode == "hosted":  # Codex's default alone isn't a reason to sandbox a session that has no bound
        return Limits(tuple(rules), (bound,) if bound and (mode or request.sealed) else ())
    hidden = [path for path, access in repositorys.paths.items() if access == "deny" and path not in own.paths]
    bounds = [request.sandbox_bound(origin, {"files.deny": hidden}, is_required=False)] if hidden else []
    return Limits(tuple(rules), tuple(bounds) if request.sealed and not flagged else (), bound)


def repository_limits(policy: Policy, environment: Mapping[str, str]) -> Settings:
    """Those of the repository's settings that are stricter than the user's, but for its mode."""
    users, theirs = _read(_user_folders(policy, environment)), _read(_project_folders(policy))
    given, own = theirs.sandbox_workspace_write, users.sandbox_workspace_write
    is_offline = given.network_access is False or (theirs.default_permissions and not _sandbox_of(theirs).has_network)
    stricter = {
        "network_access": False if is_offline else None,
        "exclude_slash_tmp": given.exclude_slash_tmp or None,
        "exclude_tmpdir_env_var": given.exclude_tmpdir_env_var or None,
    }
    settings: Settings = {f"sandbox_workspace_write.{key}": it for key, it in stricter.items() if it is not None}
    if given.writable_roots is not None:
        shared = [root for root in own.writable_roots or () if root in given.writable_roots]
        settings["sandbox_workspace_write.writable_roots"] = shared
    if theirs.approval_policy == "never":  # which refuses all that would be asked
        settings["approval_policy"] = "never"
    return settings | ({"web_search": "disabled"} if theirs.web_search == "disabled" else {})


def modes(policy: Policy, environment: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The sandbox mode that the user's settings ask for, and the one that the repository's do."""
    users, theirs = _user_folders(policy, environment), _project_folders(policy)
    own, is_set = _sandbox_of(_read(users)).mode, _sandbox_of(_read(theirs)).mode
    return own, is_set and _sandbox_of(_read([*users, *theirs])).mode


def strictest(own: str | None, repositorys: str | None) -> str | None:
    """A repository can tighten Codex's default, and not loosen it."""
    if repositorys not in MODES or (own is None and repositorys == FULL_ACCESS):
        return own
    return min(own if own in MODES else repositorys, repositorys, key=MODES.index)


def _user_folders(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    return [_SYSTEM_FOLDER, codex_home(environment, policy.workspace)]


def _project_folders(policy: Policy) -> list[Path]:
    return [folder / ".codex" for folder in limits.project_folders(policy) if str(folder) != policy.user_home]


def _read(folders: list[Path]) -> _Config:
    documents: list[dict[str, Any]] = []
    for path in (path for folder in folders if (path := folder / "config.toml").is_file()):
        try:
            documents.append(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            msgspec.convert(documents[-1], _Config)
        except (OSError, ValueError, RecursionError) as error:
            raise Refusal(f"{path} can't be read ({error}), so Barry can't hold Codex to its limits.") from None
    return msgspec.convert(reduce(_merged, documents, {}), _Config)


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    if later.keys() & (selectors := {"sandbox_mode", "default_permissions"}):  # either replaces the other
        earlier = {key: value for key, value in earlier.items() if key not in selectors}
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


def _on_servers(config: _Config) -> Iterator[HarnessRule]:
    """A server that is switched off whole is left alone, as people do that after `barry import`."""
    for name, server in config.mcp_servers.items():
        asked = [tool for tool, settings in server.tools.items() if settings.get("approval_mode") == "prompt"]
        listed = server.enabled_tools
        unasked: Verdict = "ask" if server.default_tools_approval_mode == "prompt" else "allow"
        entries: list[tuple[str, Verdict, str]] = [
            ("*", unasked, "default_tools_approval_mode") if listed is None else ("*", "deny", "enabled_tools"),
            *((tool, unasked, "default_tools_approval_mode") for tool in listed or ()),
        ]
        for tool in (tool for tool in server.tools if listed is None or tool in listed):
            if "approval_mode" in server.tools[tool]:
                entries.append((tool, "ask" if tool in asked else "allow", "approval_mode"))
        entries += [(tool, "deny", "disabled_tools") for tool in server.disabled_tools]
        for tool, verdict, key in entries:
            regex = f"{limits.name_regex(name)}/{limits.name_regex(tool)}"
            yield HarnessRule(verdict, "server", (), regex, f"mcp_servers.{name}.{key}")


def _sandbox_of(config: _Config) -> _Sandbox:
    if not config.default_permissions:
        given = config.sandbox_workspace_write
        temporary = [] if given.exclude_slash_tmp and given.exclude_tmpdir_env_var else ["${tmp}"]
        roots = [*temporary, *map(limits.quoted, given.writable_roots or ())]
        return _Sandbox(config.sandbox_mode, bool(given.network_access), dict.fromkeys(roots, "write"))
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


def _as_bound(request: LimitsRequest, origin: Path | str, mode: str | None, *both: _Sandbox) -> Bound | None:
    """It allows only what the user's settings and the repository's both do."""
    if mode == FULL_ACCESS:
        return None
    roots = [path for path in both[0].paths if all(it.paths.get(path) == "write" for it in both)]
    added = [limits.quoted(Path(request.policy.workspace, it)) for it in [request.value_of("--add-dir")] if it]
    lists: dict[Field, list[str]] = {"files.writable": [] if mode == READ_ONLY else ["${workspace}", *roots, *added]}
    paths = [entry for it in both for entry in it.paths.items()]
    read_only = [path for path, access in paths if access == "read" and path.startswith("${workspace}/")]
    lists["files.denyWrite"] = [*_PROTECTED, *read_only]
    if hidden := [path for path, access in paths if access == "deny" and path != "/"]:
        lists["files.deny"] = hidden
    if mode == READ_ONLY or not all(it.has_network for it in both):
        lists["network.allow"] = []
    return request.sandbox_bound(origin, lists, is_required=mode is not None)
