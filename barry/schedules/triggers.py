"""When a schedule fires. Every time here is in seconds since the epoch, as a repeated local hour has two."""

import functools
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import count, islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from barry.manifests.action import seconds_in
from barry.manifests.reader import ManifestError, origin_of
from barry.manifests.schedule import ScheduleEntry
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
