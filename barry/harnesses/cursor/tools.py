"""Cursor's own tools, its hook payloads, and the answers that it understands."""

from typing import Any

import msgspec

from barry.harnesses import native_tools
from barry.harnesses.adapter import NativeCall
from barry.harnesses.native_tools import Arguments, NativeTool, NativeTools
from barry.policy import tools
from barry.protocol.policy import Call, Decision

SESSION_START, BEFORE_TOOL, BEFORE_MCP, AFTER_TOOL = "sessionStart", "preToolUse", "beforeMCPExecution", "postToolUse"
_RELAY = "/barry/clients/mcp_relay.py"


def _file_change(arguments: Arguments) -> Call:
    """The name of the path's field isn't documented. A call that has neither of these names is denied."""
    return native_tools.opens("file_path" if "file_path" in arguments else "path", "write")(arguments)


def _shell(arguments: Arguments) -> Call:
    """The documentation names the folder `working_directory`, and the CLI has been seen to send `cwd`."""
    return native_tools.runs("command", "working_directory" if arguments.get("working_directory") else "cwd")(arguments)


TOOLS = NativeTools(
    {
        "Shell": NativeTool(tools.SHELL, _shell),
        "Read": NativeTool(tools.READ, native_tools.opens("file_path", "read")),
        "Write": NativeTool(native_tools.PATCH, _file_change),
        "Delete": NativeTool(tools.WRITE, _file_change),
        "Grep": NativeTool(tools.GREP, native_tools.searches("file_path")),
        "Glob": NativeTool(tools.GLOB),
        "Ls": NativeTool(tools.GLOB),
        "WebFetch": NativeTool(tools.FETCH, native_tools.fetches("url")),
        "WebSearch": NativeTool(tools.SEARCH),
        **dict.fromkeys(("Task", "Subagent", "mcp_task"), NativeTool(native_tools.SUBAGENT)),
    }
)


class _Payload(msgspec.Struct):
    hook_event_name: str = BEFORE_TOOL
    conversation_id: str | None = None
    cwd: str | None = None
    tool_name: str = ""
    tool_input: dict[str, Any] | str = {}
    tool_output: Any = None
    command: str = ""


def read_hook(payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = msgspec.json.decode(payload, type=_Payload)
        name, event = hook.tool_name, hook.hook_event_name
        if event == SESSION_START:
            return NativeCall(SESSION_START, conversation=hook.conversation_id)
        if event == BEFORE_MCP:  # the only event that tells which server a tool is on
            return NativeCall(name, None if _RELAY in hook.command else TOOLS.call(f"MCP:{name}", {}))
        if name.startswith("MCP:"):
            return NativeCall(name, finished=event == AFTER_TOOL)
        arguments = msgspec.convert(hook.tool_input, dict[str, Any])
        call = TOOLS.call(name, arguments, hook.cwd or None)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    return NativeCall(name, call, None, arguments, event == AFTER_TOOL, hook.tool_output)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    if native.finished or native.tool == SESSION_START:
        return b"{}"
    if decision.verdict == "allow":
        return b'{"permission":"allow"}'  # silence would deny
    return msgspec.json.encode(
        {"permission": "deny", "user_message": decision.reason, "agent_message": decision.reason}
    )
