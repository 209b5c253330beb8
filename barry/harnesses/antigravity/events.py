"""Reads Antigravity's `stream-json` output."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from barry.harnesses.adapter import EventReader
from barry.protocol.transcript import Linked, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used


class _Tool(msgspec.Struct):
    name: str = ""
    parameters: dict[str, Any] = {}
    output: str | None = None
    error: Any = None


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0


class _Event(msgspec.Struct):
    event: str
    conversation_id: str = ""
    step_index: int = 0
    text_delta: str = ""
    tool_info: _Tool | None = None
    status: str = ""
    response: str = ""
    error: str = ""
    usage: _Usage | None = None


def event_reader() -> EventReader:
    growing: list[str] = []
    begun: set[str] = set()

    def read(line: bytes) -> Iterator[TranscriptEvent]:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        # An event's fields may be under its own name.
        event = msgspec.convert(fields | msgspec.convert(fields.get(str(fields.get("event")), {}), dict), _Event)
        growing.append(event.text_delta)
        if (event.tool_info or event.event == "result") and any(growing):
            yield Said("".join(growing))
            growing.clear()
        if event.event == "init":
            yield Linked(event.conversation_id)
        elif event.tool_info:
            yield from _tool_step(str(event.step_index), event.tool_info, begun)
        elif event.event == "result":
            if event.usage:
                yield Used(event.usage.input_tokens, event.usage.output_tokens)
            succeeded = event.status.lower() == "success"
            yield TurnEnded(succeeded, event.response if succeeded else event.error or event.status)

    return read


def _tool_step(id: str, tool: _Tool, begun: set[str]) -> Iterator[TranscriptEvent]:
    if id not in begun:
        begun.add(id)
        yield ToolCalled(id, tool.name, tool.parameters)
    if tool.error or tool.output is not None:
        begun.remove(id)
        yield ToolFinished(id, json.dumps(tool.error) if tool.error else tool.output or "", bool(tool.error))
