"""Reads the output of `opencode run --format json`, which has no event for a turn's start or its end."""

from collections.abc import Iterator
from typing import Any

import msgspec

from barry.protocol.transcript import Linked, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used

_CUT_SHORT = ("length", "content-filter", "error")
_VAGUE = "Unexpected server error"
_LIKELY_CAUSES = "opencode says this when it doesn't know the model, and when Barry's gate did not load."


class _Cache(msgspec.Struct, frozen=True):
    read: int = 0
    write: int = 0


class _Tokens(msgspec.Struct, frozen=True):
    """No count includes another."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: _Cache = _Cache()


class _State(msgspec.Struct, frozen=True):
    status: str = ""
    input: dict[str, Any] = {}
    output: str = ""
    error: str = ""


class _Part(msgspec.Struct, frozen=True):
    text: str = ""
    tool: str = ""
    call: str = msgspec.field(name="callID", default="")
    state: _State = _State()
    reason: str = ""
    tokens: _Tokens = _Tokens()


class _Details(msgspec.Struct, frozen=True):
    message: str = ""


class _Error(msgspec.Struct, frozen=True):
    name: str = "opencode failed"
    data: _Details = _Details()


class _Event(msgspec.Struct):
    type: str
    conversation: str = msgspec.field(name="sessionID", default="")
    part: _Part = _Part()
    error: _Error = _Error()


class TurnReader:
    def __init__(self) -> None:
        self._conversation = ""
        self._texts: list[str] = []
        self._failure = ""

    def __call__(self, line: bytes) -> Iterator[TranscriptEvent]:
        event = msgspec.json.decode(line, type=_Event)
        part, state, tokens = event.part, event.part.state, event.part.tokens
        if event.conversation and not self._conversation:
            self._conversation = event.conversation
            yield Linked(event.conversation)
        if event.type == "step_start":
            self._texts, self._failure = [], ""
        elif event.type == "text" and part.text.strip():
            self._texts.append(part.text)
            yield Said(part.text)
        elif event.type == "tool_use":
            yield ToolCalled(part.call, part.tool, state.input)
            yield ToolFinished(part.call, state.output or state.error, state.status == "error")
        elif event.type == "step_finish":
            read, written = tokens.cache.read, tokens.cache.write
            yield Used(tokens.input + read + written, tokens.output + tokens.reasoning, read, written)
            if part.reason in _CUT_SHORT:
                yield self._fail(f"the model's answer was cut short ({part.reason})")
            elif part.reason != "tool-calls" and not self._failure:
                yield TurnEnded(True, "\n\n".join(self._texts))
        elif event.type == "error":
            message = event.error.data.message or event.error.name
            yield self._fail(f"{message}\n{_LIKELY_CAUSES}" if message.startswith(_VAGUE) else message)

    def _fail(self, reason: str) -> TurnEnded:
        """The first reason is kept, since vaguer ones follow it."""
        self._failure = self._failure or reason
        return TurnEnded(False, self._failure)
