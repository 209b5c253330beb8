"""Barry in a real terminal, under tmux."""

import json
import shlex
import subprocess

import pytest

from tests.support.model import use
from tests.support.world import eventually, program, write


class Terminal:
    def __init__(self, world):
        self._world = world
        self._tmux = [program("tmux", "apt install tmux"), "-S", "../tmux.sock", "-f", "/dev/null"]

    def tmux(self, *arguments):
        world = self._world
        options = {"env": world.environment, "cwd": world.workspace, "capture_output": True, "text": True}
        return subprocess.run([*self._tmux, *arguments], **options).stdout

    def run(self, *arguments):
        command = f"{shlex.join([self._world.barry, *arguments])}; echo exit=$?; sleep 100"
        self.tmux("new-session", "-d", "-x", "200", "-y", "60", "sh", "-c", command)

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-200")

    def wait_for(self, text):
        try:
            eventually(lambda: text in self.screen())
        except AssertionError:
            pytest.fail(f"{text!r} never appeared in:\n{self.screen()}")

    def enter(self, text=""):
        if text:
            self.tmux("send-keys", "-l", text)
            self.wait_for(text)
        self.tmux("send-keys", "Enter")


@pytest.fixture
def terminal(world):
    terminal = Terminal(world)
    yield terminal
    terminal.tmux("kill-server")


def test_claude_codes_own_interface_is_gated_and_asks_with_the_bounds_reason(world, claude, model, terminal):
    welcomed = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["none"]}}
    trusted = {"projects": {str(world.workspace): {"hasTrustDialogAccepted": True}}}
    write(world.user_home / ".claude.json", json.dumps(welcomed | trusted))
    write(world.workspace / ".env", "hunter2")
    world.identity("bounds: [no-secrets, {careful: {description: Think twice, shell: {ask: [touch]}}}]")
    model.script = [use("Bash", command="cat .env"), use("Bash", command="touch made"), "All finished."]

    terminal.run("--endpoint", model.url, "--prompt", "Go.", "--", "--permission-mode", "default")
    terminal.wait_for("Think twice")
    assert not (world.workspace / "made").exists()
    eventually(lambda: terminal.enter() or (world.workspace / "made").exists())
    terminal.wait_for("All finished.")
    terminal.enter("/exit")
    terminal.wait_for("exit=0")

    assert "no-secrets" in model.results[0].text
    assert "hunter2" not in model.heard
    assert world.json("session", "list")[0]["status"] == "succeeded"


def test_bare_use_offers_a_choice(world, terminal):
    world.run("identity", "create", "work")
    terminal.run("use")
    terminal.wait_for("(base, work)")
    terminal.enter("work")
    terminal.wait_for("exit=0")
    assert world.json("identity", "show")["name"] == "work"


def test_delete_asks_first(world, terminal):
    world.run("identity", "create", "work")
    terminal.run("identity", "delete", "work")
    terminal.wait_for("Delete the identity `work`?")
    terminal.enter("n")
    terminal.wait_for("exit=1")
    assert world.json("identity", "show", "work")["name"] == "work"


def test_a_table_shows_markup_as_text(world, terminal):
    world.run("identity", "create", "[bold]Loud[/bold]")
    terminal.run("identity", "list")
    terminal.wait_for("exit=0")
    assert "DISPLAY NAME" in terminal.screen()
    assert "[bold]Loud[/bold]" in terminal.screen()
