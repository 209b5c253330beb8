"""What keeps a home small, and how a session that is cut off is recorded."""

import os
import re
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from barry.bags.environment import environment_of
from tests.homes.reading import KeptWorld
from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import Harness
from tests.support.mcp_session import mcp_session
from tests.support.world import eventually, write


def reap(world):
    world.run("action", "run", "sessions:reap", "--input", '{"idle_hours": 1000000}')


def age_sessions(world, days):
    with closing(sqlite3.connect(world.home.stores / "sessions.db")) as database, database:
        database.execute("UPDATE sessions SET ended = ended - ?", (days * 86400,))


def ids(world):
    return {it["id"] for it in world.json("session", "list")}


def test_sessions_are_kept_90_days_and_those_of_0_1_0_until_a_retention_is_chosen(tmp_path):
    with closing(KeptWorld(tmp_path.resolve())) as world:
        world.unpack("0.1.0")
        world.run("service", "disable", "schedules.scheduler")
        released = {it["id"] for it in world.json("session", "list") if it["ended"]}
        world.run("exec", "--name", "base", "true")
        [new] = (it["id"] for it in world.json("session", "list") if it["mode"] == "exec" and it["id"] not in released)
        for days, remaining in ((89, {new, *released}), (2, released)):
            age_sessions(world, days)
            reap(world)
            assert ids(world) & {new, *released} == remaining
        write(world.home.settings, "sessions: {retention_days: 30}")
        reap(world)
        assert released
        assert not ids(world) & released


def test_an_ended_session_can_be_deleted_with_its_transcript(world):
    live = world.start("exec", "sh", "-c", "echo ready; cat")
    live.stdout.readline()
    [id] = ids(world)
    assert "still running" in world.error("session", "delete", id)
    live.communicate()
    with closing(sqlite3.connect(world.home.stores / "sessions.db")) as database, database:
        database.execute("INSERT INTO entries VALUES (7, ?, '', '')", (id,))
        database.execute("INSERT INTO words (rowid, text) VALUES (7, 'said')")
    world.run("session", "delete", id[:8])
    assert "there is no session" in world.error("session", "show", id)
    with closing(sqlite3.connect(world.home.stores / "sessions.db")) as database:
        assert [database.execute(f"SELECT * FROM {it}").fetchall() for it in ("entries", "words")] == [[], []]
    assert [it["session"] for it in world.json("audit")][:1] == [id]


def test_a_bags_old_checkout_goes_once_no_session_uses_it(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    origin = write(world.root / "origin/bag.yaml", "name: team").parent
    commit = "git init -q; echo >> bag.yaml; git add .; git commit -qm next; git rev-parse HEAD"
    first = shell(world, commit, origin).strip()
    world.run("install", f"file://{origin}", "--yes")
    world.identity("bags: [team]")
    live = world.start("exec", "sh", "-c", "echo ready; cat")
    live.stdout.readline()
    second = shell(world, commit, origin).strip()
    world.run("bag", "update", "team", "--yes")

    def kept_when_old():
        for checkout in world.home.checkouts.iterdir():
            os.utime(checkout, (0, 0))
        reap(world)
        return {it.name for it in world.home.checkouts.iterdir()}

    assert kept_when_old() == {first, second}
    live.communicate()
    assert kept_when_old() == {second}


def test_an_environment_goes_a_month_after_a_bag_last_needed_it(world):
    def environment_for(package):
        folder = world.bag("team", f"dependencies: [{package}]")
        return write(environment_of(world.home, folder, [package]) / "built", "").parent

    def kept(*, when_old):
        for environment in world.home.environments.iterdir() if when_old else ():
            os.utime(environment, (0, 0))
        reap(world)
        return set(world.home.environments.iterdir())

    first, second = environment_for("first"), environment_for("second")
    world.identity("bags: [team]")
    live = world.start("exec", "sh", "-c", "echo ready; cat")
    live.stdout.readline()
    third = environment_for("third")

    assert kept(when_old=False) == {first, second, third}
    assert kept(when_old=True) == {second, third}
    live.communicate()
    assert kept(when_old=True) == {third}
    fourth = environment_for("fourth")
    assert kept(when_old=False) == {third, fourth}

    world.identity("bags: []")
    world.bag("team", "dependencies: [unclosed")
    assert kept(when_old=True) == {third, fourth}


async def test_a_background_commands_log_keeps_its_latest_10_mib(world):
    async with mcp_session(world) as tools:
        answer = await tools.call("bash", command="yes | head -c 30000000; echo the end; sleep 100", background=True)
        log = Path(re.search(r"goes to (.*), and", answer.text)[1])
        eventually(lambda: log.read_bytes().endswith(b"y\nthe end\n"))
        assert log.read_bytes().startswith(b"[earlier output was cut")
        assert log.stat().st_size <= 10 << 20


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_a_session_whose_terminal_was_closed_has_not_succeeded_though_its_program_exits_with_0(world, terminal, start):
    if start == "warm":
        world.run("up")
    terminal.run("exec", "--", "sh", "-c", "trap 'exit 0' HUP TERM; echo is-$((1 + 1)); while sleep 0.05; do :; done")
    terminal.wait_for("is-2")
    terminal.close()
    [session] = eventually(lambda: [it for it in world.json("session", "list") if it["ended"]])
    assert (session["status"], session["error"]) == ("stopped", "its terminal was closed")


INTERRUPTING_AN_IMPORT = """
import signal, sys
class Interrupting:
    def find_spec(self, name, *_):
        if name == sys.argv[0]:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)
del sys.argv[0]
sys.meta_path.insert(0, Interrupting())
from barry.__main__ import main
main()
"""


@pytest.mark.parametrize("module", ["trio", "barry.cli.session_records"])
def test_ctrl_c_while_barry_loads_prints_nothing(world, module):
    done = world.run("-c", INTERRUPTING_AN_IMPORT, module, "session", "list", command=sys.executable, status=None)
    assert done.stderr.strip() == ""
    assert done.returncode in (130, -signal.SIGINT)


def test_a_turn_whose_terminal_was_closed_is_stopped_and_has_not_failed(world, model, terminal):
    harness = Harness("claude-code", world, model)
    model.script = [harness.shell("touch started; sleep 100")]
    terminal.run(*harness.options, "--prompt", "Go.", "--no-ui")
    eventually((world.workspace / "started").exists)
    terminal.close()
    [session] = eventually(lambda: [it for it in world.json("session", "list") if it["ended"]])
    assert (session["status"], session["error"]) == ("stopped", "its terminal was closed")


@pytest.mark.parametrize("setting", ["sessions: {retention_days: -1}", "checkpoints: {retention_days: 0}"])
def test_a_retention_of_no_days_is_a_mistake_and_deletes_nothing(world, setting):
    world.run("exec", "touch", "made")
    before = ids(world)
    write(world.home.settings, setting)
    assert "must be over 0" in world.error("action", "run", "sessions:reap")
    world.home.settings.unlink()
    assert before <= ids(world)
    assert world.json("diff", *before) == [{"path": "made", "change": "added"}]
