"""Which tools a session is offered, under what names, and what a call to one touches."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from barry.policy import tools
from barry.policy.decide import Compiled, is_listed
from barry.policy.files import absolute, normalise
from barry.policy.urls import destination, local_path
from protocol.mcp import Role, ToolSpec
from protocol.policy import Call, FileUse, PackedBag, Policy, Tool

_LONGEST_NAME = 64 - len("mcp__barry__")  # what model APIs allow, less a harness's prefix


class Offered(NamedTuple):
    bag: PackedBag
    spec: ToolSpec
    tool: Tool

    @classmethod
    def of(cls, bag: PackedBag, spec: ToolSpec) -> "Offered":
        runs_commands = "shell" in spec.roles.values()
        return cls(bag, spec, tools.bag_tool(bag.namespace, spec.name, spec.access, runs_commands=runs_commands))

    @property
    def qualified_name(self) -> str:
        return f"{self.bag.namespace}:{self.spec.name}"

    @property
    def disabled(self) -> bool:
        return self.bag.visibility.get(self.spec.name) == "disabled"


def granted_bags(compiled: Compiled, *, native_tools: bool) -> list[PackedBag]:
    left_out = tools.REPLACED_BY_NATIVE_TOOLS if native_tools else frozenset()
    namespaces = compiled.grants.keys() - left_out
    return [bag for bag in compiled.policy.bags if bag.tools_file and bag.namespace in namespaces]


def by_public_name(every: Iterable[Offered]) -> dict[str, Offered]:
    """Named before the bounds filter them, so that a bound never changes what another tool is called."""
    enabled = [offered for offered in every if not offered.disabled]
    uses = Counter(offered.spec.name for offered in enabled)
    named: dict[str, Offered] = {}
    for offered in enabled:
        name = offered.spec.name if uses[offered.spec.name] == 1 else f"{offered.bag.name}_{offered.spec.name}"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if len(name) > _LONGEST_NAME or name in named or (name != offered.spec.name and name in uses):
            digest = hashlib.sha256(f"{offered.bag.name}:{offered.spec.name}".encode()).hexdigest()[:8]
            name = f"{name[: _LONGEST_NAME - 9]}_{digest}"
        named[name] = offered
    return named


def listed(compiled: Compiled, named: Mapping[str, Offered]) -> dict[str, Offered]:
    return {name: offered for name, offered in named.items() if is_listed(compiled, offered.tool)}


def prepare(offered: Offered, arguments: Mapping[str, Any], policy: Policy) -> tuple[Call, dict[str, Any]]:
    """The call to judge, and the arguments to pass on if it is allowed, which hold exactly what was judged."""
    found: dict[Role, list[str]] = {"read": [], "write": [], "shell": [], "url": []}

    def visit(value: Any, role: Role) -> Any:
        if isinstance(value, list):
            return [visit(item, role) for item in value]
        if not isinstance(value, str):
            return value
        if role in ("read", "write"):
            value = normalise(absolute(value, cwd=policy.workspace, home=policy.user_home))
        found[role].append(value)
        return value

    judged = dict(arguments)
    for name, role in offered.spec.roles.items():
        default = offered.spec.input_schema.get("properties", {}).get(name, {}).get("default")
        if name in judged or default is not None:
            judged[name] = visit(judged.get(name, default), role)
    files = [*(FileUse(path, "read") for path in found["read"]), *(FileUse(path, "write") for path in found["write"])]
    # A write tool must be taken to send what it has to its URL.
    sent_to = found["url"] if offered.spec.access == "write" else []
    files += [FileUse(path, "write") for url in sent_to if (path := local_path(url.strip()))]
    network = tuple(destination(url.strip(), writes=True) for url in sent_to if not local_path(url.strip()))
    call = Call(
        tool=offered.tool, files=tuple(files), commands=tuple(found["shell"]), urls=tuple(found["url"]), network=network
    )
    return call, judged
