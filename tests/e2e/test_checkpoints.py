"""`barry diff`, `checkpoints` and `undo`, after real sessions, commands and runs."""

import os
import shutil
import signal
import time
from contextlib import closing

import pytest

from barry.checkpoints.store import Store, folder_for
from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import REAL, Harness
from tests.support.mcp_session import mcp_session
from tests.support.runs import add_action, add_script
from tests.support.tiers import thorough
from tests.support.workspaces import GIT_STATE, tree_of
from tests.support.world import eventually, write

PROJECT = """
git init -q; echo committed > app.py; echo '*.log' > .gitignore; git add -A; git commit -qm first
git switch -qc idea; echo idea > idea.txt; git add -A; git commit -qm idea; git switch -q main
printf 'edited\\r\\n\\377' > app.py; echo 'my notes' > notes.txt; chmod 600 notes.txt
printf 'echo generated > app.py\\n' > generate.sh; echo kept > run.log
"""
DAMAGE = ("rm notes.txt", "sh generate.sh", "git branch -D idea")
CHANGES = [{"path": "app.py", "change": "modified"}, {"path": "notes.txt", "change": "deleted"}]


@pytest.fixture(autouse=True)
def project(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, PROJECT)


def state(world):
    return tree_of(world.workspace), shell(world, GIT_STATE)


def execute(world, script, **options):
    return world.run("exec", "--", "sh", "-c", script, **options)


def causes(world, *session):
    return [row["cause"] for row in world.json("checkpoints", *session)]


@pytest.mark.parametrize(
    ("id", "mode"), [*((id, "instrumented") for id in REAL), ("pi", "hosted"), thorough("claude-code", "hosted")]
)
def test_an_agents_damage_is_undone_byte_for_byte(world, model, sandbox, id, mode):
    harness = Harness(id, world, model)
    world.identity("bounds: [no-secrets, safe-git]")
    if id == "codex":  # its own sandbox would keep `.git` read-only
        write(world.user_home / ".codex/config.toml", 'sandbox_mode = "danger-full-access"\n')
    run = harness.shell if mode == "instrumented" else lambda command: harness.barry_tool("bash", {"command": command})
    before = state(world)

    done = harness.turn("--mode", mode, script=[*map(run, DAMAGE), "Done."])

    assert shell(world, "ls; cat app.py; git branch").split() == "app.py generate.sh run.log generated * main".split()
    session = world.json("session", "list")[0]["id"][:8]
    assert f"2 files changed. `barry diff {session}` shows the changes, and `barry undo {session}`" in done.stderr
    assert world.json("diff") == CHANGES
    assert causes(world) == ["the start", "a new turn", *(f"before `{it}`" for it in DAMAGE), "the end"]
    assert "restore the branch idea" in world.run("undo", "--yes").stdout
    assert state(world) == before


def test_the_three_commands_after_an_exec(world):
    before = state(world)
    assert execute(world, "cat app.py >/dev/null").stderr == ""
    assert "nothing to undo" in world.error("undo", status=0)

    execute(world, "rm notes.txt; printf 'new\\033]0;owned\\007\\n' > 'a b.txt'; echo more > run.log")
    after = state(world)

    patch = world.run("diff").stdout
    assert "-my notes\n" in patch
    assert "+new\\x1b]0;owned\\x07\n" in patch
    assert "2 files changed, 1 insertion(+), 1 deletion(-)" in world.run("diff", "--stat").stdout
    assert world.json("diff", "--from", "3") == []
    assert "Left out, as ignored by git: run.log." in world.error("checkpoints", status=0)
    assert "they go from 1 to 3" in world.error("undo", "--to", "9")
    assert "outside the session's workspace" in world.error("undo", "--path", "../x")
    (world.workspace / "sub").mkdir()
    assert world.run("undo", "--path", "../notes.txt", cwd=world.workspace / "sub").stdout == "restore notes.txt\n"
    (world.workspace / "sub").rmdir()
    undone = world.run("undo", "--yes")
    assert (
        undone.stdout
        == "remove  a b.txt\ncannot  put back run.log: it was changed, and there is no copy (ignored by git)\n"
    )
    assert "--to 5` takes this undo back" in undone.stderr
    write(world.workspace / "run.log", "kept\n")
    assert state(world) == before
    world.run("undo", "--to", "4")
    write(world.workspace / "run.log", "more\n")
    assert state(world) == after


def test_on_a_terminal_an_undo_shows_its_plan_and_asks(world, terminal):
    execute(world, "rm notes.txt")
    terminal.run("undo")
    terminal.wait_for("restore notes.txt Do this in")
    terminal.enter("n")
    terminal.wait_for("exit=1")
    assert not (world.workspace / "notes.txt").exists()


