"""opencode's permission rules: the user's, and the repository's, which opencode doesn't load under a bound."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from barry.harnesses import limits
from barry.harnesses.limits import WRITERS, Limits, LimitsRequest
from barry.harnesses.opencode.settings import Json, OpencodeSettings, merged
from barry.policy.harness_rules import ANYTHING
from barry.protocol.policy import CallPart, HarnessRule, HarnessRules, Verdict

_PERMISSIONS: dict[str, tuple[CallPart, tuple[str, ...]]] = {
    "bash": ("command", ("Bash",)),
    "read": ("read", ("Read",)),
    "edit": ("write", WRITERS),
    "webfetch": ("url", ("WebFetch",)),
    "websearch": ("tool", ("WebSearch",)),
    "glob": ("tool", ("Glob",)),
    "grep": ("tool", ("Grep",)),
    "task": ("tool", ("Agent",)),
}
_UNGATED_PERMISSIONS = ("task", "skill", "todowrite", "question", "lsp")
"""The gate can't tell these tools apart, or for `task` which subagent a call starts."""
_LIMITING_SWITCHES = {"share": "disabled", "formatter": False, "lsp": False}
_BUILT_IN_AGENTS = ("build", "plan", "general", "explore")
_OUTSIDE = "external_directory"
_EDITORS = ("write", "patch", "multiedit")

Entry = tuple[str, str, Verdict]
"""A permission's name, a pattern and an action. The last entry that matches a call decides."""


def read_limits(request: LimitsRequest) -> Limits:
    settings = OpencodeSettings(request.policy, request.environment)
    loaded = settings.read(with_repository=not request.sealed)
    repository = settings.repository() if request.sealed else {}
    flagged = limits.flag_value(request.arguments, "--agent")
    agent = flagged or _starting_agent(loaded, repository)
    sources: list[tuple[Path | str, list[Entry], bool]] = [
        ("opencode's settings", [*_built_in_entries(agent), *_entries(loaded, agent)], True)
    ]
    if repository:
        # The agent that the repository starts with may not be loaded, and its rules hold all the same.
        repository_agent = flagged or str(repository.get("default_agent", agent))
        built_in = _built_in_entries(repository_agent) if repository_agent != agent else []
        sources.append((settings.repository_files()[-1], [*built_in, *_entries(repository, repository_agent)], False))
    rules: list[HarnessRules] = []
    for origin, entries, is_loaded in sources:
        rules += request.rules(origin, _tool_rules(request, entries, is_loaded=is_loaded), is_loaded=is_loaded)
        rules += request.rules(origin, _outside_path_rules(request, entries), is_loaded=is_loaded)
    return Limits(tuple(rules))


def repository_limits(settings: OpencodeSettings, arguments: Sequence[str]) -> Json:
    """The settings by which the repository only takes away, and which no rule of Barry's can stand in for."""
    user, repository = settings.read(with_repository=False), settings.repository()
    starting_agent = limits.flag_value(arguments, "--agent") or _starting_agent(user, repository)
    carried = limits.switches_in(repository, _LIMITING_SWITCHES)
    if starting_agent == "plan":
        carried["default_agent"] = starting_agent
    if disabled := _list(repository.get("disabled_providers")):
        carried["disabled_providers"] = [*_list(user.get("disabled_providers")), *disabled]
    if isinstance(enabled := repository.get("enabled_providers"), list):
        carried["enabled_providers"] = [it for it in enabled if it in _list(user.get("enabled_providers", enabled))]
    ungated = (it for it in _entries(repository, starting_agent) if it[0] in _UNGATED_PERMISSIONS)
    carried["permission"] = _denials(entry for entry in ungated if entry[:2] != ("task", "*"))
    carried["agent"] = {
        name: {"permission": _denials(_own_entries(_table(agent))), **limits.switches_in(agent, {"disable": True})}
        for name, agent in _table(repository.get("agent")).items()
        if name != starting_agent and (name in _BUILT_IN_AGENTS or name in _table(user.get("agent")))
    }
    return carried


def _starting_agent(loaded: Json, repository: Json) -> str:
    return str(loaded.get("default_agent") or ("plan" if repository.get("default_agent") == "plan" else "build"))


def _built_in_entries(agent: str) -> list[Entry]:
    return [("edit", "*", "deny"), ("edit", ".opencode/plans/*.md", "allow")] if agent == "plan" else []


def _denials(entries: Iterable[Entry]) -> Json:
    """As `permission` settings. An `ask` becomes a denial, since after the user's rules it could lift one of theirs."""
    denials: Json = {}
    for name, pattern, verdict in entries:
        if verdict != "allow":
            # The last key that matches decides, and the `*` makes a new key, which comes after the user's.
            denials.setdefault(f"{name}*", {})[pattern] = "deny"
    return denials


def _entries(config: Json, agent: str) -> list[Entry]:
    """An agent's own entries come after those for all agents."""
    return [*_own_entries(config), *_own_entries(_table(_table(config.get("agent")).get(agent)))]


def _own_entries(holder: Json) -> Iterator[Entry]:
    """The older `tools` switches come before `permission`."""
    switches = _table(holder.get("tools")).items()
    older = {"edit" if name in _EDITORS else name: "allow" if is_on else "deny" for name, is_on in switches}
    for name, patterns in merged(older, _by_pattern(holder.get("permission"))).items():
        yield from ((name, *it) for it in _by_pattern(patterns).items() if it[1] in get_args(Verdict))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _by_pattern(value: object) -> Json:
    return {"*": value} if isinstance(value, str) else _table(value)


def _tool_rules(request: LimitsRequest, entries: list[Entry], *, is_loaded: bool) -> Iterator[HarnessRule]:
    top = limits.project_folders(request.policy)[0]
    for name, pattern, verdict in entries:
        as_written, regex = _as_written(name, pattern, verdict), _regex(pattern, request)
        for permission, (part, kinds) in _PERMISSIONS.items():
            if fnmatchcase(permission, name) and (part != "tool" or pattern == "*"):
                start = f"(?:{limits.folder_regex(top)}/)?" if part in ("read", "write") else ""
                yield HarnessRule(verdict, part, kinds, start + regex, as_written)
        if pattern == "*":
            # In its interface, opencode itself asks about any tool that `*` covers, whatever the tool's name.
            is_asked = name == "*" and is_loaded and request.interactive
            server = limits.name_regex(name, spans_server=True)
            yield HarnessRule("allow" if is_asked else verdict, "server", (), server, as_written)


def _outside_path_rules(request: LimitsRequest, entries: list[Entry]) -> Iterator[HarnessRule]:
    inside = f"{limits.folder_regex(limits.project_folders(request.policy)[0])}(?:/.*)?"
    kinds = ("Bash", "Read", "Grep", *WRITERS)
    parts: tuple[CallPart, ...] = ("read", "write")
    for part in parts:
        for name, pattern, verdict in entries:
            if fnmatchcase(_OUTSIDE, name):
                yield HarnessRule(verdict, part, kinds, _regex(pattern, request), _as_written(name, pattern, verdict))
        yield HarnessRule("allow", part, kinds, inside, "")


def _regex(pattern: str, request: LimitsRequest) -> str:
    expanded = re.sub(r"^(?:~|\$HOME)(?=/|$)", lambda _: request.policy.user_home, pattern)
    return ANYTHING if pattern == "*" else limits.wildcard_regex(expanded, any_one="?")


def _as_written(name: str, pattern: str, verdict: Verdict) -> str:
    return f"{name}: {verdict}" if pattern == "*" else f"{name}: {pattern}: {verdict}"
