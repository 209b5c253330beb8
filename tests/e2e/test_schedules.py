"""Schedules in the real daemon, and in the real actors with a clock that the test moves."""

import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import pairwise

import pytest
import trio

from barry.actors.resolver import Resolver
from barry.actors.runs.runtime import Runtime
from barry.actors.runtime.router import Router
from barry.actors.schedules.scheduler import Clock, Scheduler
from barry.protocol.daemon import CheckHealth
from barry.protocol.messages import Refusal
from barry.protocol.runs import UNFINISHED, AwaitRun, ListRuns
from barry.protocol.schedules import AssignSchedule, ListSchedules, PauseSchedule, RunSchedule, ShowSchedule
from barry.protocol.sessions import ListSessions
from tests.support.mcp_session import mcp_session
from tests.support.runs import add_script, ask, every_run, identity_with_slack, lines_in, messages_on
from tests.support.world import eventually, write


def schedules(world, **entries):
    bag = world.bag("ops", f"schedules: {json.dumps(entries)}")
    add_script(bag, "note", 'env > "$BARRY_WORKSPACE/env"; echo "$BARRY_RUN_ID" >> "$BARRY_WORKSPACE/runs"')
    add_script(bag, "wait", 'until [ -e "$BARRY_WORKSPACE/go" ]; do sleep 0.05; done')
    return bag


class MovableClock(Clock):
    time = datetime(2027, 1, 1, tzinfo=UTC).timestamp()

    def now(self):
        return self.time

    async def wait_until(self, moment):
        await trio.sleep(0.01)


class Actors:
    """The scheduler and the actors that it needs, in the test's own process."""

    def __init__(self, home):
        self.home, self.router, self.clock = home, Router(), MovableClock()
        self.call = self.router.call

    @asynccontextmanager
    async def scheduler(self):
        async with trio.open_nursery() as nursery:
            await nursery.start(Scheduler(self.router, self.home, self.clock).serve)
            await self.call(ListSchedules())  # so that it has read the bags before the clock moves
            yield
            nursery.cancel_scope.cancel()

    async def await_statuses(self, id, *expected):
        with trio.move_on_after(30):
            while True:
                statuses = [it.status for it in reversed((await self.call(ShowSchedule(id))).slots)]
                if statuses == [*expected]:
                    return
                await trio.sleep(0.02)
        assert statuses == [*expected]

    async def ended(self, id):
        while (run := (await self.call(AwaitRun(id))).run).status in UNFINISHED:
            pass
        return run


@pytest.fixture
async def actors(world, nursery, monkeypatch):
    monkeypatch.delenv("BARRY_HOME", raising=False)
    for name, value in world.environment.items():
        monkeypatch.setenv(name, value)
    world.home.create()
    actors = Actors(world.home)
    for actor in (Resolver, Runtime):
        await nursery.start(actor(actors.router, world.home).serve)
    return actors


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


async def test_a_schedule_stays_with_the_first_identity_to_pack_its_bag(world, actors):
    async def owner():
        return next((it.identity for it in await actors.call(ListSchedules()) if it.id == "ops/hourly"), None)

    schedules(world, hourly={"action": "note", "every": "1h", "workspace": str(world.workspace)})
    world.identity("", name="stranger")
    world.identity("bags: [ops]", name="zed")
    async with actors.scheduler():
        assert await owner() == "zed"
        write(world.home.identities / "heir/identity.yaml", "inherits: zed")
        world.identity("bags: [ops]", name="abe")
        assert await owner() == "zed"
        world.identity("bags: [ops, {half", name="zed")
        assert await owner() == "zed"
        world.identity("", name="zed")
        assert await owner() == "abe"
        world.identity("bags: [ops]", name="zed")
        assert await owner() == "abe"
        with pytest.raises(Refusal, match="doesn't have `ops`"):
            await actors.call(AssignSchedule("hourly", "stranger"))
        await actors.call(AssignSchedule("hourly", "heir"))
        run = await actors.ended(await actors.call(RunSchedule("hourly")))
        assert (await owner(), run.identity, run.status) == ("heir", "heir", "succeeded")
        for name in ("abe", "zed"):
            world.identity("", name=name)
        assert await owner() is None
        world.identity("bags: [ops]", name="zed")
        assert await owner() == "heir"


def test_an_identity_with_an_id_keeps_its_schedules_and_sessions_under_a_new_name(world):
    def owners():
        return {it.id: it.identity for it in ask(world, ListSchedules()) if it.id.startswith("ops/")}

    hourly = {"action": "note", "every": "1h"}
    schedules(world, packed=hourly, assigned=hourly)
    world.identity("id: 7\nbags: [ops]", name="old")
    write(world.bin / "claude", "#!/bin/sh\necho 2.1.358").chmod(0o755)  # its session need only be on record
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


def entry(world, action, **keys):
    return {"action": action, "workspace": str(world.workspace)} | keys


