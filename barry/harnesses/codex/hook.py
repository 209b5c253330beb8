"""Codex's hook payloads, and the way that a denial reaches it."""

import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from barry.harnesses.adapter import SERVER, NativeCall
from barry.harnesses.codex.tools import TOOLS
from barry.protocol.policy import Decision

SESSION_START, BEFORE_TOOL, AFTER_TOOL = "SessionStart", "PreToolUse", "PostToolUse"
SPARE_SERVER = f"{SERVER}_session"
"""The name of Barry's MCP server if the user has one called `barry`, whose settings Codex would mix into it."""


class _Payload(msgspec.Struct):
    hook_event_name: str
    session_id: str | None = None
    cwd: str | None = None
    tool_name: str = ""
    tool_input: Any = None
    tool_response: Any = None


_decode = msgspec.json.Decoder(_Payload).decode


def read_hook(payload: bytes) -> NativeCall:
    name = "unknown"
    try:
        hook = _decode(payload)
        if hook.hook_event_name == SESSION_START:
            return NativeCall(SESSION_START, conversation=hook.session_id)
        name, finished = hook.tool_name, hook.hook_event_name == AFTER_TOOL
        if name.startswith((f"mcp__{SERVER}__", f"mcp__{SPARE_SERVER}__")):
            return NativeCall(name, finished=finished)
        if not isinstance(hook.tool_input, dict) and name in TOOLS:
            raise ValueError("its arguments must be an object")
        arguments = hook.tool_input if isinstance(hook.tool_input, dict) else {"input": hook.tool_input}
        call = TOOLS.call(name, arguments, hook.cwd)  # `cwd` is the call's own `workdir`
    except (ValueError, RecursionError) as error:
        return NativeCall(name, unreadable=str(error))
    return NativeCall(name, call, None, arguments, finished, hook.tool_response)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    """For `gate_script`: the reason for a denial, if any, between braces and escaped for `printf %b`."""
    if native.finished or decision.verdict == "allow":
        return b"{}"
    reason = (decision.reason or "Denied by Barry.").replace("\\", r"\\").replace("\n", r"\n")
    return b"{%b}" % reason.encode(errors="replace")


def gate_script(gate: Sequence[str]) -> str:
    """Denies by exit status, since a denial on standard output can be lost.

    Codex starts a hook through the user's shell. If a file such as `.zshenv` prints a word first, Codex takes the
    whole output for chatter, and runs the call.
    """
    return f"""\
answer=$({shlex.join(gate)}) || exit 2
[ "$answer" = '{{}}' ] && exit 0
answer=${{answer#?}}
printf %b "${{answer%?}}" >&2
exit 2
"""
