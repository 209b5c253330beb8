"""Reads Claude Code's `stream-json` output."""

from collections.abc import Iterator
from typing import Any

import msgspec

from barry.harnesses.adapter import SERVER, GateFailure
from barry.protocol.transcript import Linked, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used


class _Server(msgspec.Struct):
    name: str
    status: str


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: "str | list[_Block]" = ""
    is_error: bool | None = False


class _Message(msgspec.Struct):
    content: str | list[_Block] = ""


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    output_tokens: int = 0


class _Event(msgspec.Struct):
    type: str
    subtype: str = ""
    session_id: str = ""
    mcp_servers: list[_Server] = []
    message: _Message | str = ""
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    usage: _Usage | None = None


def read_event(line: bytes) -> Iterator[TranscriptEvent | GateFailure]:
    event = msgspec.json.decode(line, type=_Event)
    if event.subtype == "init" and _Server(SERVER, "failed") in event.mcp_servers:
        yield GateFailure("Claude Code could not connect to Barry's MCP server. `barry status` may say why.")
    elif event.subtype == "init":
        yield Linked(event.session_id)
    elif event.type == "result":
        if usage := event.usage:
            cached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens
            yield Used(usage.input_tokens + cached, usage.output_tokens)
        # An API error still has the subtype `success`.
        yield TurnEnded(not event.is_error, event.result or "; ".join(event.errors))
    elif isinstance(event.message, _Message) and isinstance(event.message.content, list):
        for block in event.message.content:
            if block.type == "text" and event.type == "assistant":
                yield Said(block.text)
            elif block.type == "tool_use":
                yield ToolCalled(block.id, block.name, block.input)
            elif block.type == "tool_result":
                output = block.content if isinstance(block.content, str) else "".join(it.text for it in block.content)
                yield ToolFinished(block.tool_use_id, output, bool(block.is_error))
