"""Makes a server's list of tools fit for any client. Some reject the whole list for one entry that they dislike."""

from contextlib import suppress
from typing import Any

import msgspec

from barry.policy.findings import quote

Tool = dict[str, Any]
_NEEDED = {"name": str, "description": str | None, "inputSchema": dict | None, "annotations": dict | None}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_ANNOTATIONS = {"title": str, **dict.fromkeys(_HINTS, bool)}


class _Icon(msgspec.Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: list[str] = []


def usable_tools(server: str, listed: list[Tool]) -> tuple[list[Tool], list[str]]:
    """Returns the tools that can be offered, and why each of the others is left out."""
    from barry.bags import tool_schemas  # a tenth of the daemon's start-up, if it were at the top

    usable, left_out = [], []
    for tool in listed:
        wrong = next((key for key, kind in _NEEDED.items() if not isinstance(tool.get(key) or None, kind)), None)
        if cause := (
            f"its `{wrong}` is malformed" if wrong else tool_schemas.problem_with(tool.get("inputSchema") or {})
        ):
            left_out.append(f"the tool {quote(str(tool.get('name')))} of `{server}` is left out, since {cause}")
        else:
            usable.append(_tidied(tool))
    return usable, left_out


def _tidied(tool: Tool) -> Tool:
    """The same tool, less any decoration that is malformed."""
    from barry.bags.tool_schemas import problem_with

    annotations, output = tool.get("annotations") or {}, tool.get("outputSchema") or {}
    is_usable = _is_an_objects_schema(output) and not problem_with(output)
    return tool | {
        "inputSchema": _without_boolean_properties(tool.get("inputSchema") or {}),
        "outputSchema": _without_boolean_properties(output) if is_usable else None,
        "annotations": {key: it for key, it in annotations.items() if isinstance(it, _ANNOTATIONS.get(key, object))},
        "title": tool.get("title") if _fits(tool.get("title"), str) else None,
        "icons": tool.get("icons") if _fits(tool.get("icons"), list[_Icon]) else None,
    }


def _without_boolean_properties(schema: dict[str, Any]) -> dict[str, Any]:
    """`true` and `false` are schemas, but MCP's TypeScript SDK takes only objects there."""
    if not isinstance(properties := schema.get("properties"), dict):
        return schema
    return schema | {
        "properties": {
            name: {} if it is True else {"not": {}} if it is False else it for name, it in properties.items()
        }
    }


def _is_an_objects_schema(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "object"


def _fits(value: object, kind: Any) -> bool:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, kind) is not None
    return False
