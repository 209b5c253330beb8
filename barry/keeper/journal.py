"""A session's transcript as its keeper writes it: a line for each event, which waits there while the daemon is away."""

import errno
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import trio

from barry.protocol.audit import timestamp
from barry.protocol.sessions import LONGEST_PROMPT
from barry.protocol.transcript import Noticed, Said, ToolCalled, ToolFinished, TranscriptEntry, TranscriptEvent
from barry.secrets.masking import Mask

T = TypeVar("T")

_LONGEST_TOOL_TEXT = 64 << 10
_BATCH_BYTES = 1 << 20
_MOST_HELD_BYTES = 64 << 20
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_RETRY_SECONDS = 0.2
_SUMMARY_LENGTH = 160


def entry_for(event: TranscriptEvent, mask: Mask) -> TranscriptEntry:
    """Masked before it is cut, so that no cut falls inside a secret."""
    event = mask.value(event)
    if isinstance(event, ToolCalled):
        fields: dict[str, Any] = {"arguments": {name: _argument(value) for name, value in event.arguments.items()}}
    else:
        longest = _LONGEST_TOOL_TEXT if isinstance(event, ToolFinished) else LONGEST_PROMPT
        fields = {name: _cut(it, longest) for name, it in msgspec.structs.asdict(event).items() if isinstance(it, str)}
    return TranscriptEntry(timestamp(time.time()), msgspec.structs.replace(event, **fields))


def _argument(value: object) -> object:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    with suppress(OverflowError):  # JSON has integers that the store's format lacks
        if len(text) <= _LONGEST_TOOL_TEXT and msgspec.msgpack.encode(value):
            return value
    return _cut(text, _LONGEST_TOOL_TEXT)


def _cut(text: str, longest: int) -> str:
    kept = text[:longest].encode(errors="replace").decode()
    return kept if len(text) <= longest else f"{kept}\n[{len(text) - longest:,} more characters were not kept]"


class Writer:
    """What a full disk won't take is held in memory, so that the work which is being recorded can go on."""

    def __init__(self, path: Path) -> None:
        self._path, self._held, self._is_closed = path, bytearray(), False

    def close(self) -> None:
        """Gives up on what is held. The reader deletes the file next, and a late write would leave a new one behind."""
        self._held.clear()
        self._is_closed = True

    def append(self, entry: msgspec.Struct) -> None:
        if self._is_closed:
            return
        self._held += msgspec.json.encode(entry) + b"\n"
        try:
            self.flush()
        except OSError as error:
            if error.errno not in _DISK_FULL or len(self._held) > _MOST_HELD_BYTES:
                raise

    def flush(self) -> None:
        """Raises `OSError`. The next call continues from the first unwritten byte, so no line stays incomplete."""
        while self._held:
            with self._path.open("ab", buffering=0) as file:
                del self._held[: file.write(self._held)]


async def retry_while_disk_is_full(write: Callable[[], object]) -> None:
    while True:
        try:
            write()
            return
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
        await trio.sleep(_RETRY_SECONDS)


def read_from(path: Path, offset: int, kind: type[T]) -> Iterator[tuple[list[T], int]]:
    """Batches of whole lines, each with the offset of its end."""
    with path.open("rb") as file:
        while file.seek(offset) >= 0 and (lines := [it for it in file.readlines(_BATCH_BYTES) if it.endswith(b"\n")]):
            entries = []
            for line in lines:
                with suppress(msgspec.DecodeError):  # torn by a full disk
                    entries.append(msgspec.json.decode(line, type=kind))
            offset += sum(map(len, lines))
            yield entries, offset


def summary_of(event: TranscriptEvent) -> str | None:
    """An event in brief, for a log or a terminal. None for an event that is not worth showing."""
    match event:
        case Said(text) | Noticed(text):
            return text
        case ToolCalled(_, tool, arguments):
            return f"  {tool} {_one_line(json.dumps(arguments, ensure_ascii=False))}"
        case ToolFinished(_, output, True):
            return output.strip()[: 4 * _SUMMARY_LENGTH]
        case ToolFinished(_, output):
            return f"    {_one_line(output)}"
    return None


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SUMMARY_LENGTH else f"{line[:_SUMMARY_LENGTH]}…"
