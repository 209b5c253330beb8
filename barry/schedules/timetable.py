"""When schedules fire: their triggers, and the state of each schedule as its slots pass.

Nothing here reads a clock. Every time is in seconds since the epoch, since a local time can occur twice.
"""

import math
from itertools import islice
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
    """None if the trigger is invalid, and then `problem` says why."""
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
    """For `at: login`: the id of the boot that it last fired for."""
    gone: float | None = None
    """When it vanished from the packed bags. The state is kept, or a briefly missing file would undo a pause."""
    assigned_id: int | None = None
    """The id of the `assigned` identity, by which it is found after a rename."""


class Missed(Value):
    since: float
    until: float
    count: int | None


class Firing(NamedTuple):
    state: ScheduleState
    slot: float | None
    """The time of the slot that gets a run."""
    missed: Missed | None = None


def with_timing(before: ScheduleState | None, timing: Timing, now: float) -> ScheduleState:
    """The state of a schedule that was just read. A new or changed trigger gets no slots in the past."""
    if before and not before.gone and before.timing.trigger == timing.trigger:
        return replace(before, timing=timing)
    anchor = math.floor(now)
    state = replace(before or ScheduleState(timing, anchor, None), timing=timing, anchor=anchor, gone=None)
    return rescheduled(state, now)


def without_timing(state: ScheduleState, now: float) -> ScheduleState | None:
    """The state of a schedule that has vanished, or None once it has been gone long enough to forget."""
    gone = state.gone or now
    return replace(state, gone=gone, due=None) if now - gone < _REMEMBERED_SECONDS else None


def rescheduled(state: ScheduleState, now: float) -> ScheduleState:
    return replace(state, due=None if state.paused else next(iter(upcoming(state, now, 1)), None))


def upcoming(state: ScheduleState, after: float, count: int) -> list[float]:
    trigger = state.timing.trigger
    slots = triggers.slots_after(trigger, after, state.anchor) if trigger else ()
    return list(islice(slots, count))


def fire(state: ScheduleState, now: float, awake_since: float) -> Firing:
    """Fire a schedule that is due. Of the slots that have passed, only the last can still run."""
    assert state.timing.trigger
    assert state.due is not None
    slots, count = triggers.passed_slots(state.timing.trigger, state.due, now, state.anchor)
    is_on_time = slots[-1] >= max(awake_since, now - _GRACE_SECONDS)
    if not is_on_time and state.timing.missed == "skip":
        return Firing(rescheduled(state, now), None, Missed(state.due, slots[-1], count))
    missed = Missed(state.due, slots[-2], count and count - 1) if len(slots) > 1 else None
    return Firing(rescheduled(state, now), slots[-1], missed)


def fire_at_login(state: ScheduleState, boot: str, now: float) -> Firing | None:
    is_active = not (state.paused or state.gone)
    if not (is_active and isinstance(state.timing.trigger, triggers.AtLogin) and state.boot != boot):
        return None
    return Firing(replace(state, boot=boot), now)
