"""Claude Code's own tools, what a call to each touches, and the answers that its hooks take."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from barry.harnesses import native_tools
from barry.harnesses.adapter import SERVER, NativeCall
from barry.harnesses.hooks import BEFORE_TOOL, SESSION_START, note_on_result, read_command_hook
from barry.harnesses.native_tools import Arguments, Effects, NativeTool, NativeTools, text_argument
from barry.policy import tools
from barry.policy.hosts import url_destination
from barry.protocol.policy import Call, Decision, Tool

_CONVERSATION_TOOLS = """
    Skill ToolSearch AskUserQuestion ReportFindings EnterPlanMode ExitPlanMode TodoWrite TaskCreate TaskGet TaskList
    TaskUpdate TaskOutput TaskStop CronDelete CronList ScheduleWakeup ListMcpResourcesTool
""".split()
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
        commands=(text_argument(arguments, "command", ""),),
        network=(url_destination(text_argument(socket, "url"), writes=True),) if isinstance(socket, dict) else (),
    )


def _grep(arguments: Arguments) -> Call:
    glob = text_argument(arguments, "glob", "")
    only = native_tools.name_patterns(glob) if glob else _FILE_TYPES.get(text_argument(arguments, "type", ""), ())
    return native_tools.search_call(text_argument(arguments, "path", ".").strip(), only)


def _agent(arguments: Arguments) -> Call:
    isolation = text_argument(arguments, "isolation", "")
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
        "LSP": NativeTool(tools.READ, native_tools.opens("filePath", "read")),
        "ReadMcpResourceTool": NativeTool(native_tools.CONVERSATION_ONLY, native_tools.reads_resource("uri")),
        "EnterWorktree": NativeTool(Tool("")),
        "ExitWorktree": NativeTool(Tool("")),
        "Agent": NativeTool(native_tools.SUBAGENT, _agent),
        "Task": NativeTool(native_tools.SUBAGENT, _agent),
        "SendMessage": NativeTool(
            native_tools.CONVERSATION_ONLY,
            _leaves_the_gate(lambda it: not _SUBAGENT_ID.match(text_argument(it, "to", ""))),
        ),
        "CronCreate": NativeTool(native_tools.CONVERSATION_ONLY, _leaves_the_gate(lambda it: it.get("durable"))),
        **dict.fromkeys(_CONVERSATION_TOOLS, NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)


read_hook = partial(read_command_hook, TOOLS, (f"mcp__{SERVER}__",))


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    if native.finished:
        return note_on_result(native, decision)
    if decision.verdict == "allow" and ((interactive and not native.skips_prompt) or native.tool == SESSION_START):
        return b"{}"  # no opinion, so the user's own prompts still appear
    answer = {
        "hookEventName": BEFORE_TOOL,
        "permissionDecision": decision.verdict,
        "permissionDecisionReason": decision.reason,
    }
    return msgspec.json.encode({"hookSpecificOutput": answer})


def failing_closed(gate_command: Sequence[str]) -> list[str]:
    """Status 2 blocks a call in every version, whereas one that lacks `onFailure` runs it after any other failure."""
    return ["/bin/sh", "-c", '"$@" || exit 2', "gate", *gate_command]


def without_allow_answers(gate_command: Sequence[str]) -> list[str]:
    """The gate's command, with each `allow` turned into no opinion, since an `allow` overrides the permission mode."""
    script = """answer=$("$@") || exit 2
case $answer in *',"permissionDecision":"allow",'*) ;; *) printf %s "$answer" ;; esac"""
    return ["/bin/sh", "-c", script, "gate", *gate_command]
