"""A home has one daemon, and it runs the installed code: after the home is deleted, and after an upgrade."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from barry.lifecycle.spawn import daemon_pid
from tests.support.installations import Installation
from tests.support.runs import add_script, ended, every_run, is_alive, lines_in
from tests.support.world import World, eventually, write

pytestmark = pytest.mark.new_interpreters

BUILDS = [pytest.param(None, id="this version"), "0.1.0"]


@pytest.fixture
def up(world):
    """Starts a daemon, and gives its process. One that a failing test leaves behind is ended."""
    started = []

    def up(*options, command=world.barry):
        started.append(psutil.Process(world.json("up", *options, command=command)["pid"]))
        return started[-1]

    yield up
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.resume()
            process.terminate()


@pytest.mark.parametrize("how", ["deleted", "moved"])
def test_a_daemon_ends_when_its_home_goes(world, up, how):
    daemon = up()
    family = [daemon, *daemon.children(recursive=True)]
    if how == "deleted":
        shutil.rmtree(world.home.root)
    else:
        world.home.root.rename(world.root / "kept")
    eventually(lambda: not any(is_alive(process.pid) for process in family))
    assert not world.home.root.exists()


@pytest.mark.parametrize("release", BUILDS)
def test_a_new_home_ends_the_last_ones_daemon_and_each_slot_fires_once(world, up, release, tmp_path_factory):
    neighbour = World(tmp_path_factory.mktemp("neighbour").resolve())
    try:
        unrelated = neighbour.json("up")["pid"]
        old = up(command=Installation(world.root / "old").install(release).barry)
        shutil.rmtree(world.home.root)
        world.run("init", "--yes")
        assert not is_alive(old.pid)
        assert neighbour.json("status")["pid"] == unrelated
    finally:
        neighbour.close()

    schedule = {"action": "note", "every": "1s", "workspace": str(world.workspace)}
    bag = world.bag("ops", f"schedules: {json.dumps({'often': schedule})}")
    add_script(bag, "note", 'echo "$BARRY_RUN_ID" >> "$BARRY_WORKSPACE/runs"')
    world.run("pack", "ops")
    eventually(lambda: len(lines_in(world.workspace / "runs")) >= 3)
    fired = lines_in(world.workspace / "runs")
    assert len(set(fired)) == len(fired)
    assert set(fired) <= {run.id for run in every_run(world)}


def test_down_ends_a_daemon_that_has_lost_its_home(world, up):
    daemon = up()
    daemon.send_signal(signal.SIGSTOP)  # so that it can't notice by itself
    shutil.rmtree(world.home.root)
    down = world.start("down")
    eventually(lambda: down.poll() is not None or has_pending_signal(daemon))
    daemon.resume()
    assert "Barry is down." in down.communicate(timeout=60)[1]
    assert not is_alive(daemon.pid)


def has_pending_signal(process):
    if sys.platform != "linux":
        pytest.skip("needs Linux, for /proc")
    with open(f"/proc/{process.pid}/status") as status:
        return any(line.startswith("ShdPnd:") and int(line.split()[1], 16) for line in status)


@pytest.mark.parametrize("release", BUILDS)
def test_new_code_replaces_the_daemon_and_its_sessions_and_runs_go_on(world, up, release):
    installation = Installation(world.root / "installed").install(release)
    barry = {"command": installation.barry}
    wait = 'echo began >> "$BARRY_WORKSPACE/steps"; until [ -e "$BARRY_WORKSPACE/go" ]; do sleep 0.05; done; echo done'
    add_script(world.bag("ops"), "wait", wait)
    world.identity("bags: [ops]\nbounds: [{careful: {description: Leave it, shell: {deny: [rm]}, sandbox: 'off'}}]")
    world.home.registry.unlink()  # so that the release writes it, in its own format
    old = up("--isolate", **barry)
    world.run("install", world.root / "bags/ops", "--yes", **barry)
    world.run("use", "me", **barry)
    run = world.json("action", "run", "wait", "--detach", **barry)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([installation.barry, "mcp"], env=world.environment, cwd=world.workspace, **pipes) as session:

        def bash(command):
            params = {"name": "bash", "arguments": {"command": command}}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            print(json.dumps(request), file=session.stdin, flush=True)
            while "id" not in (answer := json.loads(session.stdout.readline())):
                pass
            return json.dumps(answer)

        assert "before" in bash("echo before")
        eventually(lambda: lines_in(world.workspace / "steps"))
        installation.install()
        control = installation.code / "barry/actors/daemon/control.py"
        control.write_text(control.read_text().replace("in_file = self.home", "in_file = True or self.home"))
        # The first release's daemon has lost its shipped bags by now, so it denies their tools until it is replaced.
        expected = "Denied by Barry" if release else "Run `barry up` outside the session"
        assert expected in bash(f"{installation.barry} session list")
        assert daemon_pid(world.home) == old.pid

        commands = [
            subprocess.Popen(
                [installation.barry, "up", "--json"], env=world.environment, stderr=subprocess.PIPE, **pipes
            )
            for _ in range(3)
        ]
        answers, notices = zip(*(command.communicate(timeout=100) for command in commands), strict=True)
        [new] = {json.dumps({key: json.loads(it)[key] for key in ("pid", "isolated", "notes")}) for it in answers}
        assert json.loads(new)["isolated"]
        assert json.loads(new)["notes"], "only the changed code has a note"
        assert not is_alive(old.pid)
        assert "".join(notices).count("its daemon was restarted") == 1
        assert "2 sessions and 1 run" in "".join(notices)

        eventually(lambda: "after" in bash("echo after"))
        assert "Denied by bound `careful`" in bash("rm steps")
    (world.workspace / "go").touch()
    assert (ended(world, run["id"]).status, lines_in(world.workspace / "steps")) == ("succeeded", ["began"])
    eventually(lambda: {it["status"] for it in world.json("session", "list", **barry)} == {"succeeded"})
    assert world.json("status", **barry)["pid"] == json.loads(new)["pid"]


def test_a_live_first_release_is_upgraded_with_its_schedule_and_its_vault(world, up):
    installation = Installation(world.root / "installed").install("0.1.0")
    barry, fired = {"command": installation.barry}, world.workspace / "fired"
    schedule = {"action": "note", "every": "1s", "workspace": str(world.workspace)}
    bag = write(
        world.root / "ops/bag.yaml", f"name: ops\nsecrets: [TOKEN]\nschedules: {json.dumps({'often': schedule})}"
    )
    add_script(bag.parent, "note", 'echo "$BARRY_RUN_ID $TOKEN" >> "$BARRY_WORKSPACE/fired"', "secrets: [TOKEN]")
    old = up(**barry)
    world.run("init", "--yes", "--bound", "safe-git", **barry)
    with (world.home.identities / "personal/identity.yaml").open("a") as identity:
        identity.write("secrets: {TOKEN: {in: vault, item: ops, field: password}}\n")
    world.run("vault", "create", **barry)
    world.run("secret", "set", "TOKEN", input="made-up", **barry)
    world.run("install", bag.parent, "--yes", **barry)
    world.run("pack", "ops", **barry)
    eventually(lambda: lines_in(fired))

    installation.install()
    world.run("upgrade", "--yes", **barry)

    assert not is_alive(old.pid)
    before = len(lines_in(fired))
    eventually(lambda: len(lines_in(fired)) >= before + 2)
    world.run("schedule", "pause", "ops/often", **barry)
    runs, secrets = zip(*map(str.split, lines_in(fired)), strict=True)
    assert set(secrets) == {"made-up"}
    assert len(set(runs)) == len(runs)
    assert set(runs) <= {run.id for run in every_run(world)}
    assert len(world.json("db", "list", **barry)) == 1


def test_the_same_code_elsewhere_shares_the_daemon_until_its_installation_is_removed(world, up):
    other = Installation(world.root / "other").install()
    daemon = up(command=other.barry)
    assert up().pid == daemon.pid
    shutil.rmtree(other.folder)
    assert world.json("status")["pid"] != daemon.pid


GROWS = "CREATE TABLE padding AS SELECT zeroblob(3000000) AS bytes;"
UPGRADES = """
set -e
mount -t tmpfs -o size=24m small "$BARRY_HOME"
cp -a "$1/." "$BARRY_HOME"
"$0" up
echo "ALTER TABLE notes ADD COLUMN second;" > "$2/small/2.sql"
echo "$3" > "$2/large/2.sql"
state() {
    cat "$BARRY_HOME/run/daemon.lock"; "$0" store list | cut -f 1,5; "$0" db list; find "$BARRY_HOME" -name '.*'
}
state > before
for room in 0 200K 3M; do
    cat /dev/zero > "$BARRY_HOME/filler" || truncate --size "-$room" "$BARRY_HOME/filler"
    "$0" upgrade 2> "said-$room" && touch "upgraded-$room"
    rm "$BARRY_HOME/filler"
    state > "after-$room"
