"""The kinds of tool that rules can name under any harness, and which tools a policy's traits grant."""

from collections.abc import Iterable
from typing import Literal

from barry.policy.findings import quote
from barry.protocol.policy import Grant, Tool

# Each harness's adapter says which of its own tools are of these kinds.
SHELL = Tool("Bash", access="varies", kinds=("Bash",))
READ = Tool("Read", access="read", kinds=("Read",))
WRITE = Tool("Write", kinds=("Write",))
EDIT = Tool("Edit", kinds=("Edit",))
GLOB = Tool("Glob", access="read", kinds=("Glob",))
GREP = Tool("Grep", access="read", kinds=("Grep",))
FETCH = Tool("WebFetch", access="read", kinds=("WebFetch",))
SEARCH = Tool("WebSearch", access="read", kinds=("WebSearch",))
KINDS = (SHELL, READ, WRITE, EDIT, GLOB, GREP, FETCH, SEARCH)

BEGIN_ACTION = Tool("begin_action", "actions", "varies")
COMPLETE_ACTION = Tool("complete_action", "actions", "varies")

_SHIPPED_KINDS = {
    ("actions", "begin_action"): BEGIN_ACTION,
    ("actions", "complete_action"): COMPLETE_ACTION,
    ("bash", "bash"): SHELL,
    ("files", "read"): READ,
    ("files", "write"): WRITE,
    ("files", "edit"): EDIT,
    ("files", "glob"): GLOB,
    ("files", "grep"): GREP,
    ("web", "fetch"): FETCH,
}
REPLACED_BY_NATIVE_TOOLS = frozenset({"bash", "files"})
"""The namespaces that are left out of a session whose harness has file and shell tools of its own."""


def bag_tool(namespace: str, name: str, access: Literal["read", "write"], *, runs_commands: bool = False) -> Tool:
    if kind := _SHIPPED_KINDS.get((namespace, name)):
        return Tool(name, namespace, kind.access, kind.kinds)
    return Tool(name, namespace, access, SHELL.kinds if runs_commands else ())


def widest_grants(grants: Iterable[Grant]) -> dict[str, Grant]:
    """Traits only add, so each namespace has the widest of its grants."""
    ranked = sorted(grants, key=lambda grant: (grant.access == "readwrite", grant.trait))
    return {grant.namespace: grant for grant in ranked}


def missing_grant(tool: Tool, grants: dict[str, Grant]) -> str | None:
    """Why the traits don't cover a tool, or None if they do."""
    if tool.namespace is None:
        return None
    name = quote(f"{tool.namespace}:{tool.name}")
    if not (grant := grants.get(tool.namespace)):
        return f"no trait grants {name}."
    if tool.access == "write" and grant.access == "read":
        return f"{name} is a write tool, and trait `{grant.trait}` grants only read access."
    return None
