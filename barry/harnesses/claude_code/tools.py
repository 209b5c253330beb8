"""Claude Code's own tools, and what a call to each touches."""

import re
from collections.abc import Callable

from barry.harnesses import native_tools
from barry.harnesses.native_tools import Arguments, Effects, NativeTool, NativeTools, text
from barry.policy import tools
from barry.policy.urls import destination
from barry.protocol.policy import Call, Tool

_STEERING = (
    *("Skill", "ToolSearch", "AskUserQuestion", "ReportFindings", "EnterPlanMode", "ExitPlanMode", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop"),
    *("CronDelete", "CronList", "ScheduleWakeup"),
)
_FILE_TYPES = {
    "py": ("*.py", "*.pyi"),
    "js": ("*.js", "*.jsx", "*.mjs", "*.cjs", "*.vue"),
    "ts": ("*.ts", "*.tsx", "*.mts", "*.cts"),
    "go": ("*.go",),
    "rust": ("*.rs",),
    "java": ("*.java", "*.jsp", "*.jspx", "*.properties"),
}
_SUBAGENT_ID = re.compile(r"a[0-9a-f]{16}\Z")


def _monitor(arguments: Arguments) -> Call:
    socket = arguments.get("ws")
    return Call(
        commands=(text(arguments, "command", ""),),
        network=(destination(text(socket, "url"), writes=True),) if isinstance(socket, dict) else (),
    )


def _grep(arguments: Arguments) -> Call:
    glob = text(arguments, "glob", "")
    only = native_tools.names_in(glob) if glob else _FILE_TYPES.get(text(arguments, "type", ""), ())
    return native_tools.search_of(text(arguments, "path", "."), only)


def _agent(arguments: Arguments) -> Call:
    isolation = text(arguments, "isolation", "")
    return Call(tool=Tool("", access="write" if isolation == "worktree" else "unknown") if isolation else None)


def _leaves_the_gate(when: Callable[[Arguments], object]) -> Effects:
    """For a tool that can hand work to a session that Barry doesn't gate."""
    return lambda arguments: Call(tool=Tool("", access="unknown") if when(arguments) else None)


TOOLS = NativeTools(
    {
        "Bash": NativeTool(tools.SHELL, native_tools.runs("command")),
        "Monitor": NativeTool(tools.SHELL, _monitor),
        "Read": NativeTool(tools.READ, native_tools.opens("file_path", "read")),
        "Write": NativeTool(tools.WRITE, native_tools.opens("file_path", "write")),
        "Edit": NativeTool(tools.EDIT, native_tools.opens("file_path", "write")),
        "NotebookEdit": NativeTool(tools.EDIT, native_tools.opens("notebook_path", "write")),
        "Glob": NativeTool(tools.GLOB),
        "Grep": NativeTool(tools.GREP, _grep),
        "WebFetch": NativeTool(tools.FETCH, native_tools.fetches("url")),
        "WebSearch": NativeTool(tools.SEARCH),
        "EnterWorktree": NativeTool(Tool("")),
        "ExitWorktree": NativeTool(Tool("")),
        "Agent": NativeTool(native_tools.SUBAGENT, _agent),
        "Task": NativeTool(native_tools.SUBAGENT, _agent),
        "SendMessage": NativeTool(
            native_tools.STEERING, _leaves_the_gate(lambda it: not _SUBAGENT_ID.match(text(it, "to", "")))
        ),
        "CronCreate": NativeTool(native_tools.STEERING, _leaves_the_gate(lambda it: it.get("durable"))),
        **dict.fromkeys(_STEERING, NativeTool(native_tools.STEERING)),
    }
)
