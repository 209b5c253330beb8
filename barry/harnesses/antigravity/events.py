"""Reads Antigravity's `stream-json` output."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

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


class TurnReader:
    def __init__(self) -> None:
        self._text = ""
        self._running: set[str] = set()

    def __call__(self, line: bytes) -> Iterator[TranscriptEvent]:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        # An event's fields may be nested under the event's name.
        event = msgspec.convert(fields | msgspec.convert(fields.get(str(fields.get("event")), {}), dict), _Event)
        self._text += event.text_delta
        if (event.tool_info or event.event == "result") and self._text:
            yield Said(self._text)
            self._text = ""
        if event.event == "init":
            yield Linked(event.conversation_id)
        elif event.tool_info:
            yield from self._tool_step(str(event.step_index), event.tool_info)
        elif event.event == "result":
            if event.usage:
                yield Used(event.usage.input_tokens, event.usage.output_tokens)
            succeeded = event.status.lower() == "success"
            yield TurnEnded(succeeded, event.response if succeeded else event.error or event.status)

    def _tool_step(self, id: str, tool: _Tool) -> Iterator[TranscriptEvent]:
        if id not in self._running:
            self._running.add(id)
            yield ToolCalled(id, tool.name, tool.parameters)
        if tool.error or tool.output is not None:
            self._running.remove(id)
            yield ToolFinished(id, json.dumps(tool.error) if tool.error else tool.output or "", bool(tool.error))
