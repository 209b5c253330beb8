"""Claude Code's hook payloads, and the answers that it understands."""

from typing import Any

import msgspec

from barry.harnesses.adapter import NativeCall
from barry.harnesses.claude_code.tools import native_call
from protocol.policy import Call, Decision, Tool

SERVER = "barry"
SESSION_START = "SessionStart"
AFTER_TOOL = ("PostToolUse", "PostToolUseFailure")
CANARY = b'{"continue":true,"suppressOutput":true}'
"""The answer to the start-up hook. Claude Code drops a settings file that it dislikes without a word, so seeing
this in its events is the proof that the gate is attached."""


class _Payload(msgspec.Struct):
    hook_event_name: str
    cwd: str | None = None
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_response: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(_Payload).decode


def read_hook(payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = _decode(payload)
        if hook.hook_event_name == SESSION_START:
            return NativeCall(SESSION_START)
        name, finished = hook.tool_name, hook.hook_event_name in AFTER_TOOL
        if name.startswith(f"mcp__{SERVER}__"):
            return NativeCall(name, finished=finished)
        call = native_call(name, hook.tool_input) or Call(tool=Tool(name, access="unknown"))
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    # The shell keeps its working directory between calls, and the hook reports it.
    return NativeCall(
        name,
        msgspec.structs.replace(call, cwd=hook.cwd),
        None,
        hook.tool_input,
        finished,
        hook.tool_response or hook.error,
    )


def answer_hook(native: NativeCall, decision: Decision, *, interactive: bool) -> bytes:
    if decision.verdict == "allow" and native.tool == SESSION_START:
        return CANARY
    if native.finished or (decision.verdict == "allow" and interactive):
        return b"{}"  # no opinion, so the user's own prompts still appear
    answer = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision.verdict,
        "permissionDecisionReason": decision.reason,
    }
    return msgspec.json.encode({"hookSpecificOutput": answer})
