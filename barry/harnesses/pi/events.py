"""Reads the output of `pi --mode json`."""

from collections.abc import Iterator
from typing import Any

import msgspec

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
    model: str | None = None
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


class TurnReader:
    def __init__(self) -> None:
        self._conversation = ""
        self._outcome = TurnEnded(False, "the model gave no answer")

    def __call__(self, line: bytes) -> Iterator[TranscriptEvent]:
        event = msgspec.json.decode(line, type=_Event)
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
                yield from _token_use(event.result)
            case "auto_retry_start":
                yield Noticed(f"pi is trying again after: {event.error_message}")
            case "agent_settled":
                yield TurnEnded(False, _FAILURES["aborted"]) if event.aborted else self._outcome

    def _answer(self, message: _Message) -> Iterator[TranscriptEvent]:
        # pi saves a conversation only at the first answer, so a run that fails sooner must not report one.
        if conversation := self._conversation:
            self._conversation = ""
            yield Linked(conversation)
        if message.text:
            yield Said(message.text)
        yield from _token_use(message)
        # pi exits with 0 whatever became of the last request.
        failure = _FAILURES.get(message.stop_reason)
        self._outcome = TurnEnded(False, message.error_message or failure) if failure else TurnEnded(True, message.text)


def _token_use(message: _Message) -> Iterator[Used]:
    if usage := message.usage:
        read, written = usage.cache_read, usage.cache_write
        yield Used(usage.input + read + written, usage.output, read, written, message.model)
