"""The session that a bare `session resume` takes."""

import pytest

from barry.cli.session import latest_resumable
from barry.protocol.sessions import Session


def session(id, **fields):
    usual = {"id": id, "workspace": "/app", "mode": "instrumented", "started": "09:00", "ended": "11:00"}
    return Session(**dict.fromkeys(Session.__struct_fields__) | usual | fields)


RIVALS = {
    "one that ended later": ({}, "rival"),
    "one that began later and ended sooner": ({"started": "09:30", "ended": "09:45"}, "mine"),
    "a live hosted one": ({"mode": "hosted", "ended": None}, "rival"),
    "one that a terminal has open": ({"ended": None}, "mine"),
    "another folder's": ({"workspace": "/other"}, "mine"),
    "a command": ({"mode": "exec"}, "mine"),
    "another tool's": ({"mode": "tracked"}, "mine"),
    "an agent's child": ({"parent": "mine"}, "mine"),
    "a run's": ({"run": "nightly"}, "mine"),
}


@pytest.mark.parametrize(("fields", "chosen"), RIVALS.values(), ids=list(RIVALS))
def test_beside(fields, chosen):
    assert latest_resumable([session("rival", **fields), session("mine", ended="10:00")], "/app").id == chosen
