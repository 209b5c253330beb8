"""A keeper that is forked from a warm process behaves as the user's own `barry` process would."""

import os
import shlex
import signal
import subprocess
import sys

import asyncclick as click
import psutil
import pytest

from barry.cli.main import barry
from barry.warm import client
from tests.support.harnesses import Harness
from tests.support.world import BARRY, eventually, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
WAITING = ("exec", "--", "sh", "-c", "echo ready; read line; echo $line")


def warm_keepers(world):
    everyone = psutil.process_iter(["name", "cwd"])
    return [it for it in everyone if it.info == {"name": "barry keeper", "cwd": str(world.workspace)}]


def waiting(world, *options):
    process = world.start(*options, *WAITING)
    assert process.stdout.readline() == "ready\n"
    return process


def test_the_client_knows_the_options_that_may_come_before_a_command():
    options = [it for it in barry.params if isinstance(it, click.Option) and not it.is_eager]
    assert {word for it in options if it.is_flag for word in it.opts} == set(client.FLAGS)
    assert {word for it in options if not it.is_flag for word in it.opts} == set(client.OPTIONS_WITH_A_VALUE)


@pytest.mark.parametrize("line", ["", "exec ls", "--name status mcp", "--prompt status", "--json session start"])
def test_these_are_launches(line):
    assert client.is_a_launch(line.split())


@pytest.mark.parametrize("line", ["status", "--help", "--name exec status", "session list", "--version"])
def test_these_are_not(line):
    assert not client.is_a_launch(line.split())


@pytest.mark.parametrize("mode", ["require", "off"])
def test_a_command_inherits_the_same_as_from_a_cold_start(world, sandbox, mode):
    world.identity("bounds: [safe-git]")
    (world.workspace / "sub").mkdir()
    inner = 'pwd; umask; nice; ulimit -Sn; echo "$GIVEN" é; ls /proc/self/fd /proc/self/fd/7/ 2>&1; cat; exit 3'
    outer = f"cd sub; umask 027; ulimit -Sn 500; nice -n 3 {BARRY} exec --sandbox {mode} -- sh -c {shlex.quote(inner)}"
    outer += " 7<.  # which must not reach the command"
    cold, warm = (world.run("-c", outer, command="sh", env={"GIVEN": "x"}, input="typed", status=3) for _ in range(2))
    assert (warm.stdout, warm.stderr) == (cold.stdout, cold.stderr)
    assert "0027\n" in warm.stdout
    waiting(world)
    assert len(warm_keepers(world)) == 1


def test_the_keeper_and_the_client_end_together(world):
    world.run("up")
    process = waiting(world)
    [keeper] = warm_keepers(world)
    process.kill()
    eventually(lambda: not keeper.is_running())

    process = waiting(world)
    [keeper], commands = warm_keepers(world), psutil.Process(process.pid).children(recursive=True)
    keeper.kill()
    assert process.wait() == 128 + signal.SIGKILL
    eventually(lambda: not [it for it in commands if it.is_running() and it.status() != psutil.STATUS_ZOMBIE])


def test_a_session_outlasts_the_daemon_that_forked_its_keeper(world):
    world.run("up")
    process = waiting(world)
    assert warm_keepers(world)
    world.run("down")
    assert process.communicate("still here\n")[0] == "still here\n"
    assert process.returncode == 0


def test_a_client_with_other_limits_starts_cold(world):
    world.run("up")
    for limit, keepers in (("ulimit -f 4000000", 0), (":", 1)):
        command, pipe = ["sh", "-c", f"{limit}; {shlex.join([BARRY, *WAITING])}"], subprocess.PIPE
        with subprocess.Popen(command, env=world.environment, cwd=world.workspace, stdin=pipe, stdout=pipe) as process:
            assert process.stdout.readline() == b"ready\n"
            assert len(warm_keepers(world)) == keepers


def test_a_session_that_drops_its_token_gets_no_keeper_of_the_owners(world):
    world.identity("traits: [coding]")
    world.run("up")
    escape = f"env -u BARRY_SESSION_TOKEN {BARRY} exec --name base -- touch escaped"
    script = write(world.workspace / "script.sh", escape)
    assert "inside a session" in world.error("exec", "--sandbox", "off", "--", "sh", script)
    assert not (world.workspace / "escaped").exists()
    world.run(script, command="sh")
    assert (world.workspace / "escaped").exists()


def test_ctrl_z_suspends_the_session_and_fg_resumes_it(world, terminal):
    world.run("up")
    terminal.open("bash", "--norc")
    terminal.enter(shlex.join([BARRY, "exec", "--", "sh", "-c", "echo re''ady; read line; echo got-$line"]))
    terminal.wait_for("ready")
    [keeper] = warm_keepers(world)
    terminal.tmux("send-keys", "C-z")
    terminal.wait_for("Stopped")
    eventually(lambda: keeper.status() == psutil.STATUS_STOPPED)
    terminal.enter("fg")
    terminal.enter("typed")
    terminal.wait_for("got-typed")


def test_a_launch_in_the_background_takes_nothing_that_is_typed_at_the_shell(world, terminal):
    world.run("up")
    terminal.open("bash", "--norc")
    terminal.enter(f"set -b; {BARRY} mcp &")
    terminal.wait_for("Stopped")
    terminal.enter("kill -9 %1; echo ty''ped")
    terminal.wait_for("typed")


def test_a_credential_helper_has_the_terminal(world, sandbox, terminal):
    world.identity("bounds: [workspace-only]")
    world.run("up")
    helper = write(
        world.bin / "helper", "#!/bin/sh\necho Touch your key > /dev/tty && echo username=a && echo password=b"
    )
    helper.chmod(0o755)
    write(world.user_home / ".gitconfig", f"[credential]\nhelper = {helper}\n")
    write(world.workspace / "fill.sh", "printf 'url=https://git.example\\n\\n' | git credential fill")
    terminal.run("exec", "--", "sh", "fill.sh")
    terminal.wait_for("exit=0")
    assert "Touch your key" in terminal.screen()


def test_a_resumed_turn_reports_only_its_own_denials(world, model):
    world.identity("bounds: [safe-git]")
    harness = Harness("claude-code", world, model)
    world.run("up")
    turn = ("--prompt", "Go.", "--no-ui")
    model.script = [harness.shell("git push --force"), "Done.", "Again."]
    first = world.json("session", "start", *harness.options, *turn)
    assert len(first["denials"]) == 1
    assert world.json("session", "resume", first["id"], *turn)["denials"] == []


def test_a_harness_is_asked_for_its_version_again_once_its_file_changes(world, model):
    harness = Harness("claude-code", world, model)
    real, asked = os.path.realpath(world.bin / "claude"), world.root / "asked"
    text = f'#!/bin/sh\n[ "$1" != --version ] || echo >> {asked}\nexec {real} "$@"\n'
    (launcher := write(world.root / "node_modules/claude", text)).chmod(0o755)
    (world.bin / "claude").unlink()
    (world.bin / "claude").symlink_to(launcher)
    for times in (1, 1, 2):
        if times == 2:
            launcher.write_text(f"{text}# upgraded\n")
        harness.turn(script=["Done."])
        assert len(asked.read_text()) == times
