"""Where each schedule stands, and what becomes of its slots as time passes. Nothing here reads a clock."""

import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from barry.protocol.policy import Value
from barry.schedules import triggers

_GRACE_SECONDS = 5
_REMEMBERED_SECONDS = 30 * 86400


class Timing(Value):
    """What the scheduler needs of a schedule. It is stored, so that a bag whose file breaks still fires and fails."""

    bag: str
    action: str
    words: str
    trigger: triggers.Trigger | None
    """None if it makes no sense, and then `problem` says why."""
    timezone: str | None
    missed: Literal["once", "skip"]
    overlap: Literal["skip", "queue"]
    description: str
    problem: str | None = None


class ScheduleState(Value):
    timing: Timing
    anchor: float
    """When its trigger was first seen."""
    due: float | None
    paused: bool = False
    assigned: str | None = None
    boot: str | None = None
    """For `at: login`: the start of the machine that it last fired for."""
    gone: float | None = None
    """Since when no packed bag has had it. A file that is away for a moment must not undo a pause."""
    assigned_id: int | None = None
    """By which that identity is found under a new name."""


class Missed(Value):
    since: float
    until: float
    count: int | None


class Firing(NamedTuple):
    standing: ScheduleState
    slot: float | None
    """The one that gets a run."""
    missed: Missed | None = None


def with_timing(before: ScheduleState | None, timing: Timing, now: float) -> ScheduleState:
    """A new trigger has no backlog."""
    if before and not before.gone and before.timing.trigger == timing.trigger:
        return replace(before, timing=timing)
    anchor = math.floor(now)
    standing = (
        replace(before, timing=timing, anchor=anchor, gone=None) if before else ScheduleState(timing, anchor, None)
    )
    return from_now(standing, now)


def without_timing(standing: ScheduleState, now: float) -> ScheduleState | None:
    """None once it has been gone for long enough to forget."""
    gone = standing.gone or now
    return replace(standing, gone=gone, due=None) if now - gone < _REMEMBERED_SECONDS else None


def from_now(standing: ScheduleState, now: float) -> ScheduleState:
    return replace(standing, due=None if standing.paused else next(iter(upcoming(standing, now, 1)), None))


def upcoming(standing: ScheduleState, after: float, count: int) -> list[float]:
    trigger = standing.timing.trigger
    slots = triggers.slots_after(trigger, after, standing.anchor) if trigger else ()
    return [slot for _, slot in zip(range(count), slots, strict=False)]


def fire(standing: ScheduleState, now: float, awake_since: float) -> Firing:
    """For one that is due. Of the slots that have passed, only the last can still run."""
    assert standing.timing.trigger
    assert standing.due is not None
    slots, count = triggers.passed(standing.timing.trigger, standing.due, now, standing.anchor)
    is_on_time = slots[-1] >= max(awake_since, now - _GRACE_SECONDS)
    if not is_on_time and standing.timing.missed == "skip":
        return Firing(from_now(standing, now), None, Missed(standing.due, slots[-1], count))
    missed = Missed(standing.due, slots[-2], count and count - 1) if len(slots) > 1 else None
    return Firing(from_now(standing, now), slots[-1], missed)


def fire_at_login(standing: ScheduleState, boot: str, now: float) -> Firing | None:
    if (
        not isinstance(standing.timing.trigger, triggers.AtLogin)
        or standing.paused
        or standing.gone
        or standing.boot == boot
    ):
        return None
    return Firing(replace(standing, boot=boot), now)
