"""When schedules fire, with no clock but the one that each test passes in."""

import random
from datetime import UTC, datetime
from itertools import islice, pairwise

import pytest

from barry.manifests.bag import ScheduleEntry
from barry.protocol.messages import Refusal
from barry.schedules import timetable
from barry.schedules.timetable import Timing

NEW_YORK = "America/New_York"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def trigger(**keys):
    return timetable.trigger_of(ScheduleEntry(action="x", **keys))


def state(since, missed="once", **keys):
    return timetable.with_timing(None, Timing("bag", "x", "", trigger(**keys), None, missed, "skip", ""), since)


TIMES = {
    "a skipped hour fires once, as the clocks change": (
        {"cron": "30 2 * * *", "timezone": NEW_YORK},
        ["2027-03-13T07:30", "2027-03-14T07:00", "2027-03-15T06:30"],
    ),
    "several slots in a skipped hour are one": (
        {"cron": "*/20 2 * * *", "timezone": NEW_YORK},
        ["2027-03-13T07:40", "2027-03-14T07:00", "2027-03-15T06:00"],
    ),
    "a repeated hour fires once": (
        {"cron": "30 1 * * *", "timezone": NEW_YORK},
        ["2027-11-06T05:30", "2027-11-07T05:30", "2027-11-08T06:30"],
    ),
    "an hourly job runs in both": (
        {"cron": "30 * * * *", "timezone": NEW_YORK},
        ["2027-11-07T04:30", "2027-11-07T05:30", "2027-11-07T06:30", "2027-11-07T07:30"],
    ),
    "a change of half an hour": (
        {"cron": "45 1 * * *", "timezone": "Australia/Lord_Howe"},
        ["2027-04-02T14:45", "2027-04-03T14:45", "2027-04-04T15:15"],
    ),
    "a leap day": ({"cron": "0 0 29 2 *", "timezone": "UTC"}, ["2028-02-29T00:00", "2032-02-29T00:00"]),
    "a name": ({"cron": "@daily", "timezone": "Asia/Kolkata"}, ["2027-01-01T18:30", "2027-01-02T18:30"]),
    "an interval counts real time": (
        {"every": "1d", "timezone": NEW_YORK},
        ["2027-03-13T12:00", "2027-03-14T12:00", "2027-03-15T12:00"],
    ),
    "one time is read in the zone": (
        {"at": "2027-07-01T09:00", "timezone": "Europe/Paris"},
        ["2027-01-01T00:00", "2027-07-01T07:00"],
    ),
}


@pytest.mark.parametrize(("keys", "times"), TIMES.values(), ids=list(TIMES))
def test_slots(keys, times):
    """Both in one go and afresh from each slot, as after a restart."""
    times = [at(it) for it in times]
    assert list(islice(timetable.slots_after(trigger(**keys), times[0], times[0]), len(times) - 1)) == times[1:]
    for before, after in pairwise(times):
        assert next(timetable.slots_after(trigger(**keys), before, times[0])) == after


REFUSED = {
    "0 0 30 2 *": "never comes",
    "0 0 9 * * *": "five fields",
    "* * * *": "five fields",
    "": "five fields",
    "R * * * *": "at random",
    "*/90 * * * *": "longer than its field",
    "5-5 * * * *": "one value",
    "0 0 */2 * 1": "read differently",
    "0 0 1 * 1#1": "read differently",
    "0 0 * * 7-0": "one value",
    "0 0 * * mon-1": "one value",
    "61 * * * *": "not valid",
    "*/0 * * * *": "not valid",
    "@reboot": "at: login",
    "@fortnightly": "not valid",
}


@pytest.mark.parametrize(("expression", "reason"), REFUSED.items())
def test_an_impossible_or_ambiguous_cron_is_refused(expression, reason):
    with pytest.raises(Refusal, match=reason):
        trigger(cron=expression)


@pytest.mark.parametrize("expression", ["*/15 9-17 * * mon-fri", "0 0 1,15 * *", "0  6 * mar thu", "0 0 13 * 5"])
def test_an_ordinary_cron_is_taken(expression):
    assert trigger(cron=expression).expression == " ".join(expression.split())


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"at": "tomorrow"}, "ISO-8601"),
        ({"every": "0s"}, "one second"),
        ({"every": 5, "timezone": "Europe/Pari"}, "Paris"),
        ({"every": 5, "timezone": "a/" * 400 + "b"}, "no time zone"),
        ({"every": 5, "timezone": "__init__/b"}, "no time zone"),
    ],
)
def test_other_mistakes_name_their_cause(keys, reason):
    with pytest.raises(Refusal, match=reason):
        trigger(**keys)


@pytest.mark.parametrize(
    ("missed", "slot", "until", "count"), [("once", "09:00", "08:00", 9), ("skip", None, "09:00", 10)]
)
def test_a_nights_sleep(missed, slot, until, count):
    asleep = state(at("2027-01-01T23:10"), missed, cron="0 * * * *", timezone="UTC")
    firing = timetable.fire(asleep, now=at("2027-01-02T09:12"), awake_since=0)
    assert firing.slot == (slot and at(f"2027-01-02T{slot}"))
    assert firing.missed == timetable.Missed(at("2027-01-02T00:00"), at(f"2027-01-02T{until}"), count)
    assert firing.state.due == at("2027-01-02T10:00")


def test_a_years_sleep_is_one_run_and_is_not_counted():
    firing = timetable.fire(state(at("2027-01-01"), cron="* * * * *"), now=at("2028-01-01T00:00:30"), awake_since=0)
    assert (firing.slot, firing.missed.count) == (at("2028-01-01"), None)


def test_a_new_or_changed_trigger_has_no_backlog():
    now = at("2027-06-01")
    assert state(now, at="2027-01-01").due is None
    old = state(now - 7200, every="1h")
    assert timetable.with_timing(old, old.timing, now).due == now - 3600
    assert timetable.with_timing(old, state(0, every="2h").timing, now).due == now + 7200


def test_login_fires_once_for_each_start_of_the_machine():
    first = timetable.fire_at_login(state(0, at="login"), "a", now=1)
    assert first.slot == 1
    assert timetable.fire_at_login(first.state, "a", now=2) is None
    assert timetable.fire_at_login(first.state, "b", now=3).slot == 3


@pytest.mark.parametrize("keys", [{"every": "7m"}, {"cron": "10,40 1-3 * * *", "timezone": NEW_YORK}], ids=str)
def test_every_slot_is_run_or_missed_once_however_the_clock_jumps(keys):
    chance, now = random.Random(8), at("2027-11-04")
    current, ran, accounted = state(now, **keys), [], 0
    expected = timetable.upcoming(current, now, 2000)
    for _ in range(150):
        now += chance.choice((30, 600, 600, 20_000, -3000))
        if current.due <= now:
            current, slot, missed = timetable.fire(current, now, awake_since=0)
            accounted += 1 + (missed.count if missed else 0)
            ran.append(slot)
            assert expected[accounted - 1] == slot
    assert len(ran) == len(set(ran)) > 10
