"""`tool_search` and `call_tool`: how a client that can't defer tools itself reaches the deferred ones."""

from collections.abc import Mapping
from typing import Any

from barry.bags.offer import OfferedTool
from barry.bags.search import rank
from barry.protocol.mcp import ToolSpec

SEARCH = ToolSpec(
    "",
    "tool_search",
    "Find tools that are not in your list, from a plain description of the job. Run one with call_tool.",
    "read",
    {
        "type": "object",
        "properties": {"query": {"type": "string"}, "limit": {"type": "integer", "minimum": 1, "maximum": 50}},
        "required": ["query"],
    },
)
CALL = ToolSpec(
    "",
    "call_tool",
    "Run a tool that tool_search found, by its name.",
    "write",
    {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name"],
    },
)
_DEFAULT_LIMIT = 5
_DEFERRED_BY_THE_CLIENT = {"_meta": {"anthropic/alwaysLoad": False}}  # Claude Code hides these behind its own search


def describe(name: str, spec: ToolSpec) -> dict[str, Any]:
    annotations = spec.relayed.get("annotations", {}) | {"readOnlyHint": spec.access == "read"}
    entry = {"name": name, "description": spec.description, "inputSchema": spec.input_schema}
    return spec.relayed | entry | {"annotations": annotations}


def tool_list(tools: Mapping[str, OfferedTool], discovery: str) -> list[dict[str, Any]]:
    deferred = {name for name, offered in tools.items() if offered.visibility == "deferred"}
    shown = [describe(name, offered.spec) for name, offered in tools.items() if name not in deferred]
    if not deferred:
        return shown
    if discovery == "barry":
        return [*shown, describe(SEARCH.name, SEARCH), describe(CALL.name, CALL)]
    return shown + [describe(name, tools[name].spec) | _DEFERRED_BY_THE_CLIENT for name in tools if name in deferred]


def search(tools: Mapping[str, OfferedTool], arguments: Mapping[str, Any]) -> dict[str, Any]:
    texts = {name: f"{offered.bag.name} {offered.spec.description}" for name, offered in tools.items()}
    names = rank(texts, arguments["query"], int(arguments.get("limit", _DEFAULT_LIMIT)))
    found = (describe(name, tools[name].spec) for name in names)
    return {"tools": [{key: entry[key] for key in ("name", "description", "inputSchema")} for entry in found]}