@pytest.mark.parametrize("id", ["claude-code", *map(thorough, REAL[1:])])
def test_in_a_harnesss_own_interface_the_users_edits_between_turns_are_kept(world, model, terminal, id):
    harness = Harness(id, world, model)
    model.script = [harness.shell("rm notes.txt"), "The first is finished."]
    harness.open_interface(terminal, "--prompt", "Go.")
    terminal.wait_for("The first is finished.")
    eventually(lambda: is_waiting(world))
    write(world.workspace / "mine.txt", "typed in an editor")
    model.script = [model.script[0], harness.shell("sh generate.sh"), "The second is finished."]
    terminal.enter("Now the other.")
    # Codex takes an Enter that comes soon after other keys for part of a paste.
    eventually(lambda: time.sleep(0.5) or "The second is finished." in terminal.screen() or terminal.enter())
    world.run("session", "stop", world.json("session", "list")[0]["id"])
    terminal.wait_for("2 files changed.")

    assert causes(world).count("a new turn") == 2
    assert world.json("diff") == CHANGES
    assert "leave   mine.txt: it was changed between turns" in world.run("undo", "--yes").stdout
    assert shell(world, "cat notes.txt mine.txt") == "my notes\ntyped in an editor"


def is_waiting(world):
    """Whether the turn's end has been saved, which no command shows."""
    with closing(Store(folder_for(world.home, str(world.workspace)))) as store, store.locked():
        return not store.sessions()[0].acted


def test_an_undo_says_what_it_cannot_undo(world):
    shell(
        world, "git init -q --bare ../remote; git remote add origin ../remote; echo 'git push -q origin idea' > ../push"
    )
    execute(world, f"sh ../push; git push -q origin main; echo x > {world.user_home}/outside")

    warnings = world.error("undo", status=0)

    assert "This can't be undone: the push to origin/idea." in warnings
    assert "This can't be undone: `git push -q origin main`." in warnings
    assert f"any change to `{world.user_home}/outside`, which is outside the workspace" in warnings


def test_checkpoints_can_be_switched_off_and_an_older_session_is_not_undone_in_their_place(world):
    execute(world, "rm notes.txt")
    world.identity("checkpoints: false")

    assert execute(world, "rm app.py").stderr == ""

    assert "has no checkpoints" in world.error("undo", "--yes")
    assert not (world.workspace / "notes.txt").exists()


def test_a_session_can_reach_neither_the_checkpoints_nor_their_commands(world, sandbox):
    execute(world, "rm notes.txt")
    [journal] = world.home.checkpoints.glob("*/journal.db")
    write(world.root / "peek.sh", f"cat '{journal}' | head -c 6")

    assert world.verdict("--read", journal) == "deny"
    assert world.run("exec", "--sandbox", "off", "--", "sh", "../peek.sh").stdout == "SQLite"
    assert world.run("exec", "--bound", "safe-git", "--", "sh", "../peek.sh").stdout == ""
    assert "a session may not use checkpoints" in world.error("exec", "--", world.barry, "undo")


def test_after_a_failure_the_user_is_told_once_and_only_calls_that_discard_work_are_stopped(world, model):
    world.home.create()
    world.home.checkpoints.write_text("in the way")
    harness = Harness("claude-code", world, model)
    commands = ("rm notes.txt", "git restore app.py", "git branch -D idea", "rm run.log", "touch new", "rm -f missing")

    done = harness.turn(script=[*map(harness.shell, commands), "Done."])

    assert done.stderr.count("a checkpoint failed") == 1
    assert ["the checkpoint before it failed" in result.text for result in model.results] == [True] * 3 + [False] * 3
    assert shell(world, "ls; git branch --list idea").split() == "app.py generate.sh new notes.txt idea".split()
    assert len(world.json("audit", "--denied")) == 3


def test_deleting_work_that_is_too_large_to_save_is_asked_about(world, terminal):
    world.home.create()
    write(world.home.settings, "checkpoints: {largest_file_mib: 0.001}")
    shell(world, "mkdir data; yes | head -n 9999 > data/survey.csv; touch data/x.tmp")

    assert "`data/survey.csv`, which no checkpoint holds (too large)" in execute(world, "rm -r data", status=3).stderr
    execute(world, "find . -name '*.tmp' -delete; yes | head -n 9999 > own; rm own")
    terminal.run("exec", "--", "rm", "data/survey.csv")
    [waiting] = eventually(lambda: world.json("approve"))
    assert (world.workspace / "data/survey.csv").exists()
    world.run("approve", waiting["id"])
    terminal.wait_for("exit=0")
    assert os.listdir(world.workspace / "data") == []


