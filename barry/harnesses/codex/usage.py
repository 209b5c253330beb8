"""The tokens of one Codex turn. Codex prints only the conversation's total as a turn ends, and saves each call's."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from barry.protocol.transcript import Used


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _TokenCount(msgspec.Struct):
    total_token_usage: Usage


class _SavedEvent(msgspec.Struct):
    type: str = ""
    info: _TokenCount | None = None
    model: str | None = None


class _SavedLine(msgspec.Struct):
    timestamp: datetime
    payload: _SavedEvent


class TurnUsage:
    def __init__(self, home: Path) -> None:
        """It must be made before the turn starts."""
        self.conversation = ""
        self._home, self._began, self._position, self._counted = home, datetime.now(UTC), 0, Usage()
        self._path: Path | None = None
        self._model: str | None = None

    def newly_saved(self) -> Iterator[Used]:
        for line in self._new_lines():
            with suppress(ValueError):
                saved = msgspec.json.decode(line, type=_SavedLine)
                self._model = saved.payload.model or self._model
                if saved.payload.info and saved.timestamp < self._began:  # an earlier turn's
                    self._counted = saved.payload.info.total_token_usage
                elif saved.payload.info:
                    yield from self._count_up_to(saved.payload.info.total_token_usage)

    def rest_of(self, total: Usage) -> Iterator[Used]:
        """The last call may not be on disk yet."""
        yield from self.newly_saved()
        yield from self._count_up_to(total)

    def _count_up_to(self, total: Usage) -> Iterator[Used]:
        before = self._counted
        if total.input_tokens > before.input_tokens:
            self._counted, new_input = total, total.input_tokens - before.input_tokens
            cached = min(max(total.cached_input_tokens - before.cached_input_tokens, 0), new_input)
            yield Used(new_input, max(total.output_tokens - before.output_tokens, 0), cached, model=self._model)

    def _new_lines(self) -> list[bytes]:
        if self.conversation and not self._path:
            self._path = next(self._home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(self.conversation)}.jsonl"), None)
        if not self._path:
            return []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._position)
            *lines, unfinished = file.read().split(b"\n")
            self._position = file.tell() - len(unfinished)
            return [line for line in lines if b'"token_count"' in line or b'"turn_context"' in line]
        return []
