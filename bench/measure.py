"""Times contenders in turns, checks every answer, and holds the results to their targets."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

Case = tuple[Any, object]
"""A question, and its right answer."""
Unit = Literal["µs", "ms", "MB/s", "a second", "MiB", "MB"]
_FROM_SECONDS: dict[Unit, float] = {"µs": 1e6, "ms": 1e3}
_RATES: tuple[Unit, ...] = ("MB/s", "a second")


class Contender(NamedTuple):
    name: str
    turn: Callable[[], list[float]]
    """Takes one turn, and returns its samples."""


class Figure(NamedTuple):
    name: str
    samples: Sequence[float]
    unit: Unit

    @property
    def p50(self) -> float:
        return statistics.median(self.samples)

    @property
    def p99(self) -> float | None:
        """With fewer than a hundred samples, there is none to speak of."""
        return statistics.quantiles(self.samples, n=100)[98] if len(self.samples) >= 100 else None


class Target(NamedTuple):
    kind: Literal["times better", "times as much", "p50", "p99"]
    limit: float
    enough: float = math.inf
    """A rate that meets it whatever the other does."""


class Row(NamedTuple):
    ours: Figure
    theirs: Figure | None = None
    target: Target | None = None

    @property
    def advantage(self) -> float:
        """How many times better Barry does than the other."""
        assert self.theirs
        return (self.ours.p50 / self.theirs.p50) ** (1 if self.ours.unit in _RATES else -1)

    @property
    def is_met(self) -> bool:
        match self.target:
            case Target("times better", limit, enough):
                return self.advantage >= limit or self.ours.p50 >= enough
            case Target("times as much", limit):
                return 1 / self.advantage <= limit
            case Target("p50", limit):
                return self.ours.p50 <= limit
            case Target("p99", limit):
                return (self.ours.p99 or max(self.ours.samples)) < limit
        return True


def expect(who: str, question: object, answer: object, right: object) -> None:
    if answer != right:
        raise SystemExit(f"{who} answered {answer!r:.500} to {question!r:.200}, not {right!r:.200}")


def timed(
    name: str, ask: Callable[[Any], Any], cases: Sequence[Case], read: Callable[[Any], object] = lambda it: it
) -> Contender:
    """Only `ask` is timed. `read` turns what it returns into the answer to check."""

    def turn() -> list[float]:
        seconds = []
        for question, right in cases:
            start = time.perf_counter()
            reply = ask(question)
            seconds.append(time.perf_counter() - start)
            expect(name, question, read(reply), right)
        return seconds

    return Contender(name, turn)


def race(*contenders: Contender, rounds: int, unit: Unit = "µs") -> list[Figure]:
    """A round to warm up comes first. Each round starts with the next contender, so that none always follows one."""
    samples: list[list[float]] = [[] for _ in contenders]
    for number in range(rounds + 1):
        for place in range(len(contenders)):
            index = (number + place) % len(contenders)
            taken = contenders[index].turn()
            samples[index] += [sample * _FROM_SECONDS.get(unit, 1) for sample in taken] if number else []
    return [Figure(contender.name, own, unit) for contender, own in zip(contenders, samples, strict=True)]


def added(name: str, more: Figure, less: Figure) -> Figure:
    """The difference between two contenders in each round."""
    return Figure(name, [one - other for one, other in zip(more.samples, less.samples, strict=True)], more.unit)


def duel(ours: Contender, theirs: Contender, target: Target | None = None, *, rounds: int, unit: Unit = "µs") -> Row:
    own, other = race(ours, theirs, rounds=rounds, unit=unit)
    return Row(own, other, target)
