"""A real terminal, under tmux."""

import re
import shlex
import subprocess

import pytest

from tests.support.world import eventually, program


def _unwrapped(text):
    """An interface breaks its lines wherever the scratch paths in them happen to end."""
    return re.sub(r"[\s│┃]+", " ", text).strip()


class Terminal:
    """Each window that it opens has a tmux server of its own, since one that is ending drops a new client."""

    def __init__(self, world):
        self._world = world
        self._program = program("tmux", "apt install tmux")
        self._window = 0

    def tmux(self, *arguments, check=False):
        world = self._world
        command = [self._program, "-S", f"../tmux{self._window}", "-f", "/dev/null", *arguments]
        options = {"env": world.environment, "cwd": world.workspace, "capture_output": True, "text": True}
        return subprocess.run(command, check=check, **options).stdout

    def open(self, *command):
        """Closes the window before it."""
        self.close()
        self._window += 1
        self.tmux("new-session", "-d", "-x", "200", "-y", "60", *command, check=True)

    def close(self):
        self.tmux("kill-server")

    def run(self, *arguments):
        self.open("sh", "-c", f"trap : INT; {shlex.join([self._world.barry, *arguments])}; echo exit=$?; sleep 100")

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-200")

    def wait_for(self, text):
        try:
            eventually(lambda: _unwrapped(text) in _unwrapped(self.screen()))
        except AssertionError:
            pytest.fail(f"{text!r} never appeared in:\n{self.screen()}")

    def enter(self, text=""):
        if text:
            self.tmux("send-keys", "-l", text)
            self.wait_for(text)
        self.tmux("send-keys", "Enter")
