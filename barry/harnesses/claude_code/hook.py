"""Claude Code's hook payloads, and the answers that it understands."""

from collections.abc import Sequence
from typing import Any

import msgspec

from barry.harnesses.adapter import SERVER, NativeCall
from barry.harnesses.claude_code.tools import TOOLS
from barry.protocol.policy import Decision

SESSION_START = "SessionStart"
AFTER_TOOL = ("PostToolUse", "PostToolUseFailure")


class _Payload(msgspec.Struct):
    hook_event_name: str
    session_id: str | None = None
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
            return NativeCall(SESSION_START, conversation=hook.session_id)
        name, finished = hook.tool_name, hook.hook_event_name in AFTER_TOOL
        if name.startswith(f"mcp__{SERVER}__"):
            return NativeCall(name, finished=finished)
        # The shell keeps its working directory between calls, and the hook reports it.
        call = TOOLS.call(name, hook.tool_input, hook.cwd)
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    return NativeCall(name, call, None, hook.tool_input, finished, hook.tool_response or hook.error)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    if native.finished or (decision.verdict == "allow" and (interactive or native.tool == SESSION_START)):
        return b"{}"  # no opinion, so the user's own prompts still appear
    answer = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision.verdict,
        "permissionDecisionReason": decision.reason,
    }
    return msgspec.json.encode({"hookSpecificOutput": answer})


def without_grants(gate_command: Sequence[str]) -> list[str]:
    """The gate's command, with each `allow` turned into no opinion, since an `allow` overrides the permission mode."""
    script = """answer=$("$@") || exit 2
case $answer in *',"permissionDecision":"allow",'*) ;; *) printf %s "$answer" ;; esac"""
    return ["/bin/sh", "-c", script, "gate", *gate_command]
