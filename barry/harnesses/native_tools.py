"""A harness's own tools as a table: the portable kind of each, and what a call to it touches."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from barry.policy import tools
from barry.protocol.policy import Call, FileUse, NameFilter, Tool

Arguments = Mapping[str, Any]
Effects = Callable[[Arguments], Call]
"""Raises `ValueError` if an argument that matters is missing, or isn't text. A `tool` in the call sets its access."""

STEERING = Tool("", access="read")
"""Touches nothing but the conversation."""
SUBAGENT = Tool("", access="read", kinds=("Agent", "Task"))
"""A subagent's own calls come to the gate one by one."""
PATCH = Tool("", kinds=(*tools.EDIT.kinds, *tools.WRITE.kinds))

_REPLACED = {kind for it in (tools.SHELL, tools.READ, PATCH, tools.GLOB, tools.GREP) for kind in it.kinds}
_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


class NativeTool(NamedTuple):
    kind: Tool
    effects: Effects | None = None


class NativeTools(Mapping[str, Tool]):
    def __init__(self, table: Mapping[str, NativeTool]) -> None:
        self._table = table
        self._tools = {name: replace(native.kind, name=name) for name, native in table.items()}

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def call(self, name: str, arguments: Arguments, cwd: str | None = None) -> Call:
        """Raises `ValueError`. A tool that isn't in the table has the access `unknown`, which any bound denies."""
        if name not in self._table:
            return Call(tool=Tool(name, access="unknown"), cwd=cwd)
        effects, tool = self._table[name].effects, self._tools[name]
        call = effects(arguments) if effects else Call()
        return replace(call, tool=replace(tool, access=call.tool.access) if call.tool else tool, cwd=call.cwd or cwd)


def is_replaced_when_hosted(tool: Tool) -> bool:
    return not _REPLACED.isdisjoint(tool.kinds)


def text(arguments: Arguments, name: str, default: str | None = None) -> str:
    value = arguments.get(name) or default
    if not isinstance(value, str):
        raise ValueError(f"`{name}` must be text")
    return value


def runs(command: str, folder: str | None = None) -> Effects:
    """Each of these takes the names of the arguments that matter."""
    return lambda arguments: Call(
        commands=(text(arguments, command, ""),), cwd=(text(arguments, folder, "") or None) if folder else None
    )


def opens(path: str, access: Literal["read", "write"]) -> Effects:
    def effects(arguments: Arguments) -> Call:
        given = text(arguments, path)
        # Some harnesses trim the path that they are given.
        return Call(files=tuple(FileUse(form, access) for form in dict.fromkeys((given, given.strip()))))

    return effects


def fetches(url: str) -> Effects:
    return lambda arguments: Call(urls=(text(arguments, url),))


def patches(patch: str) -> Effects:
    def effects(arguments: Arguments) -> Call:
        # The harnesses forgive white space around a heading, so a line of context that looks like one counts too.
        lines = map(str.strip, text(arguments, patch).split("\n"))
        paths = [line.partition(":")[2].strip() for line in lines if line.startswith(_PATCH_HEADINGS)]
        return Call(files=tuple(FileUse(path, "write") for path in dict.fromkeys(paths)))

    return effects


def searches(path: str) -> Effects:
    return lambda arguments: search_of(text(arguments, path, "."), ())


def search_of(path: str, only: tuple[str, ...]) -> Call:
    return Call(files=(FileUse(path.strip(), "read", NameFilter(only=only)),))


def names_in(glob: str) -> tuple[str, ...]:
    """One plain glob narrows a search. Anything more intricate is judged as the whole folder."""
    simple = re.fullmatch(r"(?:\*\*/)?([\w*.-]*)(?:\{([\w.,-]+)\})?", glob) if glob else None
    return tuple(simple[1] + ending for ending in (simple[2] or "").split(",")) if simple else ()
