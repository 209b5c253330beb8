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
    def __init__(self, world):
        self._world = world
        self._tmux = [program("tmux", "apt install tmux"), "-S", "../tmux.sock", "-f", "/dev/null"]

    def tmux(self, *arguments):
        world = self._world
        options = {"env": world.environment, "cwd": world.workspace, "capture_output": True, "text": True}
        return subprocess.run([*self._tmux, *arguments], **options).stdout

    def run(self, *arguments):
        command = f"trap : INT; {shlex.join([self._world.barry, *arguments])}; echo exit=$?; sleep 100"
        self.tmux("new-session", "-d", "-x", "200", "-y", "60", "sh", "-c", command)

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
