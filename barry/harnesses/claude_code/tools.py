"""Claude Code's own tools, and what a call to each touches."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from barry.policy import tools
from barry.policy.urls import destination
from protocol.policy import Call, FileUse, NameFilter, Tool

Arguments = Mapping[str, Any]

# These steer the conversation. A subagent's own calls come to the gate one by one.
_STEERING = (
    *("Agent", "Task", "SendMessage", "Skill", "ToolSearch", "AskUserQuestion", "ReportFindings"),
    *("EnterPlanMode", "ExitPlanMode", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    *("TaskOutput", "TaskStop", "CronCreate", "CronDelete", "CronList", "ScheduleWakeup"),
)
_KINDS = {
    "Bash": tools.SHELL,
    "Monitor": tools.SHELL,
    "Read": tools.READ,
    "Write": tools.WRITE,
    "Edit": tools.EDIT,
    "NotebookEdit": tools.EDIT,
    "Glob": tools.GLOB,
    "Grep": tools.GREP,
    "WebFetch": tools.FETCH,
    "WebSearch": tools.SEARCH,
    "EnterWorktree": Tool(""),
    "ExitWorktree": Tool(""),
    **dict.fromkeys(_STEERING, Tool("", access="read")),
    "Agent": Tool("", access="read", kinds=("Agent", "Task")),
    "Task": Tool("", access="read", kinds=("Agent", "Task")),
}
TOOLS = {name: replace(kind, name=name) for name, kind in _KINDS.items()}

_FILE_TYPES = {
    "py": ("*.py", "*.pyi"),
    "js": ("*.js", "*.jsx", "*.mjs", "*.cjs", "*.vue"),
    "ts": ("*.ts", "*.tsx", "*.mts", "*.cts"),
    "go": ("*.go",),
    "rust": ("*.rs",),
    "java": ("*.java", "*.jsp", "*.jspx", "*.properties"),
}
_SUBAGENT_ID = re.compile(r"a[0-9a-f]{16}\Z")


def native_call(tool: str, arguments: Arguments) -> Call | None:
    """Raises `ValueError` if an argument that matters is missing, or isn't text."""
    if tool not in TOOLS:
        return None
    call = _EFFECTS[tool](arguments) if tool in _EFFECTS else Call()
    return replace(call, tool=replace(TOOLS[tool], access=call.tool.access) if call.tool else TOOLS[tool])


def _text(arguments: Arguments, name: str, default: str | None = None) -> str:
    value = arguments.get(name) or default
    if not isinstance(value, str):
        raise ValueError(f"`{name}` must be text")
    return value


def _file(name: str, access: Any) -> Callable[[Arguments], Call]:
    def effects(arguments: Arguments) -> Call:
        path = _text(arguments, name)
        # Claude Code trims the path that it is given.
        return Call(files=tuple(FileUse(form, access) for form in dict.fromkeys((path, path.strip()))))

    return effects


def _monitor(arguments: Arguments) -> Call:
    socket = arguments.get("ws")
    return Call(
        commands=(_text(arguments, "command", ""),),
        network=(destination(_text(socket, "url"), writes=True),) if isinstance(socket, dict) else (),
    )


def _grep(arguments: Arguments) -> Call:
    glob = _text(arguments, "glob", "")
    # One plain glob narrows the search. Anything more intricate is judged as the whole folder.
    simple = re.fullmatch(r"(?:\*\*/)?([\w*.-]*)(?:\{([\w.,-]+)\})?", glob)
    if not glob:
        only = _FILE_TYPES.get(_text(arguments, "type", ""), ())
    else:
        only = tuple(simple[1] + ending for ending in (simple[2] or "").split(",")) if simple else ()
    path = _text(arguments, "path", ".").strip()
    return Call(files=(FileUse(path, "read", NameFilter(only=only)),))


def _as(access: Any, when: Callable[[Arguments], object]) -> Callable[[Arguments], Call]:
    return lambda arguments: Call(tool=Tool("", access=access) if when(arguments) else None)


def _agent(arguments: Arguments) -> Call:
    isolation = _text(arguments, "isolation", "")
    return Call(tool=Tool("", access="write" if isolation == "worktree" else "unknown") if isolation else None)


_EFFECTS: dict[str, Callable[[Arguments], Call]] = {
    "Bash": lambda arguments: Call(commands=(_text(arguments, "command", ""),)),
    "Monitor": _monitor,
    "Read": _file("file_path", "read"),
    "Write": _file("file_path", "write"),
    "Edit": _file("file_path", "write"),
    "NotebookEdit": _file("notebook_path", "write"),
    "Grep": _grep,
    "WebFetch": lambda arguments: Call(urls=(_text(arguments, "url"),)),
    "Agent": _agent,
    "Task": _agent,
    # Each of these can hand work to a session that Barry doesn't gate.
    "SendMessage": _as("unknown", lambda arguments: not _SUBAGENT_ID.match(_text(arguments, "to", ""))),
    "CronCreate": _as("unknown", lambda arguments: arguments.get("durable")),
}
