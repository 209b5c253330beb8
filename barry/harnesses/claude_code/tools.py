"""Claude Code's own tools, and what a call to each touches."""

import re
from collections.abc import Callable

from barry.harnesses import natives
from barry.harnesses.natives import Arguments, Effects, Native, NativeTools, text
from barry.policy import tools
from barry.policy.urls import destination
from protocol.policy import Call, Tool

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
    only = natives.names_in(glob) if glob else _FILE_TYPES.get(text(arguments, "type", ""), ())
    return natives.search_of(text(arguments, "path", "."), only)


def _agent(arguments: Arguments) -> Call:
    isolation = text(arguments, "isolation", "")
    return Call(tool=Tool("", access="write" if isolation == "worktree" else "unknown") if isolation else None)


def _leaves_the_gate(when: Callable[[Arguments], object]) -> Effects:
    """For a tool that can hand work to a session that Barry doesn't gate."""
    return lambda arguments: Call(tool=Tool("", access="unknown") if when(arguments) else None)


TOOLS = NativeTools(
    {
        "Bash": Native(tools.SHELL, natives.runs("command")),
        "Monitor": Native(tools.SHELL, _monitor),
        "Read": Native(tools.READ, natives.opens("file_path", "read")),
        "Write": Native(tools.WRITE, natives.opens("file_path", "write")),
        "Edit": Native(tools.EDIT, natives.opens("file_path", "write")),
        "NotebookEdit": Native(tools.EDIT, natives.opens("notebook_path", "write")),
        "Glob": Native(tools.GLOB),
        "Grep": Native(tools.GREP, _grep),
        "WebFetch": Native(tools.FETCH, natives.fetches("url")),
        "WebSearch": Native(tools.SEARCH),
        "EnterWorktree": Native(Tool("")),
        "ExitWorktree": Native(Tool("")),
        "Agent": Native(natives.SUBAGENT, _agent),
        "Task": Native(natives.SUBAGENT, _agent),
        "SendMessage": Native(
            natives.STEERING, _leaves_the_gate(lambda it: not _SUBAGENT_ID.match(text(it, "to", "")))
        ),
        "CronCreate": Native(natives.STEERING, _leaves_the_gate(lambda it: it.get("durable"))),
        **dict.fromkeys(_STEERING, Native(natives.STEERING)),
    }
)