async def test_a_slot_that_overlaps_a_run_is_skipped_or_queued(world, actors):
    world.identity("bags: [ops]")
    schedules(world, **{name: entry(world, "wait", every="1m", overlap=name) for name in ("skip", "queue")})
    async with actors.scheduler():
        for overlaps in range(3):
            actors.clock.time += 60
            await actors.await_statuses("skip", "running", *["skipped"] * overlaps)
            await actors.await_statuses("queue", "running", *["queued"] * overlaps)
        with pytest.raises(Refusal, match="still going"):
            await actors.call(RunSchedule("skip"))
        await actors.call(PauseSchedule("skip", paused=True))
        write(world.workspace / "go", "")
        actors.clock.time += 60
        await actors.await_statuses("queue", *["succeeded"] * 4)
        await actors.await_statuses("skip", "succeeded", "skipped", "skipped")
    queued = (await actors.call(ListRuns(schedule="ops/queue"))).runs[::-1]
    assert all(before.ended <= after.started for before, after in pairwise(queued))


async def test_downtime_and_the_triggers_that_fire_once(world, actors):
    world.identity("bags: [ops]")
    schedules(
        world,
        login=entry(world, "note", at="login"),
        past=entry(world, "note", at="2020-01-01"),
        tick=entry(world, "note", every="1m"),
        late=entry(world, "note", at="2027-01-01T00:01:00Z", missed="once"),
        dropped=entry(world, "note", at="2027-01-01T00:01:00Z", missed="skip"),
    )
    async with actors.scheduler():
        await actors.await_statuses("login", "succeeded")
    actors.clock.time += 150
    async with actors.scheduler():
        await actors.await_statuses("late", "succeeded")
        await actors.await_statuses("tick", "missed", "succeeded")
        await actors.await_statuses("dropped", "missed")
        await actors.await_statuses("login", "succeeded")
        await actors.await_statuses("past")
        assert (await actors.call(ShowSchedule("dropped"))).schedule.state == "done"


def test_a_slot_that_cant_start_is_reported_until_the_notice_is_delivered(world, allowed):
    schedules(world, lost={"action": "note", "at": "login", "workspace": "/no/such/folder"})
    identity_with_slack(world, allowed, "bags: [ops, slack]")
    allowed.pages["/chat.postMessage"] = b'{"ok": false, "error": "ratelimited"}'
    world.run("up")
    eventually(lambda: allowed.bodies)
    eventually(lambda: ask(world, CheckHealth("workflows.runtime")))
    assert "1 notice undelivered" in world.service("workflows.runtime")["health"]
    world.run("down")
    allowed.pages["/chat.postMessage"] = b'{"ok": true}'
    write(world.root / "bags/ops/bag.yaml", "name: ops\nbroken: now")
    allowed.bodies.clear()
    world.run("up")
    [message] = eventually(lambda: messages_on(allowed))
    assert "could not start: its workspace, /no/such/folder, is not a folder" in message
    eventually(lambda: not ask(world, CheckHealth("workflows.runtime")))
    assert [run.status for run in every_run(world)] == ["failed"]


async def test_an_agent_reads_its_own_identitys_schedules(world):
    schedules(world, hourly={"action": {"run": {"command": "true"}}, "every": "1h"})
    world.identity("bags: [ops, schedules]\ntraits: [schedules]")
    async with mcp_session(world) as tools:
        assert [it["id"] for it in json.loads((await tools.call("list_schedules")).text)] == ["ops/hourly"]
        assert len(json.loads((await tools.call("get_schedule", schedule="hourly")).text)["upcoming"]) == 5
        assert (await tools.call("get_schedule", schedule="sessions/reaper")).failed


async def test_an_edit_to_the_limit_on_runs_needs_no_restart(world, actors):
    world.identity("bags: [ops]")
    schedules(world, **{name: entry(world, "wait", every="1h") for name in ("first", "second", "third")})
    async with actors.scheduler():
        for name, settings in (("first", "runs: {concurrent: 1}"), ("second", "runs: {half")):
            write(world.home.settings, settings)
            await actors.call(RunSchedule(name))
        write(world.home.settings, "runs: {concurrent: 2}")
        last = await actors.call(RunSchedule("third"))
        await trio.to_thread.run_sync(eventually, lambda: len(list(world.home.tasks.glob("*"))) == 2)
        assert [it.status for it in (await actors.call(ListRuns())).runs] == ["queued", "running", "running"]
        write(world.workspace / "go", "")
        assert (await actors.ended(last)).status == "succeeded"


def test_the_reaper_ends_only_idle_sessions(world, claude):
    world.run("session", "start", "--mode", "hosted", "--ui", "raw")
    assert world.json("schedule", "run", "sessions/reaper")["output"] == []
    [id] = world.json("action", "run", "sessions:reap", "--input", '{"idle_hours": 0}')["output"]
    assert [(it["id"], it["status"]) for it in world.json("session", "list")] == [(id, "stopped")]
