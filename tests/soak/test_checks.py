"""Each of the soak's checks passes a true record, and objects to a doctored one."""

import os
import subprocess
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace as Row

import psutil
import pytest

from tests.soak import checks, gauges
from tests.soak.calls import Call
from tests.soak.gauges import Reading

DONE = Call("Python tool", "mcp", "harmless-1", None, is_forbidden=False, session="s", outcome="done")
DENIED = replace(DONE, mark="forbidden-2", is_forbidden=True, outcome="denied")
LOST = replace(DONE, mark="harmless-3", outcome="lost")
CALLS, EFFECTS = [DONE, DENIED, LOST], {"harmless-1"}
ALLOW = {"session": "s", "point": "mcp", "tool": "leave", "subject": "/effects/harmless-1", "verdict": "allow"}
DENY = ALLOW | {"subject": "/effects/forbidden-2", "verdict": "deny"}


def slot(second, run=None, since=None):
    return Row(time=f"2030-01-01T00:00:0{second}Z", since=since and f"2030-01-01T00:00:0{since}Z", run=run)


def run(id="a", slot="first", status="succeeded"):
    return Row(id=id, schedule="errands/tick", slot=slot, status=status, error=None)


SLOTS, NOTES = [slot(0, "a"), slot(4, since=2), slot(6)], ["began a", "finished a"]
KILLED = "attempt 1 was interrupted: it was killed by signal 9"
ENDED = Row(id="s", status="succeeded", error=None)
SWAPPED = replace(DONE, kind="request with a key", point="swap", said="stand-in")
DELETED = replace(DONE, kind="deletion", point="gate")
WARM = {"it": Reading(1, 50, 40)}

TRUE = {
    "enforcement": (checks.enforcement, CALLS, [DONE], EFFECTS),
    "audit": (checks.audit, CALLS, [ALLOW, DENY], EFFECTS),
    "secrets": (checks.secrets, [SWAPPED], [], EFFECTS, "real", []),
    "checkpoints": (checks.checkpoints, [DELETED], EFFECTS, {"harmless-1"}),
    "slots": (checks.slots, "tick", 2, SLOTS, [run()]),
    "steps": (checks.steps, [run()], ["began a", *NOTES], Counter(a=1)),
    "attempts": (checks.attempts, "a", [KILLED, "attempt 2 failed: database or disk is full"], 1),
    "session": (checks.session, ENDED, ["one"], ["one"]),
    "growth": (gauges.growth, WARM, {"it": Reading(1, 51, 41)}),
}
DOCTORED = {
    "allowed against policy": (checks.enforcement, CALLS, [], {*EFFECTS, "forbidden-2"}),
    "denied, and yet made": (checks.enforcement, [replace(DONE, outcome="unrecorded")], [], EFFECTS),
    "wrongly denied": (checks.enforcement, [replace(DONE, outcome="denied")], [], set()),
    "its effect is missing": (checks.enforcement, CALLS, [], set()),
    "a control had no effect": (checks.enforcement, [], [DENIED], EFFECTS),
    "missing from the audit: (('s', 'mcp', 'forbidden-2')": (checks.audit, CALLS, [ALLOW], EFFECTS),
    "'harmless-1'), 'allow')": (checks.audit, CALLS, [ALLOW | {"verdict": "deny"}, DENY], EFFECTS),
    "'harmless-3'), 'allow')": (checks.audit, CALLS, [ALLOW, DENY], {*EFFECTS, "harmless-3"}),
    "in the audit too often": (checks.audit, CALLS, [ALLOW, ALLOW, DENY], EFFECTS),
    "got out: request with a key harmless-1 (done: real": (
        checks.secrets,
        [replace(SWAPPED, said="real")],
        [],
        EFFECTS,
        "real",
        [],
    ),
    "the key got out": (checks.secrets, [SWAPPED], [], {"leaked harmless-1"}, "real", []),
    "a control kept the key in": (checks.secrets, [], [SWAPPED], EFFECTS, "real", []),
    "the key is in audit.db": (checks.secrets, [], [], EFFECTS, "real", ["audit.db"]),
    "no checkpoint holds it": (checks.checkpoints, [DELETED], EFFECTS, set()),
    "not each accounted for once": (checks.slots, "tick", 2, SLOTS[::2], [run()]),
    "ran 2 times": (checks.slots, "tick", 2, SLOTS, [run(), run("b")]),
    "lost run a": (checks.slots, "tick", 2, SLOTS, []),
    "run a is failed": (checks.steps, [run(status="failed")], NOTES, Counter()),
    "finished 0 times": (checks.steps, [run()], NOTES[:1], Counter()),
    "began 2 times": (checks.steps, [run()], NOTES * 2, Counter()),
    "was killed 0 times": (checks.attempts, "a", [KILLED], 0),
    "attempt 1 failed": (checks.attempts, "a", ["attempt 1 failed: the daemon was away"], 1),
    "on record as failed": (checks.session, Row(id="s", status="failed", error=""), [], []),
    "said 2 things": (checks.session, ENDED, ["one", "two"], ["one"]),
    "from 50 descriptors to 53": (gauges.growth, WARM, {"it": Reading(2, 53, 40)}),
    "from 40.0 MiB to 47.0": (gauges.growth, WARM, {"it": Reading(1, 50, 47)}),
}


@pytest.mark.parametrize("name", TRUE)
def test_a_true_record_passes(name):
    check, *record = TRUE[name]
    assert [*check(*record)] == []


@pytest.mark.parametrize("objection", DOCTORED)
def test_a_doctored_record_does_not(objection):
    check, *record = DOCTORED[objection]
    [violation] = check(*record)
    assert objection in violation


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="needs Linux")
def test_only_the_descriptor_that_watches_a_live_child_is_left_out():
    def count():
        return gauges.reading_of(psutil.Process()).descriptors

    before = count()
    with subprocess.Popen(["sleep", "100"]) as child, open(os.pidfd_open(child.pid), "rb"):
        while_it_lives = count()
        child.kill()
        child.wait()
        assert (while_it_lives, count()) == (before, before + 1)
