"""Antigravity's own tools, its hook payloads, and the answers that it understands."""

from typing import Any

import msgspec

from barry.harnesses import native_tools
from barry.harnesses.adapter import SERVER, NativeCall
from barry.harnesses.native_tools import Arguments, NativeTool, NativeTools
from barry.policy import tools
from barry.protocol.policy import Call, Decision, Tool


def _manage_task(arguments: Arguments) -> Call:
    """What is typed into a running program can't be judged."""
    return Call(tool=Tool("", access="unknown") if arguments.get("Input") else None)


_EDIT = NativeTool(tools.EDIT, native_tools.opens("TargetFile", "write"))
# `invoke_subagent` is left out, so a bound denies it: nothing says that hooks fire in a subagent.
TOOLS = NativeTools(
    {
        "run_command": NativeTool(tools.SHELL, native_tools.runs("CommandLine", "Cwd")),
        "manage_task": NativeTool(native_tools.CONVERSATION_ONLY, _manage_task),
        "view_file": NativeTool(tools.READ, native_tools.opens("AbsolutePath", "read")),
        "write_to_file": NativeTool(tools.WRITE, native_tools.opens("TargetFile", "write")),
        "replace_file_content": _EDIT,
        "multi_replace_file_content": _EDIT,
        "list_dir": NativeTool(tools.GLOB),
        "find_by_name": NativeTool(tools.GLOB),
        "grep_search": NativeTool(tools.GREP, native_tools.searches("SearchPath")),
        "read_url_content": NativeTool(tools.FETCH, native_tools.fetches("Url")),
        "search_web": NativeTool(tools.SEARCH),
        **dict.fromkeys(("ask_question", "ask_permission"), NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)


class _ToolCall(msgspec.Struct):
    name: str
    args: dict[str, Any] = {}


class _Payload(msgspec.Struct, rename="camel"):
    tool_call: _ToolCall
    conversation_id: str | None = None
    cwd: str | None = None


def read_hook(payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = msgspec.json.decode(payload, type=_Payload)
        name, arguments = hook.tool_call.name, hook.tool_call.args
        is_barrys = name == "call_mcp_tool" and arguments.get("ServerName") == SERVER
        call = None if is_barrys else TOOLS.call(name, arguments, hook.cwd or None)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    return NativeCall(name, call, None, arguments, conversation=hook.conversation_id)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    verdict = "allow" if decision.verdict == "allow" else "deny"
    return msgspec.json.encode({"decision": verdict, "reason": decision.reason})
