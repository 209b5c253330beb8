"""Reads what Codex has saved of a conversation, for two things that it reports in no other way."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0


class _Count(msgspec.Struct):
    total_token_usage: Usage


class _Payload(msgspec.Struct):
    type: str
    info: _Count | None = None


class _Record(msgspec.Struct):
    payload: _Payload


_decode = msgspec.json.Decoder(_Record).decode


def codex_home(environment: Mapping[str, str], workspace: str = "") -> Path:
    return Path(workspace, environment.get("CODEX_HOME") or Path(environment.get("HOME") or Path.home(), ".codex"))


def lines_with(text: str, home: Path, conversation: str) -> Iterator[bytes]:
    wanted = text.encode()
    for path in home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(conversation)}.jsonl"):
        with suppress(OSError), path.open("rb") as file:
            yield from (line for line in file if wanted in line)


def used_in_last_turn(total: Usage, home: Path, conversation: str) -> Usage:
    """Codex's total takes in every earlier turn. The end of this one may or may not be on disk yet."""
    before = running = Usage()
    for line in lines_with('"event_msg"', home, conversation):
        with suppress(ValueError):
            event = _decode(line).payload
            if event.type == "token_count" and event.info:
                running = event.info.total_token_usage
            elif event.type in ("task_started", "task_complete") and running.input_tokens < total.input_tokens:
                before = running
    return Usage(total.input_tokens - before.input_tokens, max(total.output_tokens - before.output_tokens, 0))
