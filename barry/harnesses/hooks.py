"""Hook payloads that several harnesses share.

Claude Code and Codex run the gate as a command, and send it the same JSON. opencode and pi load it as a JavaScript
plugin, for which Barry writes both ends of the exchange.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from barry.harnesses.adapter import LaunchContext, NativeCall
from barry.harnesses.added_tools import AddedTool
from barry.harnesses.native_tools import NativeTools
from barry.protocol.policy import Decision

SESSION_START, BEFORE_TOOL, AFTER_TOOL = "SessionStart", "PreToolUse", "PostToolUse"
AFTER_FAILED_TOOL = "PostToolUseFailure"
TURN_EVENTS: dict[str, Literal["start", "end"]] = {"UserPromptSubmit": "start", "Stop": "end"}
_UNREADABLE_TOOLS = ("powershell",)
"""Tools of a harness's own that no guard can read, and that must not pass for a plugin's."""


class _Server(msgspec.Struct):
    name: str


class _CommandPayload(msgspec.Struct):
    hook_event_name: str
    session_id: str | None = None
    cwd: str | None = None
    """Where this call runs, which need not be the workspace."""
    tool_name: str = ""
    tool_input: Any = {}
    tool_response: Any = None
    error: Any = None
    permission_mode: str | None = None
    mcp_server: _Server | None = None


class _PluginPayload(msgspec.Struct):
    tool: str | None = None
    """None when the plugin only says that it has loaded."""
    server: str | None = None
    """The other MCP server whose tool it is, if the tool's name doesn't say."""
    arguments: dict[str, Any] = {}
    cwd: str | None = None
    conversation: str | None = None
    finished: bool = False
    result: Any = None
    turn: Literal["start", "end"] | None = None


def read_command_hook(tools: NativeTools, barry_prefixes: tuple[str, ...], payload: bytes) -> NativeCall:
    """`barry_prefixes` start the names of the tools that Barry's MCP server judges itself."""
    name = "unknown"
    try:
        hook = msgspec.json.decode(payload, type=_CommandPayload)
        if hook.hook_event_name == SESSION_START:
            return NativeCall(SESSION_START, conversation=hook.session_id)
        if turn := TURN_EVENTS.get(hook.hook_event_name):
            return NativeCall(hook.hook_event_name, turn=turn)
        name, finished = hook.tool_name, hook.hook_event_name in (AFTER_TOOL, AFTER_FAILED_TOOL)
        # A server called `barry__x` has tools whose names start like those of Barry's.
        if name.startswith(barry_prefixes) and (
            not hook.mcp_server or f"mcp__{hook.mcp_server.name}__" in barry_prefixes
        ):
            is_open_to_rules = not finished and hook.permission_mode != "plan"
            return NativeCall(name, finished=finished, barry_tool=name.split("__", 2)[-1] if is_open_to_rules else None)
        if not isinstance(hook.tool_input, dict) and name in tools:
            raise ValueError("its arguments must be an object")
        arguments = hook.tool_input if isinstance(hook.tool_input, dict) else {"input": hook.tool_input}
        call = tools.call(name, arguments, hook.cwd)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    result = hook.error or hook.tool_response
    return NativeCall(
        name, call, None, arguments, finished, result, event=hook.hook_event_name, added_tool=AddedTool.of_mcp(name)
    )


def note_on_result(native: NativeCall, decision: Decision) -> bytes:
    """The answer to a hook on a call that has finished."""
    output: dict[str, Any] = {} if decision.verdict == "allow" else {"additionalContext": decision.reason}
    output |= {"updatedToolOutput": native.result} if native.is_masked and native.event == AFTER_TOOL else {}
    return msgspec.json.encode({"hookSpecificOutput": {"hookEventName": native.event, **output}} if output else {})


def plugin_source(body: Path, context: LaunchContext, settings: Mapping[str, Any]) -> str:
    """One module, in which `body` can use `askGate(payload)`, `reportTurn(moment)` and `SETTINGS`."""
    client = Path(__file__).with_name("gate_client.js").read_text(encoding="utf-8")
    gate = f"const askGate = gateAt({json.dumps(context.gate_command[-1])});"
    # A checkpoint that is missed must not stop the turn.
    turns = "(turn) => askGate({ turn }).catch(() => {})" if context.reports_turns else "async () => {}"
    gate += f"\nconst reportTurn = {turns};"
    return f"{client}\n{gate}\nconst SETTINGS = {json.dumps(settings)};\n\n{body.read_text(encoding='utf-8')}"


def read_plugin_hook(tools: NativeTools, barry_prefix: str, payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = msgspec.json.decode(payload, type=_PluginPayload)
        name = hook.tool or "start"
        if hook.tool is None or name.startswith(barry_prefix):
            return NativeCall(name, finished=hook.finished, conversation=hook.conversation, turn=hook.turn)
        call = tools.call(name, hook.arguments, hook.cwd)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    added = None
    if name not in (*tools, *_UNREADABLE_TOOLS):
        added = AddedTool.of_mcp(name) or AddedTool(hook.server or "plugin", name.removeprefix(f"{hook.server}_"))
    return NativeCall(name, call, None, hook.arguments, hook.finished, hook.result, hook.conversation, added_tool=added)


def answer_plugin_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    masked = {"masked": native.result} if native.is_masked else {}
    return msgspec.json.encode({"verdict": decision.verdict, "reason": decision.reason} | masked)
