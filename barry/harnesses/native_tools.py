"""A harness's own tools as a table: the portable kind of each, and what a call to it touches."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from barry.bags.arguments import effects_of_uri
from barry.policy import tools
from barry.protocol.policy import Call, FileUse, NameFilter, Tool

Arguments = Mapping[str, Any]
Effects = Callable[[Arguments], Call]
"""Raises `ValueError` if an argument that matters is missing, or isn't text. A `tool` in the call sets its access."""
_Spellings = Callable[[str], Iterable[str]]
"""From a path in a call to each path that the harness might open for it."""

CONVERSATION_ONLY = Tool("", access="read")
"""The kind of a tool that touches nothing but the conversation, such as a to-do list."""
SUBAGENT = Tool("", access="read", kinds=("Agent", "Task"))
"""A subagent's own calls come to the gate one by one."""
PATCH = Tool("", kinds=(*tools.EDIT.kinds, *tools.WRITE.kinds))

_REPLACED = {kind for it in (tools.SHELL, tools.READ, PATCH, tools.GLOB, tools.GREP) for kind in it.kinds}


class NativeTool(NamedTuple):
    kind: Tool
    effects: Effects | None = None


class NativeTools(dict[str, Tool]):
    def __init__(self, table: Mapping[str, NativeTool]) -> None:
        super().__init__({name: replace(native.kind, name=name) for name, native in table.items()})
        self._table = table

    def call(self, name: str, arguments: Arguments, cwd: str | None = None) -> Call:
        """Raises `ValueError`. A tool that isn't in the table has the access `unknown`, which any bound denies."""
        if name not in self._table:
            return Call(tool=Tool(name, access="unknown"), cwd=cwd)
        effects, tool = self._table[name].effects, self[name]
        call = effects(arguments) if effects else Call()
        return replace(call, tool=replace(tool, access=call.tool.access) if call.tool else tool, cwd=call.cwd or cwd)


def is_replaced_when_hosted(tool: Tool) -> bool:
    return not _REPLACED.isdisjoint(tool.kinds)


def text_argument(arguments: Arguments, name: str, default: str | None = None) -> str:
    value = arguments.get(name) or default
    if not isinstance(value, str):
        raise ValueError(f"`{name}` must be text")
    return value


def _trimmed_or_not(path: str) -> Iterable[str]:
    """Some harnesses trim the path that they are given."""
    return dict.fromkeys((path, path.strip()))


def runs(command: str, folder: str | None = None) -> Effects:
    """Like the functions below, this takes the names of the tool's arguments, and not their values."""
    return lambda arguments: Call(
        commands=(text_argument(arguments, command, ""),),
        cwd=(text_argument(arguments, folder, "") or None) if folder else None,
    )


def opens(path: str, access: Literal["read", "write"], spellings: _Spellings = _trimmed_or_not) -> Effects:
    return lambda arguments: Call(files=tuple(FileUse(it, access) for it in spellings(text_argument(arguments, path))))


def fetches(url: str) -> Effects:
    return lambda arguments: Call(urls=(text_argument(arguments, url),))


def reads_resource(uri: str) -> Effects:
    """Another MCP server's resource may be a file or a page."""
    return lambda arguments: effects_of_uri(text_argument(arguments, uri, ""))


def searches(path: str, glob: str = "", resolve: Callable[[str], str] = str.strip) -> Effects:
    return lambda arguments: search_call(
        resolve(text_argument(arguments, path, ".")), name_patterns(text_argument(arguments, glob, "") if glob else "")
    )


def search_call(path: str, only: tuple[str, ...]) -> Call:
    return Call(files=(FileUse(path, "read", NameFilter(only=only)),))


def name_patterns(glob: str) -> tuple[str, ...]:
    """One plain glob narrows a search. Anything more intricate is judged as the whole folder."""
    simple = re.fullmatch(r"(?:\*\*/)?([\w*.-]*)(?:\{([\w.,-]+)\})?", glob) if glob else None
    return tuple(simple[1] + extension for extension in (simple[2] or "").split(",")) if simple else ()
