"""Decides which waiting runs start next, and where. Nothing here does I/O."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

from barry.actors.runs.records import RunHeader

Place = Literal["local", "remote", "none"]
"""`none` is for a run on this machine that doesn't count against the limit."""


class RunQueue:
    """First come, first served, and one run of a schedule at a time. Workers get a run only if this machine is full.

    A run with unfinished child runs takes no place, or parents that held every place would wait for ever.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, RunHeader] = {}
        self._running: dict[str, tuple[RunHeader, Place]] = {}
        self._arrivals: dict[str, int] = {}
        self._numbers = itertools.count()
        self.count_by_schedule = Counter[str | None]()
        self.count_by_session = Counter[str | None]()
        self._count_by_parent = Counter[str | None]()

    def add(self, run: RunHeader) -> None:
        self._waiting[run.id], self._arrivals[run.id] = run, next(self._numbers)
        self._count(run, 1)

    def start(self, id: str, place: Place) -> bool:
        """Returns whether the run was waiting."""
        if run := self._waiting.pop(id, None):
            self._running[id] = run, place
        return bool(run)

    def put_back(self, id: str) -> None:
        """The run keeps its original position in the queue."""
        self._waiting[id] = self._running.pop(id)[0]
        self._waiting = dict(sorted(self._waiting.items(), key=lambda entry: self._arrivals[entry[0]]))

    def remove(self, id: str) -> None:
        del self._arrivals[id]
        self._count(self._running.pop(id)[0], -1)

    def ready_to_start(self, limits: Mapping[Place, int], can_run_on_worker: Callable[[str], bool]) -> dict[str, Place]:
        free = Counter(limits)
        free.subtract(place for id, (_, place) in self._running.items() if not self._count_by_parent[id])
        busy = {run.schedule for run, _ in self._running.values() if run.schedule}
        chosen: dict[str, Place] = {}
        for run in self._waiting.values():
            place: Place = "local" if free["local"] > 0 else "remote"
            if free[place] <= 0:
                break
            if run.schedule not in busy and (place == "local" or can_run_on_worker(run.id)):
                chosen[run.id] = place
                free[place] -= 1
            busy |= {run.schedule} if run.schedule else set()
        return chosen

    def _count(self, run: RunHeader, change: int) -> None:
        for counter, key in (
            (self.count_by_schedule, run.schedule),
            (self.count_by_session, run.session),
            (self._count_by_parent, run.parent),
        ):
            counter[key] += change
            if not counter[key]:
                del counter[key]
