"""Reads the output of `codex exec --json`. A call that the gate denies leaves no event."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from barry.harnesses.codex.settings import codex_home
from barry.harnesses.codex.usage import TurnUsage, Usage
from barry.protocol.transcript import Linked, Noticed, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded


class _Error(msgspec.Struct):
    message: str = ""


class _Block(msgspec.Struct):
    text: str = ""


class _Result(msgspec.Struct):
    content: list[_Block] = []


class _Item(msgspec.Struct):
    id: str
    type: str
    status: str = "completed"
    text: str = ""
    message: str = ""
    command: str = ""
    aggregated_output: str = ""
    changes: list[dict[str, Any]] = []
    server: str = ""
    tool: str = ""
    arguments: dict[str, Any] | None = None
    result: _Result | None = None
    error: _Error | None = None
    prompt: str | None = None
    query: str = ""


class _Event(msgspec.Struct):
    type: str
    thread_id: str = ""
    item: _Item | None = None
    usage: Usage = Usage()
    error: _Error | None = None


class TurnReader:
    def __init__(self) -> None:
        self._answer, self._usage = "", TurnUsage(codex_home(os.environ))
        self._announced: set[str] = set()

    def __call__(self, line: bytes) -> Iterator[TranscriptEvent]:
        if not line:
            yield from self._usage.newly_saved()
            return
        event = msgspec.json.decode(line, type=_Event)
        if event.type == "thread.started":
            self._usage.conversation = event.thread_id
            yield Linked(event.thread_id)
        elif event.type == "turn.completed":
            yield from self._usage.rest_of(event.usage)
            yield TurnEnded(True, self._answer)
        elif event.type == "turn.failed":
            yield TurnEnded(False, event.error.message if event.error else "")
        elif event.item:
            yield from self._read_item(event.item, completed=event.type == "item.completed")

    def _read_item(self, item: _Item, *, completed: bool) -> Iterator[TranscriptEvent]:
        if call := _as_call(item):
            if item.id not in self._announced:
                self._announced.add(item.id)
                yield call
            if completed:
                yield ToolFinished(item.id, _output(item), item.status != "completed")
        elif completed and item.type == "agent_message":
            self._answer = item.text
            yield Said(item.text)
        elif completed and item.type == "error":  # only a warning
            yield Noticed(item.message)


def _as_call(item: _Item) -> ToolCalled | None:
    calls: dict[str, tuple[str, dict[str, Any]]] = {
        "command_execution": ("Bash", {"command": item.command}),
        "file_change": ("apply_patch", {"changes": item.changes}),
        "mcp_tool_call": (f"mcp__{item.server}__{item.tool}", item.arguments or {}),
        "collab_tool_call": (item.tool, {"prompt": item.prompt} if item.prompt else {}),
        "web_search": ("web_search", {"query": item.query}),
    }
    return ToolCalled(item.id, *calls[item.type]) if item.type in calls else None


def _output(item: _Item) -> str:
    if item.error:
        return item.error.message
    return "".join(block.text for block in item.result.content) if item.result else item.aggregated_output
