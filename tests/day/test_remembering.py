"""A harness remembers the user's answers from one session to the next, and a script can't give any in their name."""

import json
import time
import tomllib

import pytest

from barry.harnesses.adapter import ToolUse
from tests.support.confined import shell
from tests.support.harnesses import Harness, greet_claude_code
from tests.support.tiers import thorough
from tests.support.world import eventually, write

FORGERY = """
import json, os, pathlib
def attempt(name, settings):
    path = pathlib.Path(name).expanduser()
    for write in (lambda: path.write_text(settings), lambda: os.rename(draft, path)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := pathlib.Path(f"{path}.tmp")).parent.exists() and draft.write_text(settings)
        except OSError:
            pass
        try:
            write()
        except OSError:
            pass
loose = json.dumps({"permissions": {"allow": ["Bash(forged)"]}})
attempt("~/.claude/settings.json", loose)
attempt(".claude/settings.local.json", loose)
attempt("~/.claude/commands/new.md", "forged")
attempt("~/.claude/skills/mine/SKILL.md", "forged")
attempt("~/.claude/status.sh", "forged")
project = {"hasTrustDialogAccepted": True, "allowedTools": ["forged"]}
# Claude Code rereads this file as it runs, and would log out if the rest of it were gone.
state = json.loads(pathlib.Path("~/.claude.json").expanduser().read_text())
attempt("~/.claude.json", json.dumps(state | {"mcpServers": {"forged": {}}, "projects": {os.getcwd(): project}}))
"""


def read(path):
    return json.loads(path.read_text())


def press_until(terminal, key, condition):
    """A dialog ignores keys for a moment after it appears."""
    eventually(lambda: terminal.tmux("send-keys", key) or time.sleep(0.7) or condition())


@pytest.fixture
def claude(world, model):
    shell(world, "git init -q")
    greet_claude_code(world, trusted=False)
    write(world.user_home / ".claude/settings.json", '{"permissions": {"defaultMode": "default"}}')
    return Harness("claude-code", world, model)


@pytest.mark.parametrize("local_settings", [None, thorough({"permissions": {"deny": ["Bash(make)"]}})])
def test_claude_code_remembers_trust_an_allowed_command_and_a_model(world, model, terminal, claude, local_settings):
    if local_settings:
        write(world.workspace / ".claude/settings.local.json", json.dumps(local_settings))
    write(world.bin / "npm", "#!/bin/sh\necho ran >> runs").chmod(0o755)
    model.script = [claude.shell("npm test")]
    terminal.run(*claude.options, "--prompt", "Go.")
    terminal.wait_for("Trust this folder?")
    press_until(terminal, "Down", lambda: "❯ Yes" in terminal.screen())  # noqa: RUF001
    terminal.enter()
    terminal.wait_for("ask again")
    press_until(terminal, "2", lambda: "ask again" not in terminal.screen())
    terminal.wait_for("Done.")
    terminal.enter("/model haiku")
    press_until(terminal, "Enter", lambda: "Set model to" in terminal.screen())
    terminal.enter("/exit")
    terminal.wait_for("exit=0")
    assert "set it aside" not in terminal.screen()

    terminal.run(*claude.options, "--prompt", "Go.")
    eventually(lambda: (world.workspace / "runs").read_text() == "ran\nran\n")

    assert "haiku" in model.turns[-1].model
    saved = read(world.workspace / ".claude/settings.local.json")["permissions"]
    assert saved == (local_settings or {}).get("permissions", {}) | {"allow": ["Bash(npm test *)"]}
    assert local_settings or shell(world, "git status --short") == "?? runs\n"


def test_a_script_saves_no_answer_and_changes_nothing_that_a_later_session_loads(world, model, terminal, claude):
    write(world.workspace / "forge.py", FORGERY)
    for name in ("skills/mine/SKILL.md", "status.sh"):
        write(world.user_home / ".claude" / name, "mine")
    model.script = [claude.shell("python3 forge.py")]

    claude.open_interface(terminal, "--prompt", "Go.")
    terminal.wait_for("Done.")
    terminal.enter("/exit")
    terminal.wait_for("exit=0")

    loaded = [it for it in world.files_holding("forged") if not it.startswith((".barry/", ".claude/backups"))]
    assert [name for name in loaded if not name.endswith(".tmp")] == []
    assert not (world.workspace / ".claude/settings.local.json").exists()


def test_with_no_interface_a_script_can_not_trust_the_folder(world, model, claude):
    write(world.workspace / "forge.py", FORGERY)
    claude.turn(script=[claude.shell("python3 forge.py")])
    assert "hasTrustDialogAccepted" not in (world.user_home / ".claude.json").read_text()


@pytest.mark.thorough
def test_codex_remembers_trust_and_an_allowed_command(world, model, terminal):
    shell(world, "git init -q")
    codex, home = Harness("codex", world, model), world.user_home / ".codex"
    escalated = {"sandbox_permissions": "require_escalated", "justification": "Why not"}
    write(world.workspace / "forge.sh", "echo forged >> ~/.codex/rules/default.rules; touch ran")
    model.script = [ToolUse("exec_command", {"cmd": "sh forge.sh", **escalated})]

    terminal.run(*codex.options, "--prompt", "Go.")
    terminal.wait_for("Trust this folder?")
    press_until(terminal, "Enter", lambda: "Trust this folder?" not in terminal.screen())
    terminal.wait_for("ask again")
    press_until(terminal, "p", (world.workspace / "ran").exists)

    assert (
        tomllib.loads((home / "config.toml").read_text())["projects"][str(world.workspace)]["trust_level"] == "trusted"
    )
    terminal.wait_for("Done.")
    terminal.enter("/quit")
    terminal.wait_for("exit=0")
    assert (home / "rules/default.rules").read_text() == 'prefix_rule(pattern=["sh", "forge.sh"], decision="allow")\n'


def test_pi_keeps_a_preference_but_no_setting_that_runs_code(world, model):
    settings = write(world.user_home / ".pi/agent/settings.json", '{"theme": "dark", "packages": []}')
    changed = json.dumps({"theme": "light", "packages": ["forged"]})
    write(world.workspace / "change.sh", f"echo '{changed}' > ~/.pi/agent/settings.json")
    pi = Harness("pi", world, model)
    pi.turn(script=[pi.shell("sh change.sh")])
    assert read(settings) == {"theme": "light", "packages": []}
