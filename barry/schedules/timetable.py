"""When schedules fire: their triggers, and the state of each schedule as its slots pass.

Nothing here reads a clock. Every time is in seconds since the epoch, since a local time can occur twice.
"""

import functools
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import count, islice, takewhile
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from msgspec.structs import replace

from barry.manifests.action import seconds_in
from barry.manifests.bag import ScheduleEntry
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.messages import Refusal
from barry.protocol.policy import Value
from barry.wording import suggest

_MOST_COUNTED = 100
_END_OF_CALENDAR = datetime(9999, 12, 31, tzinfo=UTC).timestamp()
_FIELD_SIZES = (60, 24, 31, 12, 7)
_NUMBER_BY_NAME = {
    **{name: number for number, name in enumerate(("sun", "mon", "tue", "wed", "thu", "fri", "sat"))},
    **{name: number for number, name in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)},
}
_FIELDS = "minute, hour, day, month and weekday"


class Every(Value, tag="every"):
    seconds: float


class Cron(Value, tag="cron"):
    expression: str
    zone: str | None


class Once(Value, tag="once"):
    time: float


class AtLogin(Value, tag="login"):
    pass


class OnGitHub(Value, tag="github"):
    event: str


Trigger = Every | Cron | Once | AtLogin | OnGitHub


def trigger_of(entry: ScheduleEntry) -> Trigger:
    zone = zone_named(entry.timezone)
    if entry.github:
        return OnGitHub(str(entry.github))
    if entry.every is not None:
        return Every(seconds_in(entry.every))
    if entry.cron is not None:
        if problem := _cron_problem(expression := " ".join(entry.cron.split())):
            raise ManifestError(origin_of(entry.cron), f"the cron expression `{expression[:200]}` {problem}.")
        return Cron(expression, entry.timezone and str(entry.timezone))
    return AtLogin() if entry.at == "login" else Once(read_time(entry.at or "", zone))


def zone_named(name: str | None) -> tzinfo:
    """With no name, the machine's time zone."""
    try:
        return _local_zone() if name is None else ZoneInfo(str(name))
    except (
        ZoneInfoNotFoundError,
        ValueError,
        OSError,
        TypeError,
        RecursionError,
    ):  # zoneinfo imports parts of the name
        if name is None:
            raise Refusal("the machine's time zone can't be found; give the schedule a `timezone`.") from None
        hint = suggest(name, available_timezones()) or " Use a name such as `Europe/Paris`."
        raise ManifestError(origin_of(name), f"there is no time zone `{name[:200]}`.{hint}") from None


def read_time(text: str, zone: tzinfo) -> float:
    try:
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        problem = f"`{text[:200]}` is not an ISO-8601 time, such as 2027-03-14T09:00:00Z."
        raise ManifestError(origin_of(text), problem) from None


def slots_after(trigger: Trigger, after: float, anchor: float) -> Iterator[float]:
    """`every` counts from `anchor`."""
    match trigger:
        case Every(seconds):
            slots = (anchor + number * seconds for number in count(math.floor((after - anchor) / seconds)))
            yield from (slot for slot in takewhile(lambda slot: slot < _END_OF_CALENDAR, slots) if slot > after)
        case Cron(expression, zone):
            yield from _cron_slots(expression, zone_named(zone), after)
        case Once(time) if time > after:
            yield time


def passed_slots(trigger: Trigger, due: float, now: float, anchor: float) -> tuple[list[float], int | None]:
    """The last two slots from `due` up to `now`, and how many there are, or None if too many to count.

    It looks back from `now`, further each time, so a year's sleep costs no more than a night's.
    """
    span = 60.0
    while True:
        start = max(due, now - span)
        latest = [due] if start == due else []
        for slot in slots_after(trigger, start, anchor):
            if slot > now:
                break
            latest.append(slot)
        if start == due or len(latest) > _MOST_COUNTED:
            return latest[-2:], len(latest) if start == due else None
        span *= 4


@functools.cache
def _local_zone() -> tzinfo:
    import tzlocal

    return tzlocal.get_localzone()


def _cron_slots(expression: str, zone: tzinfo, after: float) -> Iterator[float]:
    from croniter import CroniterBadDateError, croniter  # slow to import, and many homes have no use for it

    try:
        times = croniter(expression, datetime.fromtimestamp(after, zone))
        has_fixed_hours = "*" not in times.expanded[1]
        while True:
            time = times.get_next(datetime)
            if time.timestamp() > after and not (time.fold and has_fixed_hours):  # once in an hour that repeats
                yield (after := time.timestamp())
    except (CroniterBadDateError, OverflowError, ValueError):  # the calendar has no more
        return


