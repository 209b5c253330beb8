"""Reads Cursor's `stream-json` output."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from barry.protocol.transcript import Linked, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: list[_Part] = []


class _Usage(msgspec.Struct, rename="camel"):
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


class _Call(msgspec.Struct):
    args: dict[str, Any] = {}
    result: dict[str, Any] = {}


class _Event(msgspec.Struct):
    type: str
    subtype: str = ""
    session_id: str = ""
    message: _Message | None = None
    call_id: str = ""
    tool_call: dict[str, Any] = {}
    is_error: bool = False
    result: str = ""
    usage: _Usage | None = None


def read_event(line: bytes) -> Iterator[TranscriptEvent]:
    event = msgspec.json.decode(line, type=_Event)
    if event.subtype == "init":
        yield Linked(event.session_id)
    elif event.type == "assistant" and event.message:
        yield Said("".join(part.text for part in event.message.content))
    elif event.type == "result":
        if usage := event.usage:
            yield Used(usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens, usage.output_tokens)
        yield TurnEnded(not event.is_error, event.result)
    for kind in (kind for kind in event.tool_call if kind.endswith("ToolCall")):
        call = msgspec.convert(event.tool_call[kind], _Call)
        if event.subtype == "started":
            yield ToolCalled(event.call_id, kind[0].upper() + kind[1:].removesuffix("ToolCall"), call.args)
        else:
            yield ToolFinished(event.call_id, json.dumps(call.result, ensure_ascii=False), "success" not in call.result)
