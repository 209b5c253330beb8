"""Reads Claude Code's `stream-json` output."""

from collections import Counter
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


class _Usage(msgspec.Struct, frozen=True):
    input_tokens: int | None = 0
    cache_creation_input_tokens: int | None = 0
    cache_read_input_tokens: int | None = 0
    output_tokens: int | None = 0

    @property
    def counts(self) -> Counter[str]:
        return Counter({name: getattr(self, name) or 0 for name in self.__struct_fields__})


class _Message(msgspec.Struct):
    content: str | list[_Block] = ""
    id: str = ""
    model: str | None = None
    usage: _Usage = _Usage()


class _StreamEvent(msgspec.Struct):
    message: _Message | None = None
    usage: _Usage | None = None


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
    event: _StreamEvent | None = None
    parent_tool_use_id: str | None = None


class TurnReader:
    """A model call's tokens are repeated with each part of its answer, and grow. The turn's total lacks subagents'."""

    def __init__(self) -> None:
        self._counted: dict[str, Counter[str]] = {}
        self._of_main_agent = Counter[str]()
        self._latest: dict[str | None, _Message] = {}

    def __call__(self, line: bytes) -> Iterator[TranscriptEvent | GateFailure]:
        event = msgspec.json.decode(line, type=_Event)
        if event.subtype == "init" and _Server(SERVER, "failed") in event.mcp_servers:
            yield GateFailure("Claude Code could not connect to Barry's MCP server. `barry status` may say why.")
        elif event.subtype == "init":
            yield Linked(event.session_id)
        elif event.type == "result":
            uncounted = (event.usage or _Usage()).counts - self._of_main_agent
            yield from _used(uncounted, self._latest.get(None, _Message()).model)
            self._of_main_agent = Counter()
            # An API error still has the subtype `success`.
            yield TurnEnded(not event.is_error, event.result or "; ".join(event.errors))
        elif event.event:
            yield from self._count(event.parent_tool_use_id, event.event.message, event.event.usage)
        elif isinstance(event.message, _Message) and isinstance(event.message.content, list):
            yield from _parts_of(event.message.content, is_answer=event.type == "assistant")
            yield from self._count(event.parent_tool_use_id, event.message, None) if event.message.id else ()

    def _count(self, agent: str | None, message: _Message | None, usage: _Usage | None) -> Iterator[Used]:
        if message and message.usage.counts.total():
            self._latest[agent] = message
        usage = message.usage if message else usage
        if usage and (latest := self._latest.get(agent)):
            more = usage.counts - self._counted.setdefault(latest.id, Counter())
            self._counted[latest.id] += more
            self._of_main_agent += Counter() if agent else more
            yield from _used(more, latest.model)


def _used(counts: Counter[str], model: str | None) -> Iterator[Used]:
    read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
    if counts.total():
        yield Used(counts["input_tokens"] + read + written, counts["output_tokens"], read, written, model)


def _parts_of(blocks: list[_Block], *, is_answer: bool) -> Iterator[TranscriptEvent]:
    for block in blocks:
        if block.type == "text" and is_answer:
            yield Said(block.text)
        elif block.type == "tool_use":
            yield ToolCalled(block.id, block.name, block.input)
        elif block.type == "tool_result":
            output = block.content if isinstance(block.content, str) else "".join(it.text for it in block.content)
            yield ToolFinished(block.tool_use_id, output, bool(block.is_error))
