"""How much of a task's log is in its run's record."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from barry.actors.runs.records import RunRecords
from barry.actors.runtime.notify import ChangeSignal
from barry.keeper.journal import read_from
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.runs import Line


class RunLog:
    def __init__(self, records: RunRecords, run: str, changed: ChangeSignal) -> None:
        self.folded = self.size = 0
        self._records, self._run, self._changed = records, run, changed

    @property
    def room(self) -> int:
        return LONGEST_OUTPUT - self.size

    async def fold(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            for lines, end in read_from(path, self.folded, Line):
                await self.add(lines, end)

    async def add(self, lines: Sequence[Line], folded: int) -> None:
        size = self.size + sum(len(line.text.encode()) for line in lines)
        await self._records.add_lines(self._run, lines, folded, size)
        self.folded, self.size = folded, size
        self._changed.ring()
