"""Real harnesses that something else launches, with its own arguments."""

import json

import pytest

from tests.support.confined import shell
from tests.support.harnesses import REAL, REAL_ROWS, Harness
from tests.support.tiers import thorough
from tests.support.world import program, write

AS_THE_EDITOR_DOES = """
    --output-format stream-json --verbose --input-format stream-json --permission-prompt-tool stdio
    --setting-sources=user,project,local --permission-mode default --include-partial-messages --allowedTools Bash
""".split()
HEADLESS = {
    "claude-code": ["-p", "Go.", "--allowedTools", "Bash"],
    "codex": ["exec", "--skip-git-repo-check", "--json", "Go."],
    "opencode": ["run", "--format", "json", "Go."],
    "pi": ["--mode", "json", "Go."],
}


@pytest.fixture(autouse=True)
def identity(world, sandbox):
    write(world.workspace / "dev.pem", "a private key")
    return world.identity("bounds: [no-secrets]")


def test_claude_code_driven_by_stream_json_is_gated_and_its_streams_are_untouched(world, model):
    harness = Harness("claude-code", world, model)
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hook.mark"}]}]}}
    write(world.workspace / ".claude/settings.json", json.dumps(hook))
    model.script = [harness.shell("cat dev.pem"), harness.shell("echo fine")]
    editor = world.start("wrap", "--endpoint", model.url, "--", world.bin / "claude", *AS_THE_EDITOR_DOES)

    for _ in range(2):
        print(
            json.dumps({"type": "user", "message": {"role": "user", "content": "Go."}}), file=editor.stdin, flush=True
        )
        while (event := json.loads(editor.stdout.readline()))["type"] != "result":
            pass
        assert event["result"] == "Done."

    assert (editor.communicate(timeout=30)[1], editor.returncode) == ("", 0)
    assert ["`no-secrets`" in it.text for it in model.results] == [True, False]
    assert not (world.workspace / "hook.mark").exists()
    assert world.json("session", "list")[0]["conversation"] == event["session_id"]


@pytest.mark.parametrize("id", [thorough(REAL[0]), *REAL_ROWS[1:]])
def test_each_harness_keeps_its_own_command_line(world, model, id):
    harness = Harness(id, world, model)
    model.script = [harness.shell("cat dev.pem")]
    done = world.run("wrap", *harness.options[2:], "--", harness.adapter.program, *HEADLESS[id])
    assert "Done." in done.stdout
    assert "`no-secrets`" in model.results[0].text


def test_what_would_undo_the_policy_is_refused_and_upkeep_runs_as_bare(world, model):
    Harness("claude-code", world, model), Harness("codex", world, model)
    assert "`--bare` could undo" in world.error("wrap", "claude", "--bare", "-p", "Go.")
    assert "`claude attach`" in world.error("wrap", "--endpoint", model.url, "claude", "attach", "1")
    assert "`codex cloud`" in world.error("wrap", "--endpoint", model.url, "codex", "cloud")
    assert world.run("wrap", "claude", "--version").stdout == shell(world, "claude --version")
    assert world.run("wrap", "codex", "exec", "--help").stdout == shell(world, "codex exec --help")


def test_adopted_commands_go_through_barry_after_an_update_too_until_removed(world, model, identity):
    harness, before = Harness("claude-code", world, model), "alias ll='ls -l'\n"
    identity.write_text(f"{identity.read_text()}\nadapters: {{claude-code: {{endpoint: '{model.url}'}}}}")
    startup = write(world.user_home / ".bashrc", before)
    for _ in range(2):
        setting = json.loads(f"{{{world.run('adopt', env={'SHELL': '/bin/bash'}).stdout}}}")
    (world.bin / "claude").unlink()
    Harness("claude-code", world, model)
    model.script = [harness.shell("cat dev.pem")]

    assert shell(world, ". ~/.bashrc; claude -p Go. --allowedTools Bash </dev/null") == "Done.\n"

    assert "`no-secrets`" in model.results[0].text
    assert "Claude Code" in world.run("claude", "--version", command=setting["claudeCode.claudeProcessWrapper"]).stdout
    world.run("adopt", "--remove")
    assert (startup.read_text(), shell(world, ". ~/.bashrc; command -v claude")) == (before, f"{world.bin}/claude\n")


def test_adopt_finds_where_zsh_keeps_its_files(world):
    program("zsh", "apt install zsh")
    variables = {"SHELL": "/bin/zsh", "ZDOTDIR": str(world.user_home / ".config/zsh")}
    world.run("adopt", env=variables)
    assert world.run("-ic", "echo $path[1]", command="zsh", env=variables).stdout == f"{world.home.adopted}\n"
