"""Which runs may go now, and where."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

from barry.actors.runs.records import RunHeader

Place = Literal["local", "remote", "none"]
"""`none` is for a run that goes here, and doesn't count against the limit."""


class Queue:
    """First come, first served, and one at a time of each schedule. Workers get a run only if this machine is full.

    A run lends its place to those that it has started, or a full house of parents would wait for ever.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, RunHeader] = {}
        self._going: dict[str, tuple[RunHeader, Place]] = {}
        self._arrivals: dict[str, int] = {}
        self._numbers = itertools.count()
        self.of_schedule = Counter[str | None]()
        self.of_session = Counter[str | None]()
        self._of_parent = Counter[str | None]()

    def add(self, run: RunHeader) -> None:
        self._waiting[run.id], self._arrivals[run.id] = run, next(self._numbers)
        self._count(run, 1)

    def let_through(self, id: str, place: Place) -> bool:
        """Says whether it was waiting."""
        if run := self._waiting.pop(id, None):
            self._going[id] = run, place
        return bool(run)

    def put_back(self, id: str) -> None:
        """It keeps its turn."""
        self._waiting[id] = self._going.pop(id)[0]
        self._waiting = dict(sorted(self._waiting.items(), key=lambda entry: self._arrivals[entry[0]]))

    def remove(self, id: str) -> None:
        del self._arrivals[id]
        self._count(self._going.pop(id)[0], -1)

    def next_up(self, limits: Mapping[Place, int], can_travel: Callable[[str], bool]) -> dict[str, Place]:
        free = Counter(limits)
        free.subtract(place for id, (_, place) in self._going.items() if not self._of_parent[id])
        busy = {run.schedule for run, _ in self._going.values() if run.schedule}
        chosen: dict[str, Place] = {}
        for run in self._waiting.values():
            place: Place = "local" if free["local"] > 0 else "remote"
            if free[place] <= 0:
                break
            if run.schedule not in busy and (place == "local" or can_travel(run.id)):
                chosen[run.id] = place
                free[place] -= 1
            busy |= {run.schedule} if run.schedule else set()
        return chosen

    def _count(self, run: RunHeader, change: int) -> None:
        for counter, key in (
            (self.of_schedule, run.schedule),
            (self.of_session, run.session),
            (self._of_parent, run.parent),
        ):
            counter[key] += change
            if not counter[key]:
                del counter[key]
