"""Antigravity's own tools, its hook payloads, and the answers that it understands."""

from typing import Any

import msgspec

from barry.harnesses import natives
from barry.harnesses.adapter import SERVER, NativeCall
from barry.harnesses.natives import Arguments, Native, NativeTools
from barry.policy import tools
from protocol.policy import Call, Decision, Tool


def _manage_task(arguments: Arguments) -> Call:
    """What is typed into a running program can't be judged."""
    return Call(tool=Tool("", access="unknown") if arguments.get("Input") else None)


_EDIT = Native(tools.EDIT, natives.opens("TargetFile", "write"))
# `invoke_subagent` is left out, so a bound denies it: nothing says that hooks fire in a subagent.
TOOLS = NativeTools(
    {
        "run_command": Native(tools.SHELL, natives.runs("CommandLine", "Cwd")),
        "manage_task": Native(natives.STEERING, _manage_task),
        "view_file": Native(tools.READ, natives.opens("AbsolutePath", "read")),
        "write_to_file": Native(tools.WRITE, natives.opens("TargetFile", "write")),
        "replace_file_content": _EDIT,
        "multi_replace_file_content": _EDIT,
        "list_dir": Native(tools.GLOB),
        "find_by_name": Native(tools.GLOB),
        "grep_search": Native(tools.GREP, natives.searches("SearchPath")),
        "read_url_content": Native(tools.FETCH, natives.fetches("Url")),
        "search_web": Native(tools.SEARCH),
    }
)


class _ToolCall(msgspec.Struct):
    name: str
    args: dict[str, Any] = {}


class _Payload(msgspec.Struct, rename="camel"):
    tool_call: _ToolCall
    conversation_id: str | None = None
    cwd: str | None = None


_decode = msgspec.json.Decoder(_Payload).decode


def read_hook(payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = _decode(payload)
        name, arguments = hook.tool_call.name, hook.tool_call.args
        is_barrys = name == "call_mcp_tool" and arguments.get("ServerName") == SERVER
        call = None if is_barrys else TOOLS.call(name, arguments, hook.cwd or None)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    return NativeCall(name, call, None, arguments, conversation=hook.conversation_id)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    verdict = "allow" if decision.verdict == "allow" else "deny"
    return msgspec.json.encode({"decision": verdict, "reason": decision.reason})
