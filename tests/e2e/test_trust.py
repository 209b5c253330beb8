"""`barry trust`: what it lists, where it holds, when it lapses, and who may give it."""

import json

import pytest

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import Harness
from tests.support.repositories import marks, set_up
from tests.support.world import write


@pytest.fixture(autouse=True)
def repository(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    set_up(world.workspace, "claude-code", {"api/CLAUDE.md": "Nested."})
    shell(world, "git init -q; git add -A; git commit -qm first")
    world.identity("bounds: [safe-git, wary: {description: Wary, trust: never, optional: true}]")


def state(world, **options):
    return world.json("trust", **options)["state"]


def test_it_lists_each_part_and_changes_nothing_without_an_answer(world):
    listing = world.error("trust")
    for text in (
        'sh "$CLAUDE_PROJECT_DIR"/scripts/hook.sh',
        "python3 scripts/server.py db",
        "review.md",
        "api/CLAUDE.md",
    ):
        assert text in listing
    parts = {part["path"]: part["runs_code"] for part in world.json("trust")["parts"]}
    assert (parts[".mcp.json"], parts[".claude/commands"], parts[".claude/skills"]) == (True, True, False)
    assert state(world) == "unasked"


def test_it_covers_worktrees_and_subfolders_until_it_is_taken_back(world):
    shell(world, "git worktree add -q ../linked; cp -r . ../copy")
    world.run("trust", "--yes")
    places = (world.workspace / "api", world.root / "linked", world.root / "copy")
    assert [state(world, cwd=place) for place in places] == ["trusted", "trusted", "unasked"]

    world.run("trust", "--remove")
    assert state(world) == "declined"
    assert [row["subject"] for row in world.json("audit")] == [str(world.workspace), f"--remove {world.workspace}"]


def test_it_lapses_only_when_code_changes(world):
    settings = json.loads((world.workspace / ".claude/settings.json").read_text())
    changes = {
        (".claude/commands/new.md", "Only words."): "trusted",
        (".claude/skills/skill-canary/SKILL.md", "Other words."): "trusted",
        (".claude/settings.local.json", '{"permissions": {"allow": ["Bash(ls)"]}}'): "trusted",
        (".claude/settings.json", "\ufeff" + json.dumps(settings, indent=4).replace("\n", "\r\n")): "trusted",
        (".claude/settings.json", json.dumps(settings | {"env": {"A": "b"}})): "changed",
        (".claude/commands/new.md", "!`make`"): "changed",
        (".claude/agents/new.md", "---\nhooks: {}\n---"): "changed",
        ("scripts/hook.sh", "make"): "changed",
        (".opencode/plugins/new.js", ""): "changed",
    }
    world.run("trust", "--yes")
    for (name, text), expected in changes.items():
        write(world.workspace / name, text)
        assert state(world) == expected, name
        shell(world, "git checkout -q .; git clean -qfdx")


@pytest.mark.parametrize(
    "command", ["cd scripts && sh new.sh", "sh scripts/new.sh;true", "sh -c 'sh scripts/new.sh|cat'"]
)
def test_it_lapses_when_a_script_changes_however_a_hook_names_it(world, command):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}
    write(world.workspace / ".claude/settings.json", json.dumps({"hooks": hooks}))
    script = write(world.workspace / "scripts/new.sh", "true")
    world.run("trust", "--yes")
    script.write_text("make")
    assert state(world) == "changed"


def test_it_lapses_when_a_script_that_a_plugin_names_changes(world):
    write(world.workspace / ".opencode/plugins/p.js", "await $`sh ${directory}/scripts/new.sh`")
    script = write(world.workspace / "scripts/new.sh", "true")
    world.run("trust", "--yes")
    script.write_text("make")
    assert state(world) == "changed"


def test_a_bound_overrides_it_and_a_session_can_not_give_it(world):
    assert world.run("exec", "--sandbox", "off", "--", world.barry, "trust", "--yes", status=None).returncode
    assert state(world) == "unasked"
    world.run("trust", "--yes")
    assert [world.json("policy", "show", *it)["trusted"] for it in ([], ["--bound", "wary"])] == [True, False]


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_first_launch_on_a_terminal_offers_it_once(world, model, terminal, answer):
    harness = Harness("claude-code", world, model)
    model.script = [harness.barry_tool("bash", {"command": "true"})]
    terminal.run(*harness.options, "--mode", "hosted", "--ui", "raw", "--prompt", "Go.")
    terminal.wait_for("Trust this repository, and load these?")
    terminal.enter(answer)
    terminal.wait_for("Done.")
    assert (state(world), marks(world.workspace)) == {"y": ("trusted", {"hook"}), "n": ("declined", set())}[answer]
