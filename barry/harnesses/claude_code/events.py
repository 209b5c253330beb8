"""Reads Claude Code's `stream-json` output."""

from collections.abc import Callable

import msgspec

from barry.harnesses.adapter import TurnEnded, Unsafe
from barry.harnesses.claude_code.hook import CANARY, SERVER


class _Server(msgspec.Struct):
    name: str
    status: str


class _Event(msgspec.Struct):
    type: str
    subtype: str = ""
    stdout: str = ""
    mcp_servers: list[_Server] = []
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []


_decode = msgspec.json.Decoder(_Event).decode


def event_reader() -> Callable[[bytes], TurnEnded | Unsafe | None]:
    gate_answered = False

    def read(line: bytes) -> TurnEnded | Unsafe | None:
        nonlocal gate_answered
        try:
            event = _decode(line)
        except (ValueError, RecursionError):
            return None
        if event.subtype == "hook_response" and event.stdout.strip() == CANARY.decode():
            gate_answered = True
        elif event.subtype == "init" and not gate_answered:
            return Unsafe("Barry's gate did not load in Claude Code. Update it, and check its managed settings.")
        elif event.subtype == "init" and _Server(SERVER, "failed") in event.mcp_servers:
            return Unsafe("Claude Code could not connect to Barry's MCP server. `barry status` may say why.")
        elif event.type == "result":
            # An API error still has the subtype `success`.
            return TurnEnded(not event.is_error, event.result or "; ".join(event.errors))
        return None

    return read
