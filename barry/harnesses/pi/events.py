"""Reads the output of `pi --mode json`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from barry.harnesses.adapter import EventReader
from barry.protocol.transcript import Linked, Noticed, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used

_FAILURES = {
    "error": "the model's API failed",
    "aborted": "the turn was interrupted",
    "length": "the model reached its limit of output tokens",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Usage(msgspec.Struct, rename="camel"):
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


class _Message(msgspec.Struct, rename="camel"):
    """Also the result of a tool, or of a compaction."""

    role: str = ""
    content: str | list[_Block] = ""
    usage: _Usage | None = None
    stop_reason: str = ""
    error_message: str = ""

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(block.text for block in self.content)


class _Event(msgspec.Struct, rename="camel"):
    type: str
    id: str = ""
    message: _Message = msgspec.field(default_factory=_Message)
    result: _Message = msgspec.field(default_factory=_Message)
    tool_call_id: str = ""
    tool_name: str = ""
    args: Any = None
    is_error: bool = False
    error_message: str = ""
    aborted: bool = False


_decode = msgspec.json.Decoder(_Event).decode


class _Reader:
    def __init__(self) -> None:
        self._conversation = ""
        self._ending = TurnEnded(False, "the model gave no answer")

    def read(self, line: bytes) -> Iterator[TranscriptEvent]:
        event = _decode(line)
        match event.type:
            case "session":
                self._conversation = event.id
            case "message_end" if event.message.role == "assistant":
                yield from self._answer(event.message)
            case "tool_execution_start":
                yield ToolCalled(event.tool_call_id, event.tool_name, event.args if type(event.args) is dict else {})
            case "tool_execution_end":
                yield ToolFinished(event.tool_call_id, event.result.text, event.is_error)
            case "compaction_end":
                yield from _used(event.result)
            case "auto_retry_start":
                yield Noticed(f"pi is trying again after: {event.error_message}")
            case "agent_settled":
                yield TurnEnded(False, _FAILURES["aborted"]) if event.aborted else self._ending

    def _answer(self, message: _Message) -> Iterator[TranscriptEvent]:
        # Not sooner, or a run that failed at its start would name a conversation that pi never saved.
        if conversation := self._conversation:
            self._conversation = ""
            yield Linked(conversation)
        if message.text:
            yield Said(message.text)
        yield from _used(message)
        # pi exits with 0 whatever became of the last request.
        failure = _FAILURES.get(message.stop_reason)
        self._ending = TurnEnded(False, message.error_message or failure) if failure else TurnEnded(True, message.text)


def _used(message: _Message) -> Iterator[Used]:
    if used := message.usage:
        yield Used(used.input + used.cache_read + used.cache_write, used.output)


def event_reader() -> EventReader:
    return _Reader().read
