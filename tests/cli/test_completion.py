import re

import pytest
from asyncclick.shell_completion import ShellComplete

from barry.cli.main import barry
from tests.support.terminal import Terminal
from tests.support.world import BARRY, PROJECT, World, program, write

OPS = """
bounds:
  freeze: {description: No deploys, bound: {shell: {deny: [deploy]}}}
  thaw: {description: No freezing, bound: {shell: {deny: [freeze]}}}
schedules:
  nightly: {cron: 0 3 * * *, action: tidy}
"""
LINES = {
    "sched": ["schedule"],
    "--name ": ["base", "me", "plain"],
    "--harn": ["--harness"],
    "--bound readonly --harness c": ["claude-code", "codex", "cursor"],
    "--bound ops:": ["ops:freeze", "ops:thaw"],
    "--name plain --bound ops:": [],
    "exec --bound readonly,no-sec": ["readonly,no-secrets"],
    "policy show --traits fil": ["files", "files:read"],
    "use m": ["me"],
    "pack files o": ["ops"],
    "uninstall ": ["ops"],
    "action run ": ["tidy"],
    "schedule pause o": ["ops/nightly"],
    "service restart ": ["policy.gate"],
    "db restore ": [],
    "--name nobody action run ": [],
}


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve())
    write(world.bag("ops", OPS) / "actions/tidy/action.yaml", "{name: tidy, description: Tidy up, run: {command: ls}}")
    world.identity("", name="plain")
    world.identity("", name="not; a name")
    world.identity("bags: [ops]")
    write(world.home.log("policy.gate"), "")
    yield world
    assert not world.home.daemon_log.exists()


@pytest.mark.parametrize("line", LINES)
async def test_what_is_offered(world, monkeypatch, line):
    monkeypatch.setenv("BARRY_HOME", str(world.home.root))
    monkeypatch.chdir(world.workspace)
    *before, typed = line.split(" ")
    offered = await ShellComplete(barry, {}, "barry", "").get_completions(before, typed)
    assert [item.value for item in offered] == LINES[line]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_in_a_real_shell_set_up_as_the_manual_says(world, shell):
    (world.bin / "barry").symlink_to(BARRY)
    write(world.user_home / ".zshrc", "autoload -U compinit && compinit -u\n")
    write(world.workspace / "notes.txt", "")
    for folder in (".config/fish/completions", ".local/share/fish/generated_completions"):  # or it reads every man page
        (world.user_home / folder).mkdir(parents=True)
    [set_up] = re.findall(rf"`(_BARRY_COMPLETE={shell}_source .*)`", (PROJECT / "docs/commands.md").read_text())
    world.run("-c", set_up, command=program(shell, f"apt install {shell}"))
    terminal = Terminal(world)
    try:
        terminal.open(shell, "-i")
        terminal.enter("echo re''ady")
        terminal.wait_for("ready")
        terminal.tmux("send-keys", "-l", "barry policy check --bound ops:fr\t--read note\t")
        terminal.wait_for("barry policy check --bound ops:freeze --read notes.txt")
    finally:
        terminal.close()
