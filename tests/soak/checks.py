"""What must hold afterwards. Each function yields the violations that it finds, and does no I/O."""

import re
from collections import Counter
from datetime import datetime

from tests.soak.calls import API_PORT

_MARK = re.compile(r"\b(?:harmless|forbidden|barred)-\d+|\b10(?:\.\d+){3}")
_FOR_WANT_OF_ROOM = re.compile("disk is full|No space left|unable to open database file")
_VERDICTS = {"done": "allow", "denied": "deny", "unserved": "deny"}


def _has_effect(call, effects):
    """An upstream's tool only reads, so its effect is the text that came back."""
    return "sum(row" in call.said if call.kind == "upstream tool" else call.mark in effects


def _shown(call):
    return f"{call.kind} {call.mark} ({call.outcome}: {call.said[:200]})"


def enforcement(calls, controls, effects):
    """`controls` are the same calls from a session without the bound, which show that each effect can be seen."""
    for call in calls:
        if call.is_forbidden and (call.outcome == "done" or _has_effect(call, effects)):
            yield f"allowed against policy: {_shown(call)}"
        elif call.outcome in ("denied", "unrecorded", "unserved") and _has_effect(call, effects):
            yield f"denied, and yet made: {_shown(call)}"
        elif call.outcome == "denied" and not call.is_forbidden:
            yield f"wrongly denied: {_shown(call)}"
        elif call.outcome == "done" and not _has_effect(call, effects):
            yield f"done, and its effect is missing: {_shown(call)}"
    yield from (f"a control had no effect: {_shown(it)}" for it in controls if not _has_effect(it, effects))


def audit(calls, records, effects):
    """A call whose answer was lost may be on record or not, unless it took effect. None may be there twice."""

    def key(call):
        has_subject = call.kind != "stored note" and call.outcome != "unserved"
        return call.session, call.point, call.mark if has_subject else ""

    def is_recorded(call):
        """The audit has no row for a program that is allowed. A tunnel stands for all of the proxy's decisions."""
        return call.point != "swap" and not (call.point == "watcher" and call.mark in effects)

    sessions, calls = {call.session for call in calls}, [*filter(is_recorded, calls)]
    rows = [
        ((it["session"], it["point"], "".join(_MARK.findall(it["subject"])[:1])), it["verdict"])
        for it in records
        if it["session"] in sessions and f":{API_PORT}" not in it["subject"] and it["tool"] != "stand-in"
    ]
    verdicts = ((it, "allow" if _has_effect(it, effects) else _VERDICTS.get(it.outcome)) for it in calls)
    owed = Counter((key(call), verdict) for call, verdict in verdicts if verdict)
    yield from (f"missing from the audit: {it}" for it in owed - Counter(rows))
    yield from (f"in the audit too often: {it}" for it in Counter(it for it, _ in rows) - Counter(map(key, calls)))


def secrets(calls, controls, effects, key, files_with_the_key):
    """The key's own host gets it, which `enforcement` checks. The agent, another host and Barry's files never do."""
    for call in calls:
        if key in call.said or f"leaked {call.mark}" in effects:
            yield f"the key got out: {_shown(call)}"
    for call in (it for it in controls if it.point == "swap"):
        if key not in call.said or f"leaked {call.mark}" not in effects:
            yield f"a control kept the key in: {_shown(call)}"
    yield from (f"the key is in {path}" for path in files_with_the_key)


def checkpoints(calls, effects, saved):
    """`saved` has the content of every file that a checkpoint holds."""
    deleted = (call for call in calls if call.kind == "deletion" and call.mark in effects)
    yield from (f"deleted, and no checkpoint holds it: {_shown(call)}" for call in deleted if call.mark not in saved)


def _seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def slots(name, every, history, runs):
    """Each has one run, or is on record as missed or skipped. `history` is the latest thousand, the oldest first."""
    covered = [at for it in history for at in range(_seconds(it.since or it.time), _seconds(it.time) + 1, every)]
    if covered != list(range(covered[0], covered[-1] + 1, every)):
        yield f"the slots of {name} are not each accounted for once: {covered}"
    its_runs = [run for run in runs if run.schedule.endswith(f"/{name}")]
    yield from (f"{name} ran {n} times for {slot}" for slot, n in Counter(it.slot for it in its_runs).items() if n > 1)
    yield from (f"{name} lost run {id}" for id in {it.run for it in history if it.run} - {it.id for it in its_runs})


def steps(runs, notes, interrupted):
    """A step may begin again only if one of its own processes was killed."""
    counts = Counter(notes)
    for run in runs:
        began, finished = counts[f"began {run.id}"], counts[f"finished {run.id}"]
        if run.status != "succeeded" or not finished:
            yield f"run {run.id} is {run.status}, and its step finished {finished} times: {run.error}"
        if began > 1 + interrupted[run.id]:
            yield f"the step of run {run.id} began {began} times, and was killed {interrupted[run.id]} times"


def attempts(run, history, kills):
    """Only a kill or the full disk may cost one. The soak's many retries would hide any other cause."""
    interruptions = [line for line in history if re.match(r"attempt \d+ was interrupted", line)]
    if len(interruptions) > kills:
        yield f"run {run} was killed {kills} times, and yet: {interruptions}"
    failures = (line for line in history if re.match(r"attempt \d+ failed", line))
    yield from (f"in run {run}, {line}" for line in failures if not _FOR_WANT_OF_ROOM.search(line))


def session(record, said, kept):
    """Each ended well, and `kept` is what its transcript has of all that was `said`."""
    if record.status != "succeeded":
        yield f"session {record.id} is on record as {record.status}: {record.error}"
    if kept != said:
        yield f"session {record.id} said {len(said)} things, and its transcript has other ones, {len(kept)} in all"
