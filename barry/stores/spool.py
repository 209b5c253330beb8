"""The audit's spool: files to which a decision is appended before its answer leaves.

Each writer has a segment of its own, and holds a lock on it. The audit actor copies new lines to its store, and
removes a segment once it has read it all and the lock is free.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from protocol.audit import Record

_SEGMENT_BYTES = 4 << 20
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


class SpoolWriter:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._descriptor: int | None = None
        self._size = 0

    def append(self, record: Record) -> None:
        """Once this returns, the record outlives the process. Raises `OSError`."""
        line = _encode(record) + b"\n"
        if self._descriptor is None or self._size > _SEGMENT_BYTES:
            self.close()
            self._descriptor, self._size = self._open_segment(), 0
        written = os.write(self._descriptor, line)
        self._size += written
        if written < len(line):
            self.close()  # the torn line stays last in its segment, where readers ignore it
            raise OSError("the disk is full")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open_segment(self) -> int:
        draft = self._folder / f"{self._name}.new"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # before it has the name that readers look for
            draft.rename(self._folder / f"{time.time_ns()}-{self._name}.jsonl")
        except OSError:
            os.close(descriptor)
            raise
        return descriptor


class Reading(NamedTuple):
    records: list[Record]
    offset: int
    finished: bool
    """Its writer is gone, so nothing will follow."""


def segments(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.jsonl"))


def read_segment(path: Path, offset: int) -> Reading:
    """The whole lines from `offset` on."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            finished = True
        except BlockingIOError:
            finished = False
        file.seek(offset)
        *lines, _torn = file.read().split(b"\n")
    records = []
    for line in lines:
        with suppress(ValueError):  # what a power cut left
            records.append(_decode(line))
    return Reading(records, offset + sum(map(len, lines)) + len(lines), finished)