UNSAVED = """
yes | head -n 9999 > big.bin; git init -q lib; printf 'build\\nnode_modules\\n.worktrees\\n' >> .gitignore
git worktree add -q -b x .worktrees/x; echo mine > .worktrees/x/work
git init -q node_modules/clone; mkdir build; yes | head -n 9999 | tee build/db.sqlite build/a.o > build/b.o
"""
CLEAN_UP = """
rm -rf node_modules build/a.o; for n in 1 2 3; do touch $n; rm $n; done
find . -path '*/__pycache__/*' -delete; find . -maxdepth 1 -type f -empty -delete
"""


@pytest.fixture
def unsaved(world):
    world.home.create()
    write(world.home.settings, "checkpoints: {largest_file_mib: 0.001}")
    world.identity("bounds: [no-secrets, safe-git, workspace-only, ask-irreversible]")
    shell(world, UNSAVED)


def test_a_script_cannot_destroy_unsaved_work_and_still_cleans_up_ignored_output(world, sandbox, unsaved):
    stopped = ['rm "$(echo big.bin)"', "rm -rf lib", "rm -rf .worktrees", "find . -name '*.bin' -delete"]
    stopped += [
        "find . -path './big*' -delete",
        "mv notes.txt big.bin",
        "cp notes.txt big.bin",
        "echo big.bin | xargs truncate -s 0",
    ]
    write(world.root / "destroy.sh", "\n".join(stopped))
    write(world.root / "clean.sh", CLEAN_UP)
    before = tree_of(world.workspace)

    assert execute(world, "sh ../destroy.sh; true").stderr.count("which no checkpoint holds") == len(stopped)
    assert tree_of(world.workspace) == before

    execute(world, "sh -e ../clean.sh; rm build/db.sqlite")
    assert shell(world, "ls build; ls -d node_modules 2>/dev/null || true") == "b.o\n"
    assert len(causes(world)) == 3
    undone = world.run("undo")
    for name in ("build/a.o", "build/db.sqlite", "node_modules"):
        assert f"cannot  put back {name}: it was deleted, and there is no copy (ignored by git)" in undone.stdout
    assert "nothing to undo" not in undone.stderr


def test_a_call_cannot_overwrite_unsaved_work_and_may_append_to_it(world, unsaved):
    size = (world.workspace / "big.bin").stat().st_size

    what, remedy = execute(world, "echo x > big.bin", status=3).stderr.splitlines()
    assert what.endswith("would destroy `big.bin`, which no checkpoint holds (too large).")
    assert "`barry approve`" in remedy
    assert "worktree" in execute(world, "rm -rf .worktrees/x", status=3).stderr

    assert "takes back what it can" in execute(world, "echo x >> big.bin").stderr
    assert (world.workspace / "big.bin").stat().st_size == size + 2


def test_a_loss_is_asked_about_once_and_a_refused_upload_is_not_listed(world, sandbox, unsaved, terminal):
    write(world.root / "script.sh", "timeout 9 rm big.bin; ../twine upload b")
    write(world.root / "twine", "#!/bin/sh\n")
    (world.root / "twine").chmod(0o755)

    def answer(*options):
        [waiting] = eventually(lambda: world.json("approve"))
        world.run("approve", waiting["id"], *options)
        return waiting["subject"]

    terminal.run("exec", "--", "sh", "-c", "rm -rf lib")
    answer()
    terminal.wait_for("exit=0")
    terminal.run("exec", "--", "sh", "../script.sh")
    assert "rm big.bin" in answer()
    assert "upload b" in answer("--deny")
    terminal.wait_for("exit=126")

    assert {"lib", "big.bin"}.isdisjoint(os.listdir(world.workspace))
    assert "upload" not in world.error("undo", status=0)


def test_after_a_failure_a_script_cannot_discard_work_either(world, sandbox):
    world.home.create()
    world.home.checkpoints.write_text("in the way")
    world.identity("bounds: [safe-git]")
    write(world.root / "script.sh", "for f in notes.txt run.log; do rm $f; done; git branch -D idea; true")

    errors = execute(world, "sh ../script.sh").stderr

    assert "would destroy `notes.txt`, and the checkpoint before it failed" in errors
    assert "would drop a branch or a stash entry, and the checkpoint before it failed" in errors
    assert shell(world, "ls; git branch --list idea").split() == "app.py generate.sh notes.txt idea".split()