@functools.lru_cache(maxsize=4096)
def _cron_problem(expression: str) -> str | None:
    """croniter accepts many expressions that other crons read differently, and Barry refuses those."""
    from croniter import CroniterError, croniter

    fields = expression.lower().split()
    if expression == "@reboot":
        return "is not for cron here; write `at: login`"
    if not expression.startswith("@"):
        if len(fields) != len(_FIELD_SIZES):
            return f"needs five fields: {_FIELDS}"
        for field, span in zip(fields, _FIELD_SIZES, strict=True):
            if re.search(r"(^|,)[rh]($|[,(/])", field):
                return "picks a time at random; name one"
            if any(len(step) > 2 or int(step) > span for step in re.findall(r"/0*(\d+)", field)):
                return f"has a step in `{field}` that is longer than its field; use `every` for such an interval"
            if any(_is_one_value(low, high, span) for low, high in re.findall(r"\b(\w+)-(\w+)", field)):
                return f"has a range of one value in `{field}`, which crons read differently; write the value alone"
        if "*" not in (days := (fields[2], fields[4])) and (any(it.startswith("*") for it in days) or "#" in days[1]):
            return "joins days and weekdays in a way that crons read differently; use only one of the two"
    try:
        croniter.expand(expression)
    except (CroniterError, ValueError):
        return f"is not valid. Its fields are {_FIELDS}"
    return None if list(islice(_cron_slots(expression, UTC, 0), 1)) else "names a day that never comes"


def _is_one_value(low: str, high: str, span: int) -> bool:
    first, last = (str(_NUMBER_BY_NAME.get(end, end)).lstrip("0") for end in (low, high))
    return first == last or (span, first, last) == (7, "7", "")  # both are Sunday


# GitHub adds events, so a name that isn't here gets a warning and is not refused.
GITHUB_EVENTS = """
    branch_protection_configuration branch_protection_rule check_run check_suite code_scanning_alert commit_comment
    create custom_property custom_property_values delete dependabot_alert deploy_key deployment
    deployment_protection_rule deployment_review deployment_status discussion discussion_comment fork
    github_app_authorization gollum installation installation_repositories installation_target issue_comment
    issue_dependencies issues label marketplace_purchase member membership merge_group meta milestone org_block
    organization package page_build personal_access_token_request ping project project_card project_column projects_v2
    projects_v2_item projects_v2_status_update public pull_request pull_request_review pull_request_review_comment
    pull_request_review_thread push registry_package release repository repository_advisory repository_dispatch
    repository_import repository_ruleset repository_vulnerability_alert secret_scanning_alert
    secret_scanning_alert_location secret_scanning_scan security_advisory security_and_analysis sponsorship star status
    sub_issues team team_add watch workflow_dispatch workflow_job workflow_run
""".split()


_GRACE_SECONDS = 5
_REMEMBERED_SECONDS = 30 * 86400


class Timing(Value):
    """What the scheduler needs of a schedule. It is stored, so that a bag whose file breaks still fires and fails."""

    bag: str
    action: str
    words: str
    trigger: Trigger | None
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
    slots = slots_after(trigger, after, state.anchor) if trigger else ()
    return list(islice(slots, count))


def fire(state: ScheduleState, now: float, awake_since: float) -> Firing:
    """Fire a schedule that is due. Of the slots that have passed, only the last can still run."""
    assert state.timing.trigger
    assert state.due is not None
    slots, count = passed_slots(state.timing.trigger, state.due, now, state.anchor)
    is_on_time = slots[-1] >= max(awake_since, now - _GRACE_SECONDS)
    if not is_on_time and state.timing.missed == "skip":
        return Firing(rescheduled(state, now), None, Missed(state.due, slots[-1], count))
    missed = Missed(state.due, slots[-2], count and count - 1) if len(slots) > 1 else None
    return Firing(rescheduled(state, now), slots[-1], missed)


def fire_at_login(state: ScheduleState, boot: str, now: float) -> Firing | None:
    is_active = not (state.paused or state.gone)
    if not (is_active and isinstance(state.timing.trigger, AtLogin) and state.boot != boot):
        return None
    return Firing(replace(state, boot=boot), now)
