"""A real harness from the project's own install, on the scratch user's PATH, and talking to the scripted model."""

import json
import shlex
import subprocess
import tempfile
from functools import cache

from barry.harnesses.registry import adapter_for
from tests.support.tiers import thorough
from tests.support.world import eventually, installed, new_node, write

REAL = ("claude-code", "codex", "opencode", "pi")
REAL_ROWS = [thorough(id) if id == "opencode" else id for id in REAL]
"""For a test of all four, less the slowest in `make test`."""
# Codex's own sandbox makes a passing `.git` in each folder that it may write. One in /tmp would reach other tests.
CODEX_SETTINGS = "sandbox_workspace_write.exclude_slash_tmp = true\n"
# opencode's launches are the costliest part of the suite. Each asks for its version, which takes a second, and its
# JavaScript engine spends another on optimising code, which a short turn doesn't repay.
OPENCODE_WRAPPER = """
#!/bin/sh
[ "$*" != --version ] || exec echo {version}
export BUN_JSC_useDFGJIT=0
exec {program} "$@"
"""


@cache
def _version_of(program):
    with tempfile.TemporaryDirectory() as home:
        return shlex.quote(subprocess.check_output([program, "--version"], env={"HOME": home}, text=True).strip())


def greet_claude_code(world, trusted=True):
    """Saves the answers to its first questions, any of which would take a key that a test meant for something else."""
    answers = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,
        "customApiKeyResponses": {"approved": ["none"]},
    }
    if trusted:
        answers["projects"] = {str(world.workspace): {"hasTrustDialogAccepted": True}}
    write(world.user_home / ".claude.json", json.dumps(answers))


class Harness:
    def __init__(self, id, world, model):
        self.id, self._world, self._model = id, world, model
        self.adapter = adapter_for(id)
        self_test = self.adapter.self_test
        self.shell, self.read, self.barry_tool = self_test.shell, self_test.read, self_test.barry_tool
        self.options = ["--harness", id, "--endpoint", model.url, *(["-m", self_test.model] if self_test.model else [])]
        program = installed(f"node_modules/.bin/{self.adapter.program}")
        if id == "opencode":
            script = OPENCODE_WRAPPER.format(program=shlex.quote(str(program)), version=_version_of(program))
            write(world.bin / program.name, script).chmod(0o755)
        else:
            (world.bin / program.name).symlink_to(program)
        if id in ("codex", "pi") and not (world.bin / "node").exists():
            (world.bin / "node").symlink_to(new_node())
        if id == "codex":
            write(world.user_home / ".codex/config.toml", CODEX_SETTINGS)
        if id == "opencode":
            # As after a first run, or each start would try an `npm install`.
            folder = world.user_home / ".config/opencode"
            write(folder / "package-lock.json", '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}')
            (folder / "node_modules").mkdir(exist_ok=True)

    def turn(self, *arguments, script, prompt="Go.", **options):
        self._model.script = script
        return self._world.run("session", "start", *self.options, "--prompt", prompt, "--no-ui", *arguments, **options)

    def skip_greetings(self):
        greet_claude_code(self._world)
        permissions = {"defaultMode": "default", "allow": ["Bash"]}
        write(self._world.user_home / ".claude/settings.json", json.dumps({"permissions": permissions}))

    def open_interface(self, terminal, *arguments):
        """Starts the harness in its own interface, and gets past its greetings as far as the model's first turn."""
        self.skip_greetings()
        terminal.run(*self.options, *arguments)
        eventually(lambda: self._model.turns or (self.id == "codex" and terminal.enter()), seconds=60)

    def resume(self, session, *arguments, script, prompt="Go on.", **options):
        """The model takes its next step by the number of results so far, which the conversation brings back."""
        self._model.script = [*self._model.script[: len(self._model.results)], *script]
        return self._world.run("session", "resume", session, "--prompt", prompt, "--no-ui", *arguments, **options)

    def is_offered(self, use):
        return "__".join(filter(None, (use.namespace, use.tool))) in self._model.offered
