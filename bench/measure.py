"""Times contenders in turns, checks every answer, and prints a row for each pair."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Contender(NamedTuple):
    name: str
    answer: Callable[[Any], object]
    checked: bool = True
    """False for a floor, which does part of the work and gives no verdict."""


def heading() -> None:
    print("| Path | p50 µs | p99 µs | Beside | its p50 µs | Ratio |\n|---|--:|--:|---|--:|--:|")


def compare(ours: Contender, other: Contender, cases: Sequence[tuple[Any, object]], rounds: int) -> None:
    """Each case is a question and its right answer. The first round only warms up."""
    times: dict[str, list[float]] = {ours.name: [], other.name: []}
    for turn in range(rounds + 1):
        for contender in (ours, other):
            for question, expected in cases:
                start = time.perf_counter()
                answer = contender.answer(question)
                elapsed = time.perf_counter() - start
                if contender.checked and answer != expected:
                    raise SystemExit(f"{contender.name} answered {answer!r} to {question!r}, not {expected!r}")
                if turn:
                    times[contender.name].append(elapsed * 1e6)
    p50, beside = (statistics.median(times[it.name]) for it in (ours, other))
    p99 = statistics.quantiles(times[ours.name], n=100)[98]
    print(f"| {ours.name} | {p50:,.0f} | {p99:,.0f} | {other.name} | {beside:,.1f} | {p50 / beside:.2f} |", flush=True)
