"""opencode's permission rules: the user's, and the repository's, which it doesn't load under a bound."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import get_args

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
_OUTSIDE = "external_directory"
_EDITORS = ("write", "patch", "multiedit")

Entry = tuple[str, str, Verdict]
"""A permission's name, a pattern and an action. The last entry that matches a call decides."""


def read_limits(request: LimitsRequest) -> Limits:
    settings = OpencodeSettings(request.policy, request.environment)
    loaded = settings.read(with_repository=not request.sealed)
    sources: list[tuple[Path | str, Json, bool]] = [("opencode's settings", loaded, True)]
    if request.sealed and (paths := settings.repository_files()):
        sources.append((paths[-1], reduce(merged, map(settings.parse, paths)), False))
    agent = request.value_of("--agent") or str(loaded.get("default_agent", "build"))
    rules: list[HarnessRules] = []
    for origin, config, is_loaded in sources:
        entries = list(_entries(config, agent))
        rules += request.rules(origin, _on_tools(request, entries, is_loaded=is_loaded), is_loaded=is_loaded)
        rules += request.rules(origin, _on_outside_paths(request, entries), is_loaded=is_loaded)
    return Limits(tuple(rules))


def _entries(config: Json, agent: str) -> Iterator[Entry]:
    """An agent's own come after those for all agents, and the older `tools` switches before either."""
    for holder in (config, _table(_table(config.get("agent")).get(agent))):
        switches = _table(holder.get("tools")).items()
        older = {"edit" if name in _EDITORS else name: "allow" if is_on else "deny" for name, is_on in switches}
        for name, patterns in merged(older, _by_pattern(holder.get("permission"))).items():
            yield from ((name, *it) for it in _by_pattern(patterns).items() if it[1] in get_args(Verdict))


def _table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _by_pattern(value: object) -> Json:
    return {"*": value} if isinstance(value, str) else _table(value)


def _on_tools(request: LimitsRequest, entries: list[Entry], *, is_loaded: bool) -> Iterator[HarnessRule]:
    top = limits.project_folders(request.policy)[0]
    for name, pattern, verdict in entries:
        spelled, regex = _spelled(name, pattern, verdict), _regex(pattern, request)
        for permission, (part, kinds) in _PERMISSIONS.items():
            if fnmatchcase(permission, name) and (part != "tool" or pattern == "*"):
                start = f"(?:{limits.folder_regex(top)}/)?" if part in ("read", "write") else ""
                yield HarnessRule(verdict, part, kinds, start + regex, spelled)
        if pattern == "*":
            # In its interface, opencode itself asks about any tool that `*` covers, whatever the tool's name.
            is_asked = name == "*" and is_loaded and request.interactive
            server = limits.name_regex(name, spans_server=True)
            yield HarnessRule("allow" if is_asked else verdict, "server", (), server, spelled)


def _on_outside_paths(request: LimitsRequest, entries: list[Entry]) -> Iterator[HarnessRule]:
    inside = f"{limits.folder_regex(limits.project_folders(request.policy)[0])}(?:/.*)?"
    kinds = ("Bash", "Read", "Grep", *WRITERS)
    parts: tuple[CallPart, ...] = ("read", "write")
    for part in parts:
        for name, pattern, verdict in entries:
            if fnmatchcase(_OUTSIDE, name):
                yield HarnessRule(verdict, part, kinds, _regex(pattern, request), _spelled(name, pattern, verdict))
        yield HarnessRule("allow", part, kinds, inside, "")


def _regex(pattern: str, request: LimitsRequest) -> str:
    whole = re.sub(r"^(?:~|\$HOME)(?=/|$)", lambda _: request.policy.user_home, pattern)
    return ANYTHING if pattern == "*" else limits.wildcard_regex(whole, any_one="?")


def _spelled(name: str, pattern: str, verdict: Verdict) -> str:
    return f"{name}: {verdict}" if pattern == "*" else f"{name}: {pattern}: {verdict}"
