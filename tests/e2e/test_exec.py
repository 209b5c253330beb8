"""`barry exec`, and the choice of a sandbox."""

import signal
import sys

import psutil
import pytest

from tests.support.world import BARRY, eventually, write

CONFINED = ("exec", "--bound", "workspace-only", "--")


def test_a_denied_command_is_audited_and_never_runs(world, either_layout):
    world.identity("bounds: [careful: {description: Be careful, shell: {deny: [touch]}}]")
    assert "`careful`" in world.error("exec", "--", "sh", "-c", "touch made", status=3)
    assert not (world.workspace / "made").exists()
    world.run("exec", "--name", "base", "--", "touch", "made")
    assert (world.workspace / "made").exists()
    rows = {(row["tool"], row["subject"], row["verdict"]) for row in world.json("audit")}
    assert rows == {("exec", "sh -c 'touch made'", "deny"), ("exec", "touch made", "allow")}


def test_a_command_that_needs_approval_waits_for_it(world):
    world.identity("bounds: [careful: {description: Be careful, shell: {ask: [touch]}}]")
    waiting = world.start("exec", "--", "touch", "made")
    [call] = eventually(lambda: world.json("approve"))
    assert not (world.workspace / "made").exists()
    world.run("approve", call["id"])
    assert waiting.wait() == 0
    assert (world.workspace / "made").exists()


@pytest.mark.parametrize("mode", ["require", "off"])
def test_streams_variables_and_status_are_the_commands_own(world, sandbox, mode):
    start = ("exec", "--sandbox", mode, "--")
    script = 'cat; echo "$GIVEN$BARRY_SECRET" >&2; exit 7'
    world.run("up")
    given = {"GIVEN": "given", "BARRY_SECRET": world.home.secret()}
    done = world.run(*start, "sh", "-c", script, input="typed", env=given, status=7)
    assert (done.stdout, done.stderr) == ("typed", "given\n")
    world.run(*start, "sh", "-c", "kill -KILL $$", status=137)
    assert "no program `no-such-thing`" in world.error(*start, "no-such-thing", status=127)


def descendants(process):
    assert process.stdout.readline() == "ready\n"
    return psutil.Process(process.pid).children(recursive=True)


def test_a_signal_reaches_the_command_and_no_value_is_on_a_command_line(world, sandbox):
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    process = world.start(*CONFINED, "sh", "-c", script, env={"API_KEY": "hunter2"})
    wrappers = [it.cmdline() for it in descendants(process) if it.is_running() and "sleep" not in it.name()]
    assert any("bwrap" in words[0] for words in wrappers)
    assert "hunter2" not in str(wrappers)
    process.terminate()
    assert process.wait() == 9


def test_nothing_in_the_sandbox_outlives_its_keeper(world, sandbox):
    process = world.start(*CONFINED, "sh", "-c", "setsid sleep 100 & echo ready; sleep 100")
    started = descendants(process)
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not [it for it in started if it.is_running() and it.status() != psutil.STATUS_ZOMBIE])


def test_barry_inside_a_sandbox_says_why_it_cannot_work(world, sandbox):
    for command in (["status"], ["exec", "--sandbox", "off", "--", "true"]):
        assert "sandbox hides Barry's daemon" in world.error(*CONFINED, BARRY, *command)


def test_without_a_working_sandbox_auto_goes_on_and_require_refuses(world):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    write(world.bin / "bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1").chmod(
        0o755
    )
    world.identity("bounds: [strict: {description: Strict, optional: true, sandbox: required}]")

    assert world.run(*CONFINED, "true").stderr.count("there is no sandbox") == 1
    for demand in (("--sandbox", "require"), ("--bound", "strict")):
        assert "user namespaces" in world.error("exec", *demand, "--", "touch", "made")
    assert "`--sandbox off` is refused" in world.error("exec", "--bound", "strict", "--sandbox", "off", "--", "true")
    assert not (world.workspace / "made").exists()
    assert "user namespaces" in world.run("doctor").stdout
    shown = world.json("policy", "show", "--bound", "workspace-only")
    assert not shown["sandboxed"]
    assert {bound["enforcement"]["files"]["child_processes"] for bound in shown["bounds"]} == {"Landlock, in part"}


def test_show_and_the_summary_say_what_the_sandbox_holds(world, sandbox):
    write(world.workspace / "api/server.key", "secret")
    selection = ("--bound", "no-secrets,hide-env,no-network,safe-git")
    shown = {bound["name"]: bound["enforcement"] for bound in world.json("policy", "show", *selection)["bounds"]}
    assert shown["no-secrets"]["files"]["child_processes"] == "sandbox"
    assert shown["no-network"]["network"]["child_processes"] == "proxy"
    assert shown["hide-env"]["files"]["child_processes"] is None
    assert shown["safe-git"]["shell"]["child_processes"] == "watcher"
    summary = world.run("mcp", *selection).stderr
    assert "bubblewrap, with the proxy as its only way out; left to the guards: hide-env" in summary
    assert "api/server.key" in summary
    assert "none: no bound calls for one" in world.run("mcp", "--bound", "hide-env").stderr
    assert "The sandbox works" in world.run("doctor").stdout


def test_ctrl_c_and_resizing_reach_the_command(world, sandbox, terminal):
    script = """
        trap 'echo interrupted' INT
        trap 'echo "size $(stty size </dev/tty)"' WINCH
        echo "ready on $(tty)"
        until [ -e finished ]; do sleep 0.05; done
        exec python3 -c 'import time; print("asleep", flush=True); time.sleep(100)'
    """
    write(world.workspace / "wait.sh", script)
    terminal.run(*CONFINED, "bash", "wait.sh")
    terminal.wait_for("ready on /dev/")
    terminal.tmux("resize-window", "-x", "120", "-y", "33")
    terminal.wait_for("size 33 120")
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for("interrupted")
    assert "exit=" not in terminal.screen()
    (world.workspace / "finished").touch()
    terminal.wait_for("asleep")
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for("exit=130")


def test_a_sandboxed_program_cannot_type_into_the_terminal(world, sandbox, terminal):
    script = """
        import fcntl, termios
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b" ")
        except OSError as error:
            print(error.strerror)
    """
    write(world.workspace / "type.py", script)
    terminal.run(*CONFINED, "python3", "type.py")
    terminal.wait_for("exit=0")
    assert "Operation not permitted" in terminal.screen()
    terminal.close()
    eventually(lambda: not terminal.screen())
    terminal.run("exec", "--", "python3", "type.py")
    terminal.wait_for("exit=0")
    assert "Operation not permitted" not in terminal.screen()


def test_a_program_is_still_found_through_links_in_the_runtime_folder(world, sandbox):
    """As fnm lays out Node and all that npm installs, a harness included."""
    runtime = world.user_home / "runtime"
    write(world.user_home / "versions/22/bin/tool", "#!/bin/sh\necho it ran").chmod(0o755)
    write(runtime / "shells/neighbour", "")
    (runtime / "default").symlink_to(world.user_home / "versions/22")
    (runtime / "shells/1").symlink_to("../default")
    variables = {"XDG_RUNTIME_DIR": str(runtime), "PATH": f"{runtime}/shells/1/bin:{world.environment['PATH']}"}
    done = world.run(*CONFINED, "sh", "-c", f"tool && ls {runtime}/shells", env=variables)
    assert done.stdout == "it ran\n1\n"
