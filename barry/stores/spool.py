"""The audit's spool: files to which a decision is appended before the caller gets its answer.

Each writer has a segment of its own, and holds a lock on it. The audit actor copies new lines to its store, and
removes a segment once it has read it all and the lock is free.
"""

import fcntl
import logging
import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from barry.home import sync_to_disk
from barry.protocol.audit import Record

_SEGMENT_BYTES = 4 << 20
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


class SpoolWriter:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._descriptor: int | None = None

    def append(self, record: Record) -> None:
        """Once this returns, the record outlives the process. Raises `OSError`."""
        line = _encode(record) + b"\n"
        if self._descriptor is None or not _can_append(self._descriptor):
            self.close()
            self._descriptor = self._open_segment()
        if os.write(self._descriptor, line) < len(line):
            self.close()  # the torn line stays last in its segment, where readers ignore it
            raise OSError("the disk is full")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open_segment(self) -> int:
        # A draft that two writers shared would leave one waiting for the other's lock.
        draft = self._folder / f"{time.time_ns()}-{self._name}-{secrets.token_hex(4)}.new"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # before it has the name that readers look for
            draft.rename(draft.with_suffix(".jsonl"))
        except OSError:
            os.close(descriptor)
            raise
        return descriptor


def _can_append(descriptor: int) -> bool:
    """Writing to a segment that somebody has deleted would succeed, and record nothing."""
    status = os.fstat(descriptor)
    return status.st_nlink > 0 and status.st_size <= _SEGMENT_BYTES


class SpoolChunk(NamedTuple):
    records: list[Record]
    offset: int
    finished: bool
    """The segment's writer is gone, so nothing will follow."""


def segments(folder: Path) -> list[Path]:
    """Raises `OSError` if the folder can't be read. A glob would report it as empty."""
    return sorted(path for path in folder.iterdir() if path.suffix == ".jsonl")


def read_segment(path: Path, offset: int) -> SpoolChunk:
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
        try:
            records.append(_decode(line))
        except ValueError as error:  # a power cut can leave garbage
            logging.getLogger("spool").warning("skipped an unreadable line of %s: %s", path.name, error)
    return SpoolChunk(records, offset + sum(map(len, lines)) + len(lines), finished)


def remove_segments(folder: Path, names: Sequence[str]) -> None:
    """Syncs the folder, since a segment that came back after a power cut would be read a second time."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    sync_to_disk(folder)
