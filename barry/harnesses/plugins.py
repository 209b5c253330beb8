"""For a harness that loads the gate as JavaScript, where Barry writes both ends of the exchange."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from barry.harnesses.adapter import LaunchContext, NativeCall
from barry.harnesses.native_tools import NativeTools
from barry.protocol.policy import Decision


class _Payload(msgspec.Struct):
    tool: str | None = None
    """None when the plugin only says that it has loaded."""
    arguments: dict[str, Any] = {}
    cwd: str | None = None
    conversation: str | None = None
    finished: bool = False
    result: Any = None


_decode = msgspec.json.Decoder(_Payload).decode


def plugin_source(body: Path, request: LaunchContext, settings: Mapping[str, Any]) -> str:
    """One module, in which `body` can use `askGate(payload)` and `SETTINGS`."""
    client = Path(__file__).with_name("gate_client.js").read_text(encoding="utf-8")
    given = f"const askGate = gateAt({json.dumps(request.gate_command[-1])});\nconst SETTINGS = {json.dumps(settings)};"
    return f"{client}\n{given}\n\n{body.read_text(encoding='utf-8')}"


def hook_reader(tools: NativeTools, barry_prefix: str) -> Callable[[bytes], NativeCall]:
    """`barry_prefix` starts the names of the tools that `mcp.server` judges."""

    def read_hook(payload: bytes) -> NativeCall:
        name = "unknown"
        try:
            hook = _decode(payload)
            name = hook.tool or "start"
            if hook.tool is None or name.startswith(barry_prefix):
                return NativeCall(name, finished=hook.finished, conversation=hook.conversation)
            call = tools.call(name, hook.arguments, hook.cwd)
        except (ValueError, RecursionError) as error:
            return NativeCall(name, unreadable=str(error))
        return NativeCall(name, call, None, hook.arguments, hook.finished, hook.result, hook.conversation)

    return read_hook


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    return msgspec.json.encode({"verdict": decision.verdict, "reason": decision.reason})
