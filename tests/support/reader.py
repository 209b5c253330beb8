"""Someone who types the lines of the manual's `sh` blocks, with real harnesses and a scripted model."""

import os
import re
import shlex
import shutil
import signal
import subprocess

from tests.support.harnesses import Harness
from tests.support.world import BARRY

NOT_TYPED = {
    "make ": "it would run these tests",
    "pipx install ": "it needs a package index",
    "micromamba install ": "it needs a package index",
    "sudo ": "test_system_vault.py runs it where the machine's accounts are safe",
    "barry up --install": "test_services.py runs it away from the machine's service manager",
    "barry schedule run nightly/deps": "test_agent_runs.py runs it, with mocks of GitHub and Slack",
}
ENDLESS = re.compile(r"(logs .* -f|--follow|http\.server)$")
INTERACTIVE = re.compile(r"\bbarry($| session resume \S+$| --(?!.*--no-ui|name \w+ vault))")
PLAIN_BARRY_COMMAND = re.compile(r"barry( ([\w:./,=-]+|'[^']*'))*")


def arguments_for(line, environment):
    """A line that uses no feature of the shell starts without one, so that preloading.py can fork it."""
    if PLAIN_BARRY_COMMAND.fullmatch(line):
        return [os.path.realpath(shutil.which("barry", path=environment["PATH"])), *shlex.split(line)[1:]]
    return ["bash", "-c", line]


class Reader:
    def __init__(self, world, model):
        self.world, self.model = world, model
        self.substitutions = {}
        """For each placeholder in a page, the text to type instead, or a function that returns that text."""
        self.statuses = {}
        """The expected exit status of each line that contains the key. Any other line must exit with 0."""
        self.printed = {}
        (world.bin / "barry").symlink_to(BARRY)
        world.environment["PYTHONUNBUFFERED"] = "1"

    def install(self, harness):
        installed = Harness(harness, self.world, self.model)
        if harness == "claude-code":
            self.world.environment |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "a-dummy-key"}
        return installed

    def type(self, line):
        typed = line
        for word in (word for word in self.substitutions if word in line):
            typed = typed.replace(
                word, substitute() if callable(substitute := self.substitutions[word]) else substitute
            )
        # A session has no terminal here, so it gets one turn.
        if INTERACTIVE.search(typed):
            before, dashes, after = typed.partition(" -- ")
            typed = f"{before} --prompt Go. --no-ui{dashes}{after}"
        if ENDLESS.search(typed):
            self.printed[line] = self._first_line_of(typed)
            assert self.printed[line], line
        else:
            status = next((status for part, status in self.statuses.items() if part in line), 0)
            program, *arguments = arguments_for(typed, self.world.environment)
            done = self.world.run(*arguments, command=program, status=status, input="a-typed-value\n")
            self.printed[line] = done.stdout + done.stderr

    def output_of(self, start):
        """The output of the latest line that begins with `start`."""
        return next(text for line, text in reversed(self.printed.items()) if line.startswith(start))

    def _first_line_of(self, line):
        options = {"env": self.world.environment, "cwd": self.world.workspace, "start_new_session": True}
        with subprocess.Popen(
            arguments_for(line, self.world.environment), stdout=subprocess.PIPE, text=True, **options
        ) as process:
            try:
                return process.stdout.readline()
            finally:
                os.killpg(process.pid, signal.SIGTERM)
