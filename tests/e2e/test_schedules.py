"""Schedules in the real daemon."""

import json
import time
from datetime import UTC, datetime
from itertools import pairwise

from barry.protocol.schedules import ListSchedules, PauseSchedule, ShowSchedule
from barry.protocol.sessions import ListSessions
from tests.support.mcp_session import mcp_session
from tests.support.runs import add_script, ask, ended, every_run, identity_with_slack, lines_in, messages_on
from tests.support.world import eventually, write


def schedules(world, **entries):
    bag = world.bag("ops", f"schedules: {json.dumps(entries)}")
    add_script(bag, "note", 'env > "$BARRY_WORKSPACE/env"; echo "$BARRY_RUN_ID" >> "$BARRY_WORKSPACE/runs"')
    add_script(bag, "wait", 'until [ -e "$BARRY_WORKSPACE/go" ]; do sleep 0.05; done')
    return bag


def statuses(world, id):
    return [slot.status for slot in reversed(ask(world, ShowSchedule(id)).slots)]


def test_the_commands(world):
    nightly = {
        "action": "note",
        "cron": "30 2 * * *",
        "timezone": "America/New_York",
        "workspace": str(world.workspace),
    }
    bag = schedules(world, nightly=nightly, never={"action": "note", "cron": "0 0 30 2 *"})
    world.identity("")
    assert "never comes" in world.error("bag", "check", bag)
    assert "no packed bag has the schedule" in world.error("schedule", "run", "ops/nightly")
    assert "Now live, as `me`: the schedule ops/nightly (cron 30 2 * * *)" in world.error("pack", "ops", status=0)
    listed = world.run("schedule", "list", "--json")
    assert "barry up --install" in listed.stderr
    states = [(it["id"], it["identity"], it["state"]) for it in json.loads(listed.stdout)]
    assert states == [
        ("ops/never", "me", "broken"),
        ("ops/nightly", "me", "active"),
        ("sessions/reaper", "base", "active"),
    ]
    assert "ops/never" in world.service("schedules.scheduler")["health"]
    times = world.json("schedule", "next", "ops/nightly", "--from", "2027-03-13T12:00:00Z", "--count", "2")
    assert times == ["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]

    run = world.json("schedule", "run", "nightly", env={"LANG": "from-the-shell"})
    assert (run["status"], run["schedule"], run["slot"]) == ("succeeded", "ops/nightly", None)
    assert "LANG=C.UTF-8" in lines_in(world.workspace / "env")
    assert world.json("schedule", "pause", "nightly")["next"] is None
    world.run("down")
    assert world.json("schedule", "show", "nightly")["state"] == "paused"
    assert world.json("schedule", "resume", "nightly")["next"]


def test_a_schedule_stays_with_the_first_identity_to_pack_its_bag(world):
    def owner():
        return next((it.identity for it in ask(world, ListSchedules()) if it.id == "ops/hourly"), None)

    schedules(world, hourly={"action": "note", "every": "1h", "workspace": str(world.workspace)})
    world.identity("", name="stranger")
    world.identity("bags: [ops]", name="zed")
    world.run("up")
    assert owner() == "zed"
    write(world.home.identities / "heir/identity.yaml", "inherits: zed")
    world.identity("bags: [ops]", name="abe")
    assert owner() == "zed"
    world.identity("bags: [ops, {half", name="zed")
    assert owner() == "zed"
    world.identity("", name="zed")
    assert owner() == "abe"
    world.identity("bags: [ops]", name="zed")
    assert owner() == "abe"
    assert "doesn't have `ops`" in world.error("schedule", "assign", "hourly", "stranger")
    world.run("schedule", "assign", "hourly", "heir")
    assert (owner(), world.json("schedule", "run", "hourly")["identity"]) == ("heir", "heir")
    for name in ("abe", "zed"):
        world.identity("", name=name)
    assert owner() is None
    world.identity("bags: [ops]", name="zed")
    assert owner() == "heir"


def test_an_identity_with_an_id_keeps_its_schedules_and_sessions_under_a_new_name(world):
    def owners():
        return {it.id: it.identity for it in ask(world, ListSchedules()) if it.id.startswith("ops/")}

    hourly = {"action": "note", "every": "1h"}
    schedules(world, packed=hourly, assigned=hourly)
    world.identity("id: 7\nbags: [ops]", name="old")
    write(world.bin / "claude", "#!/bin/sh\nexit 1").chmod(0o755)  # its session need only be on record
    world.error("--title", "Before", "--prompt", "Go.", "--no-ui")
    world.run("schedule", "assign", "assigned", "old")
    world.identity("bags: [ops]", name="next-in-line")
    world.identity("id: 7\nname: [half", name="old")
    assert owners() == {"ops/packed": "old", "ops/assigned": "old"}

    world.identity("id: 7\nname: new\nbags: [ops]", name="old")

    assert owners() == {"ops/packed": "new", "ops/assigned": "new"}
    assert "identity  new" in world.error("--name", "new", "session", "resume", "--prompt", "Go on.", "--no-ui")
    assert [(it.title, it.identity) for it in ask(world, ListSessions("new"))] == [("Before", "new")]
    assert ask(world, ListSessions("next-in-line")) == []


def test_overlap_downtime_and_the_triggers_that_fire_once(world):
    def entry(action, **keys):
        return {"action": action, "workspace": str(world.workspace)} | keys

    world.identity("bags: [ops]")
    going = {name: entry("wait", every=1, overlap=name) for name in ("skip", "queue")}
    schedules(world, login=entry("note", at="login"), past=entry("note", at="2020-01-01"), **going)
    world.run("up")
    eventually(lambda: len(statuses(world, "skip")) > 2 < len(statuses(world, "queue")))
    assert statuses(world, "skip")[:2] == ["running", "skipped"]
    assert statuses(world, "queue")[:3] == ["running", "queued", "queued"]
    assert "still going" in world.error("schedule", "run", "skip")
    write(world.workspace / "go", "")
    for name in going:
        ask(world, PauseSchedule(name, paused=True))
    queued = [ended(world, run.id) for run in every_run(world, schedule="ops/queue")]
    assert all(before.ended <= after.started for before, after in pairwise(queued))

    soon = time.time() + 3
    when = datetime.fromtimestamp(soon, UTC).isoformat()
    later = {name: entry("note", at=when, missed=how) for name, how in (("late", "once"), ("dropped", "skip"))}
    schedules(world, login=entry("note", at="login"), tick=entry("note", every=1), **later)
    ask(world, ListSchedules())
    world.kill_daemon()
    time.sleep(max(soon - time.time(), 2))
    world.run("up")
    eventually(lambda: statuses(world, "late") == ["succeeded"])
    assert statuses(world, "login") == ["succeeded"]
    assert "missed" in statuses(world, "tick")
    assert every_run(world, schedule="ops/past") == []
    assert (statuses(world, "dropped"), ask(world, ShowSchedule("dropped")).schedule.state) == (["missed"], "done")


def test_a_slot_that_cant_start_is_reported_until_the_notice_is_delivered(world, allowed):
    schedules(world, lost={"action": "note", "at": "login", "workspace": "/no/such/folder"})
    identity_with_slack(world, allowed, "bags: [ops, slack]")
    allowed.pages["/chat.postMessage"] = b'{"ok": false, "error": "ratelimited"}'
    world.run("up")
    eventually(lambda: allowed.bodies)
    eventually(lambda: "1 failure notice undelivered" in world.service("workflows.runtime")["health"])
    world.run("down")
    allowed.pages["/chat.postMessage"] = b'{"ok": true}'
    write(world.root / "bags/ops/bag.yaml", "name: ops\nbroken: now")
    allowed.bodies.clear()
    world.run("up")
    [message] = eventually(lambda: messages_on(allowed))
    assert "could not start: its workspace, /no/such/folder, is not a folder" in message
    eventually(lambda: world.service("workflows.runtime")["health"] == "ok")
    assert [run.status for run in every_run(world)] == ["failed"]


async def test_an_agent_reads_its_own_identitys_schedules(world):
    schedules(world, hourly={"action": {"run": {"command": "true"}}, "every": "1h"})
    world.identity("bags: [ops, schedules]\ntraits: [schedules]")
    async with mcp_session(world) as tools:
        assert [it["id"] for it in json.loads((await tools.call("list_schedules")).text)] == ["ops/hourly"]
        assert len(json.loads((await tools.call("get_schedule", schedule="hourly")).text)["upcoming"]) == 5
        assert (await tools.call("get_schedule", schedule="sessions/reaper")).failed


def test_the_reaper_ends_only_idle_sessions(world, claude):
    world.run("session", "start", "--mode", "hosted", "--ui", "raw")
    assert world.json("schedule", "run", "sessions/reaper")["output"] == []
    [id] = world.json("action", "run", "sessions:reap", "--input", '{"idle_hours": 0}')["output"]
    assert [(it["id"], it["status"]) for it in world.json("session", "list")] == [(id, "stopped")]