done
rm "$BARRY_HOME/run/daemon.build"  # so that the daemon counts as an earlier version's
cat /dev/zero > "$BARRY_HOME/filler" || "$0" status 2> said-status || rm "$BARRY_HOME/filler"
state > after-status
"$0" upgrade
"$0" store list --json > upgraded
"""


def test_an_upgrade_on_a_full_disk_changes_nothing(world):
    """With no room at all, with too little for the snapshot, and with room for only the first of two migrations."""
    if sys.platform != "linux":
        pytest.skip("needs Linux, to mount a small disk in a private namespace")
    for store in ("small", "large"):
        write(world.root / "bags/notes" / store / "1.sql", "CREATE TABLE notes (text);")
    tools = """
        from barry import Context, tool

        @tool
        def note(context: Context) -> None:
            "Adds a note to each store."
            for store in "ab":
                with context.stores[store].transaction() as database:
                    database.execute("INSERT INTO notes (text) VALUES ('kept')")
    """
    bag = world.bag("notes", "stores: {a: {migrations: small}, b: {migrations: large}}", tools)
    world.identity("bags: [notes]")
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "note", "arguments": {}}}
    world.run("mcp", "--traits", "notes", input=f"{json.dumps(request)}\n")
    world.run("down")
    (world.root / "small").mkdir()
    apart = [*["--map-root-user"] * bool(os.geteuid()), "--mount", "--pid", "--kill-child", "--mount-proc"]
    scene = ["bash", "-c", UPGRADES, world.barry, world.home.root, bag, GROWS]
    world.run(*apart, *scene, command="unshare", env={"BARRY_HOME": str(world.root / "small")})

    before = lines_in(world.workspace / "before")
    assert {"notes/a\t1", "notes/b\t1"} <= set(before)
    for room in ("0", "200K", "3M"):
        assert lines_in(world.workspace / f"after-{room}") == before, room
        assert "nothing was upgraded or stopped" in (world.workspace / f"said-{room}").read_text()
        assert not (world.workspace / f"upgraded-{room}").exists()
    assert "b.db can't be migrated" in (world.workspace / "said-3M").read_text()
    assert "too full to restart the daemon" in (world.workspace / "said-status").read_text()
    assert lines_in(world.workspace / "after-status") == before
    versions = {it["name"]: it["version"] for it in json.loads((world.workspace / "upgraded").read_text())}
    assert (versions["notes/a"], versions["notes/b"]) == (2, 2)


def test_a_login_unit_from_the_first_release_starts_the_daemon_after_an_upgrade(world):
    if sys.platform != "linux":
        pytest.skip("needs Linux, for a systemd unit")
    installation = Installation(world.root / "installed").install("0.1.0")
    barry = {"command": installation.barry, "env": {"XDG_RUNTIME_DIR": str(world.root / "tmp")}}
    world.run("up", "--install", "--isolate", **barry)
    unit = world.user_home / ".config/systemd/user/barry.service"
    unit.write_text(unit.read_text().replace("RestartSec=2", "RestartSec=7"))

    def start_unit():
        [line] = re.findall("^ExecStart=(.*)", unit.read_text(), re.MULTILINE)
        return subprocess.Popen(shlex.split(line), env=world.environment, cwd="/", stdout=subprocess.PIPE)

    installation.install()
    assert '"-m" "actors"' in unit.read_text()
    world.run("upgrade", "--yes", **barry)
    world.run("down", **barry)
    with start_unit() as daemon:
        assert daemon.stdout.read() == b"up\n"
        status = world.json("status", **barry)
        world.run("down", **barry)
    assert (status["pid"], status["isolated"]) == (daemon.pid, True)
    assert '"-m" "barry.actors"' in unit.read_text()
    assert "RestartSec=7" in unit.read_text()