def test_a_switch_of_a_denied_file_is_undone_and_a_write_to_an_allowed_folder_is_named(world, sandbox, unsaved):
    shell(
        world,
        """
        echo A=main > .env.development; git add .env.development; git commit -qm env; git switch -qc feature
        echo A=feature > .env.development; git commit -qm other .env.development; git switch -q main
        mkdir ../lib3; touch ../lib3/f
        """,
    )
    world.run("allow", "--write", world.root / "lib3")
    before = state(world)
    execute(world, "git switch -q feature; rm ../lib3/f")

    assert "lib3/f`, which is outside the workspace" in world.run("undo", "--yes").stderr
    assert state(world) == before


def test_an_untracked_file_that_is_too_large_matters_only_to_git_commands_that_may_reach_it(world):
    world.home.create()
    write(world.home.settings, "checkpoints: {largest_file_mib: 0.001}")
    shell(world, "yes | head -n 9999 > survey.csv")

    execute(world, "git restore .; git checkout -- .; git checkout -f; git reset --hard")
    for command in ("git clean -f", "git restore --source idea .", "git checkout -f idea", "git reset --hard idea"):
        assert "`survey.csv`, which no checkpoint holds" in execute(world, command, status=3).stderr


def test_a_killed_sessions_changes_can_be_undone_and_later_edits_are_not_taken_for_them(world):
    session = world.start("exec", "--", "sh", "-c", "rm notes.txt; echo ready; sleep 60")
    assert session.stdout.readline() == "ready\n"
    session.send_signal(signal.SIGKILL)
    eventually(lambda: not any(world.home.checkpoints.glob("*/*.alive")))
    write(world.workspace / "later.txt", "mine")

    assert "The session was killed" in world.error("undo", "--yes", status=0)
    assert shell(world, "cat notes.txt later.txt") == "my notes\nmine"


@pytest.mark.parametrize("bounds", ["[]", "[safe-git]"])
def test_a_run_has_checkpoints_with_or_without_a_session(world, bounds):
    add_script(world.bag("ops"), "tidy", 'cd "$BARRY_WORKSPACE"; rm notes.txt; sh generate.sh')
    world.identity(f"bags: [ops]\nbounds: {bounds}")
    before = state(world)

    run = world.json("action", "run", "tidy")["id"]

    assert f"2 files changed. `barry diff {run[:8]}`" in world.run("action", "logs", run).stdout
    assert world.json("diff", run[:8]) == world.json("diff") == CHANGES
    world.run("undo", "--yes", run[:8])
    assert state(world) == before


async def test_the_changes_of_an_mcp_client_and_of_its_own_tools_are_undone(world):
    before = state(world)
    async with mcp_session(world) as tools:
        await tools.call("write", path="app.py", content="by Barry's tool")
        (world.workspace / "notes.txt").unlink()
    eventually(lambda: world.json("session", "list")[0]["ended"])

    assert world.json("diff") == CHANGES
    world.run("undo", "--yes")
    assert state(world) == before


def test_an_agents_run_in_a_worktree_has_one_diff_and_is_undone_there_alone(world, model):
    pi = Harness("pi", world, model)
    add_action(
        world.bag("ops"),
        "tidy",
        "context: none\nprompt: Go.\nvalidate: {command: 'touch \"$BARRY_WORKSPACE/checked\"'}",
    )
    world.identity("bags: [ops]\nbounds: [safe-git]")
    model.script = [pi.shell("rm app.py; git commit -qam gone"), pi.barry_tool("complete_action", {"output": "Done."})]
    before = tree_of(world.workspace)

    run = world.json("action", "run", "tidy", "--worktree", *pi.options)

    assert world.json("diff", run["id"]) == [
        {"path": "app.py", "change": "deleted"},
        {"path": "checked", "change": "added"},
    ]
    world.run("undo", "--yes", run["id"])
    assert (
        shell(world, "git log --format=%s; git status --short; cat app.py", cwd=run["worktree"]) == "first\ncommitted\n"
    )
    assert tree_of(world.workspace) == before


def test_the_reaper_expires_checkpoints(world):
    execute(world, "rm notes.txt")
    shutil.rmtree(world.workspace / ".git")
    write(world.home.settings, "checkpoints: {retention_days: 0.0000001}")

    world.run("action", "run", "sessions:reap")

    assert not any(world.home.checkpoints.iterdir())


def test_a_deleted_sessions_id_still_leads_to_its_checkpoints(world):
    world.run("exec", "--", "touch", "made")
    id = world.json("session", "list")[0]["id"][:8]
    world.run("session", "delete", id, "--yes")
    world.run("undo", id, "--yes")
    assert not (world.workspace / "made").exists()
