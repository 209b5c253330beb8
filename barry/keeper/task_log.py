"""A task's log as its keeper writes it: masked, within the run's limit, and a whole line at a time."""

import time
from collections.abc import Callable
from pathlib import Path

import trio

from barry.keeper import journal
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.runs import Line, Source
from barry.runs.tasks import CUT
from barry.secrets.masking import Mask

_LONGEST_ENTRY = 64 << 10
_LAST_WORDS = 1000


class TaskLog:
    def __init__(self, path: Path, mask: Mask, room: int, ring: Callable[[], None]) -> None:
        self.mask = mask
        self._journal, self._room, self._ring = journal.Writer(path), room, ring

    def write(self, source: Source, text: str) -> None:
        if self._room < 0 or not text:
            return
        data = self.mask.text(text).encode(errors="replace")
        text, self._room = data[: self._room].decode(errors="ignore"), self._room - len(data)
        for start in range(0, len(text), _LONGEST_ENTRY):
            self._journal.append(Line(time.time(), source, text[start : start + _LONGEST_ENTRY]))
        if self._room < 0:
            self._journal.append(Line(time.time(), "warning", CUT))
        self._ring()

    def flush(self) -> None:
        self._journal.flush()


class Capture:
    """One stream of a process. It is read to its end whatever the limit, or the process would block."""

    def __init__(self, log: TaskLog, source: Source) -> None:
        self.is_cut = False
        self._log, self._source = log, source
        self._kept, self._logged = bytearray(), 0

    async def read(self, stream: trio.abc.ReceiveStream) -> None:
        try:
            async with stream:
                async for chunk in stream:
                    self._take(chunk)
        finally:
            self._log.write(self._source, self._text_from(self._logged))

    def text(self) -> str:
        return self._log.mask.text(self._text_from(0))

    def last_words(self) -> str:
        return self.text().strip()[-_LAST_WORDS:]

    def _take(self, chunk: bytes | bytearray) -> None:
        start, room = len(self._kept), LONGEST_OUTPUT - len(self._kept)
        self._kept += chunk[:room]
        self.is_cut |= len(chunk) > room
        # A secret never straddles a line's end, unless it has lines of its own, which are masked one by one.
        if end := max(self._kept.rfind(b"\n", start), self._kept.rfind(b"\r", start)) + 1:
            self._log.write(self._source, self._kept[self._logged : end].decode(errors="replace"))
            self._logged = end

    def _text_from(self, start: int) -> str:
        """The mask knows a secret that is cut short by the ellipsis after it."""
        return self._kept[start:].decode(errors="replace") + (f"…{CUT}" if self.is_cut else "")
