"""Which runs may go now."""

from collections import Counter
from collections.abc import Iterator

from actors.workflows.records import Heading


class Queue:
    """First come, first served, and one at a time of each schedule.

    A run lends its place to those that it has started, or a full house of parents would wait for ever.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, Heading] = {}
        self._going: dict[str, Heading] = {}
        self._placeless: set[str] = set()
        self.of_schedule = Counter[str | None]()
        self.of_session = Counter[str | None]()
        self._of_parent = Counter[str | None]()

    def add(self, run: Heading) -> None:
        self._waiting[run.id] = run
        self._count(run, 1)

    def let_through(self, id: str, *, takes_a_place: bool) -> bool:
        """Out of turn. Says whether it was waiting."""
        if run := self._waiting.pop(id, None):
            self._going[id] = run
            self._placeless |= set() if takes_a_place else {id}
        return bool(run)

    def remove(self, id: str) -> None:
        self._placeless.discard(id)
        self._count(self._going.pop(id), -1)

    def admit(self, limit: int) -> Iterator[str]:
        taken = sum(id not in self._placeless and not self._of_parent[id] for id in self._going)
        busy = {run.schedule for run in self._going.values() if run.schedule}
        chosen: list[str] = []
        for run in self._waiting.values():
            if taken + len(chosen) >= limit:
                break
            if run.schedule not in busy:
                chosen.append(run.id)
                busy |= {run.schedule} if run.schedule else set()
        return (id for id in chosen if self.let_through(id, takes_a_place=True))

    def _count(self, run: Heading, change: int) -> None:
        for counter, key in (
            (self.of_schedule, run.schedule),
            (self.of_session, run.session),
            (self._of_parent, run.parent),
        ):
            counter[key] += change
            if not counter[key]:
                del counter[key]
