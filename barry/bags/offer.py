"""Which tools a session is offered, under what names, and what a call to one touches."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from barry.bags import programs
from barry.bags.arguments import Folders, effects_of
from barry.policy import tools
from barry.policy.decide import CompiledPolicy, is_listed
from barry.policy.files import absolute, normalise
from barry.policy.hosts import local_path, url_destination
from barry.protocol.mcp import ToolSpec
from barry.protocol.policy import Call, FileUse, PackedBag, Policy, Role, Tool, UpstreamServer, Visibility

_PUNCTUATION = re.compile(r"[^A-Za-z0-9*?]")
_RESERVED = ("tool_search", "call_tool")
_LONGEST_NAME = 64 - len("mcp__barry__")  # what model APIs allow, less a harness's prefix


class OfferedTool(NamedTuple):
    bag: PackedBag
    spec: ToolSpec
    tool: Tool

    @classmethod
    def of(cls, bag: PackedBag, spec: ToolSpec) -> "OfferedTool":
        runs_commands = "shell" in (spec.roles or {}).values()
        tool = tools.bag_tool(bag.namespace, spec.name, spec.access, runs_commands=runs_commands)
        names = (
            name for server in bag.servers if server.name == spec.server for name in (server.name, *server.aliases)
        )
        return cls(bag, spec, replace(tool, server_names=tuple(names)))

    @property
    def qualified_name(self) -> str:
        return f"{self.bag.namespace}:{self.spec.name}"

    @property
    def visibility(self) -> Visibility:
        """The tool's own entry, or else the last glob that matches it."""
        settings, name = self.bag.visibility, self.spec.name
        by_glob = (level for glob, level in reversed(settings.items()) if "*" in glob and fnmatchcase(name, glob))
        return settings.get(name) or next(by_glob, "enabled")

    @property
    def disabled(self) -> bool:
        server = next((server for server in self.bag.servers if server.name == self.spec.server), None)
        return self.visibility == "disabled" or bool(server and _is_switched_off(self.spec.name, server))


def _is_switched_off(tool: str, server: UpstreamServer) -> bool:
    """A list may have come from a harness, which spells a tool's punctuation in its own way."""

    def is_among(globs: Iterable[str]) -> bool:
        return any(fnmatchcase(_PUNCTUATION.sub("_", tool), _PUNCTUATION.sub("_", glob)) for glob in globs)

    return is_among(server.disabled_tools) or (server.enabled_tools is not None and not is_among(server.enabled_tools))


def granted_bags(compiled: CompiledPolicy, *, native_tools: bool) -> list[PackedBag]:
    left_out = tools.REPLACED_BY_NATIVE_TOOLS if native_tools else frozenset()
    namespaces = (compiled.grants.keys() - left_out) | (
        {tools.COMPLETE_ACTION.namespace} if compiled.policy.task else set()
    )
    return [bag for bag in compiled.policy.bags if bag.has_tools and bag.namespace in namespaces]


def by_public_name(all_tools: Iterable[OfferedTool]) -> dict[str, OfferedTool]:
    """Names are chosen before the bounds filter the tools, so that a bound never changes another tool's name."""
    enabled = [offered for offered in all_tools if not offered.disabled]
    uses = Counter([*_RESERVED, *(offered.spec.name for offered in enabled)])
    in_bag = Counter((offered.bag.name, offered.spec.name) for offered in enabled)
    named: dict[str, OfferedTool] = {}
    for offered in enabled:
        spec = offered.spec
        owner = (in_bag[offered.bag.name, spec.name] > 1 and spec.server) or offered.bag.name
        name = spec.name if uses[spec.name] == 1 else f"{owner}_{spec.name}"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if len(name) > _LONGEST_NAME or name in named or (name != offered.spec.name and name in uses):
            digest = hashlib.sha256(f"{offered.bag.name}:{owner}:{spec.name}".encode()).hexdigest()[:8]
            name = f"{name[: _LONGEST_NAME - 9]}_{digest}"
        named[name] = offered
    return named


def listed(compiled: CompiledPolicy, named: Mapping[str, OfferedTool]) -> dict[str, OfferedTool]:
    return {name: offered for name, offered in named.items() if is_listed(compiled, offered.tool)}


def prepare(offered: OfferedTool, arguments: Mapping[str, Any], policy: Policy) -> tuple[Call, dict[str, Any]]:
    """The call to judge, and the arguments to pass on if it is allowed, which hold exactly what was judged."""
    if offered.spec.server:
        return replace(_upstream_effects(offered, arguments, policy), tool=offered.tool), dict(arguments)
    by_role: dict[Role, list[str]] = {"read": [], "write": [], "shell": [], "url": []}

    def visit(value: Any, role: Role) -> Any:
        if isinstance(value, list):
            return [visit(item, role) for item in value]
        if not isinstance(value, str):
            return value
        if role in ("read", "write"):
            value = normalise(absolute(value, cwd=policy.workspace, home=policy.user_home))
        by_role[role].append(value)
        return value

    judged = dict(arguments)
    for name, role in (offered.spec.roles or {}).items():
        default = offered.spec.input_schema.get("properties", {}).get(name, {}).get("default")
        if name in judged or default is not None:
            judged[name] = visit(judged.get(name, default), role)
    files = [FileUse(path, "read") for path in by_role["read"]]
    files += [FileUse(path, "write") for path in by_role["write"]]
    # A write tool must be taken to send what it has to its URL.
    sent_to = by_role["url"] if offered.spec.access == "write" else []
    files += [FileUse(path, "write") for url in sent_to if (path := local_path(url.strip()))]
    network = tuple(url_destination(url.strip(), writes=True) for url in sent_to if not local_path(url.strip()))
    call = Call(
        tool=offered.tool,
        files=tuple(files),
        commands=tuple(by_role["shell"]),
        urls=tuple(by_role["url"]),
        network=network,
    )
    return call, judged


def _upstream_effects(offered: OfferedTool, arguments: Mapping[str, Any], policy: Policy) -> Call:
    bag, workspace = offered.bag, policy.workspace
    server = next(server for server in bag.servers if server.name == offered.spec.server)
    folder = programs.server_folder(bag, server, workspace) if server.command else None
    words = (programs.fill_placeholders(word, bag, workspace) for word in server.command[1:])
    roots = [path for word in words if os.path.isdir(path := os.path.join(folder or "", os.path.expanduser(word)))]
    return effects_of(offered.spec, arguments, Folders(workspace, roots, folder))
