"""A session's transcript as its keeper writes it: a line for each event, which waits there while the daemon is away."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from barry.secrets.masking import Mask
from protocol.audit import timestamp
from protocol.sessions import LONGEST_PROMPT
from protocol.transcript import Entry, Happening, ToolCalled, ToolFinished

T = TypeVar("T")

_LONGEST_OF_A_TOOL = 64 << 10
_BATCH_BYTES = 1 << 20


def entry_for(event: Happening, mask: Mask) -> Entry:
    """Masked before it is cut, so that no cut falls inside a secret."""
    event = mask.value(event)
    if isinstance(event, ToolCalled):
        fields: dict[str, Any] = {"arguments": {name: _argument(value) for name, value in event.arguments.items()}}
    else:
        longest = _LONGEST_OF_A_TOOL if isinstance(event, ToolFinished) else LONGEST_PROMPT
        fields = {name: _cut(it, longest) for name, it in msgspec.structs.asdict(event).items() if isinstance(it, str)}
    return Entry(timestamp(time.time()), msgspec.structs.replace(event, **fields))


def _argument(value: object) -> object:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    with suppress(OverflowError):  # JSON has integers that the store's format lacks
        if len(text) <= _LONGEST_OF_A_TOOL and msgspec.msgpack.encode(value):
            return value
    return _cut(text, _LONGEST_OF_A_TOOL)


def _cut(text: str, longest: int) -> str:
    kept = text[:longest].encode(errors="replace").decode()
    return kept if len(text) <= longest else f"{kept}\n[{len(text) - longest:,} more characters were not kept]"


def append(path: Path, entry: msgspec.Struct) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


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
