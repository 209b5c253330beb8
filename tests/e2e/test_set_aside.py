"""A protected file that a script creates is set aside, so that it can't take effect later."""

import re
import time

import pytest

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import REAL, Harness
from tests.support.tiers import thorough
from tests.support.world import eventually, write

pytestmark = pytest.mark.usefixtures("sandbox")
HOOK = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}'
PLANT = f"""
mkdir -p .claude app/.opencode/plugins; echo base > .barry; echo 1 > app/.opencode/plugins/x.js
echo '{HOOK}' > .claude/settings.json; echo notes > .claude/notes.md
"""
PLANTED = [".barry", ".claude/settings.json", "app/.opencode/plugins/x.js"]


@pytest.fixture(autouse=True)
def repository(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, "git init -q; git commit -q --allow-empty -m first")
    world.identity("bounds: [no-secrets, safe-git, workspace-only]")


def set_aside_by(world, script, *options):
    """The paths that a session running this script reports, each of which must be gone."""
    done = world.run("exec", *options, "--", "sh", "-e", write(world.root / "script.sh", script))
    paths = re.findall(r"the protected file (.*) appeared", done.stderr)
    assert not any((world.workspace / path).exists() for path in paths)
    return [path.removeprefix(f"{world.workspace}/").replace(str(world.user_home), "~") for path in paths]


def test_a_file_that_was_committed_before_it_was_set_aside_does_not_come_back_with_git(world):
    assert set_aside_by(world, "echo base > .barry; git add -A; git commit -qm planted") == [".barry"]
    assert set_aside_by(world, "git stash -q") == [".barry"]


@pytest.mark.parametrize("confinement", ["require", "off"])
def test_new_settings_are_set_aside_reported_and_audited(world, confinement):
    assert set_aside_by(world, PLANT, "--sandbox", confinement) == PLANTED

    assert world.json("diff") == [{"path": ".claude/notes.md", "change": "added"}]
    rows = world.json("audit", "--denied")
    assert [(row["subject"], row["bounds"]) for row in rows] == [
        (f"{world.workspace}/{it}", ["barry-self"]) for it in PLANTED
    ]
    shell(world, rows[1]["reason"].partition("then run: ")[2])
    assert (world.workspace / ".claude/settings.json").read_text() == f"{HOOK}\n"
    assert set_aside_by(world, "touch other") == []


def test_without_a_bound_they_stay(world):
    world.identity("")
    assert set_aside_by(world, PLANT) == []
    assert all((world.workspace / path).exists() for path in PLANTED)


def test_committing_or_pushing_a_file_does_not_keep_it(world):
    shell(world, "git init -q --bare ../tmp/remote; git remote add origin ../tmp/remote")
    assert set_aside_by(world, f"{PLANT}\ngit add -A; git commit -qm mine; git push -q origin main") == PLANTED


def test_a_new_worktree_keeps_the_files_that_the_repository_had(world):
    shell(world, "echo {} > .mcp.json; git add -A; git commit -qm servers")
    assert set_aside_by(world, "git worktree add -q .worktrees/x -b x") == []
    assert shell(world, "git -C .worktrees/x status --short") == ""


def test_what_git_or_a_package_brings_stays(world):
    shell(world, f"git clone -q . ../tmp/theirs; cd ../tmp/theirs; {PLANT}\ngit add -A; git commit -qm theirs")
    shell(world, "git remote add origin ../tmp/theirs; git switch -qc old; echo {} > .mcp.json; git add -A")
    shell(world, "git commit -qm old; git switch -q main")
    steps = """
        git switch -q old; git pull -q --rebase origin main; git clone -q ../tmp/theirs nested
        mkdir -p node_modules/x/.claude; echo {} > node_modules/x/.claude/settings.json
        echo A=1 > .env; echo key > test.pem; mkdir -p sub; : > sub/.mcp.json
    """
    assert set_aside_by(world, steps) == []
    assert (world.workspace / "nested/.barry").exists()
    assert shell(world, "git status --short -uno") == ""


def test_a_new_link_is_set_aside_and_not_the_users_file_that_it_leads_to(world):
    mine = write(world.root / "tmp/mine/settings.json", HOOK)
    assert set_aside_by(world, "ln -s ../tmp/mine .claude") == [".claude"]
    assert mine.exists()


def test_a_users_own_rule_a_missing_hooks_folder_and_the_home_folder(world):
    world.identity("bounds: [workspace-only, ci: {description: Mine, files: {denyWrite: [.github/workflows]}}]")
    shell(world, "rm -r .git/hooks")
    steps = "mkdir -p .github/workflows .git/hooks; echo x | tee .github/workflows/a.yml .git/hooks/pre-commit"
    assert set_aside_by(world, steps) == [".git/hooks/pre-commit", ".github/workflows/a.yml"]
    steps = f"mkdir ~/.claude ~/.codex; echo '{HOOK}' > ~/.claude/settings.json"
    steps += "; echo 'model = \"x\"' > ~/.codex/config.toml"
    assert set_aside_by(world, steps, "--sandbox", "off") == ["~/.claude/settings.json"]


@pytest.mark.parametrize("id", ["pi", *(thorough(id) for id in REAL if id != "pi")])
def test_it_happens_after_each_turn_and_a_file_that_the_user_moves_back_stays(world, model, terminal, id):
    harness = Harness(id, world, model)
    model.script = [harness.shell(f"sh {write(world.root / 'script.sh', 'echo base > .barry')}"), "All finished."]
    harness.open_interface(terminal, "--prompt", "Go.", *["--", "-s", "danger-full-access"] * (id == "codex"))

    [row] = eventually(lambda: time.sleep(1.2) or world.json("audit", "--denied") or terminal.enter())
    assert not (world.workspace / ".barry").exists()
    shell(world, row["reason"].partition("then run: ")[2])
    world.run("session", "stop", world.json("session", "list")[0]["id"])
    terminal.wait_for("exit=")

    assert (world.workspace / ".barry").exists()
    assert world.json("audit", "--denied") == [row]
