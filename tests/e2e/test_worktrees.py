"""What a run or a session leaves in its worktree is not lost, and its record says where it is."""

import json
import shutil
from pathlib import Path

import pytest

from barry.protocol.messages import Refusal
from barry.protocol.runs import CancelRun
from tests.support.harnesses import Harness
from tests.support.runs import add_action, add_script, ask, ended, log_of, run_of, start
from tests.support.world import BARRY, eventually, write

REPORT = 'mkdir -p out; echo "attempt $BARRY_ATTEMPT" >> out/report.md'
DEPENDENCIES = "mkdir -p node_modules/a src/__pycache__; touch node_modules/a/index.js src/__pycache__/a.pyc"


@pytest.fixture
def git(world):
    write(world.user_home / ".gitconfig", "[user]\nname=A\nemail=a@example.com\n[protocol]\nallow=always\n")
    write(world.workspace / ".gitignore", "out/\n*.log\nnode_modules/\n__pycache__/\n")
    write(world.workspace / "src/app.py", "first\n")

    def git(*words):
        return world.run(*words, command="git").stdout

    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*step)
    return git


@pytest.fixture
def action(world, git):
    """`action(script)` adds an action that runs it in the workspace, and returns its name."""
    bag = world.bag("ops")
    world.identity("bags: [ops]")
    add_action(bag, "prune", "job: sessions:disk-retention")
    world.run("up")

    def action(script, manifest=""):
        name = f"a{len([*bag.glob('actions/*')])}"
        add_script(bag, name, f'set -e; cd "$BARRY_WORKSPACE"; {script}', manifest)
        return name

    return action


def prune(world, **inputs):
    return json.loads(run_of(world, "prune", inputs).output)


def files_in(top):
    return sorted(str(path.relative_to(top)) for path in Path(top).rglob("*") if path.is_file())


def test_ignored_output_outlives_the_run_and_pruning(world, git, action):
    name = action(
        f"{REPORT}; {DEPENDENCIES}; touch src/a.log", "validate: {files_exist: ['${workspace}/out/report.md']}"
    )
    done = world.run("action", "run", name, "--worktree")
    [run] = world.json("action", "runs")
    top = run["worktree"]
    assert (run["status"], Path(top, "out/report.md").read_text()) == ("succeeded", "attempt 1\n")
    assert done.stderr.count(top) == 1
    assert f"kept, in {top}: it holds ignored files: out/, src/a.log." in log_of(world, run["id"])

    assert [it.partition(":")[0] for it in prune(world)["kept"]] == [top]
    assert files_in(top) == [".barry-pruned", "out/report.md", "src/a.log"]
    assert "its tracked files, node_modules/, src/__pycache__/ were removed" in log_of(world, run["id"])
    assert (len(git("worktree", "list").splitlines()), git("branch")) == (1, "* main\n")

    by_a_session = world.error(
        "exec", "--sandbox", "off", "--", BARRY, "action", "run", "prune", "--input", '{"delete_ignored": true}'
    )
    assert "a session may not delete" in by_a_session
    assert prune(world) == {"removed": [], "kept": [f"{top}: only its ignored files remain."]}
    assert prune(world, delete_ignored=True) == {"removed": [top], "kept": []}
    assert (Path(top).exists(), ended(world, run["id"]).worktree) == (False, None)
    assert "its ignored files were deleted" in log_of(world, run["id"])


def test_dependencies_alone_keep_no_worktree(world, action):
    run = run_of(world, action(f"{DEPENDENCIES}; mkdir out"), worktree=True)
    assert (run.worktree, [*world.home.worktrees.iterdir()]) == (None, [])
    assert "it was removed, with node_modules/, src/__pycache__/" in log_of(world, run.id)


def test_output_outlives_a_failure_a_retry_and_a_cancel(world, action):
    failed = run_of(world, action(f"{REPORT}; false"), worktree=True)
    retried = run_of(world, action(f'{REPORT}; [ "$BARRY_ATTEMPT" = 2 ] || kill -KILL $$'), worktree=True)
    going = start(world, action(f"{REPORT}; touch began.log; sleep 100"), worktree=True)
    eventually(Path(going.worktree, "began.log").exists)
    cancelled = ask(world, CancelRun(going.id))
    runs = (failed, retried, cancelled)
    assert [run.status for run in runs] == ["failed", "succeeded", "cancelled"]
    prune(world)
    reports = [Path(run.worktree, "out/report.md").read_text() for run in runs]
    assert reports == ["attempt 1\n", "attempt 1\nattempt 2\n", "attempt 1\n"]
    assert all(f"is kept, in {run.worktree}" in log_of(world, run.id) for run in runs)


def test_commits_and_changes_that_no_branch_has_are_put_on_one(world, git, action):
    commit = "git switch -q --detach; echo {} > src/app.py; git commit -qam Work".format
    scripts = [
        commit("detached"),
        f"{commit('abandoned')}; git switch -q -",
        "echo staged > src/app.py; git add src; echo unstaged > src/app.py",
        "git switch -qc release; echo loose > src/app.py",
    ]
    runs = [run_of(world, action(script), worktree=True) for script in scripts]
    assert sorted(prune(world)["removed"]) == sorted(run.worktree for run in runs)
    versions = {git("show", f"{commit}:src/app.py").strip() for commit in git("rev-list", "--branches").split()}
    assert versions == {"first", "detached", "abandoned", "staged", "unstaged", "loose"}
    assert git("rev-parse", "release") == git("rev-parse", "main")
    assert all(f"its loose work is on `barry/{run.id[:8]}" in log_of(world, run.id) for run in runs)


def test_work_that_git_status_does_not_show_is_kept(world, git, action):
    git("clone", "-q", ".", world.root / "library")
    git("submodule", "-q", "add", world.root / "library", "library")
    git("commit", "-qm", "Add a library")
    in_submodule = "git submodule -q update --init; git -C library commit -q --allow-empty -m Precious"
    scripts = {
        "library/notes": "echo Precious > library/notes",
        "src/app.py": "git update-index --assume-unchanged src/app.py; echo Precious > src/app.py",
        "src/.git/description": "git init -q src; echo Precious > src/.git/description",
    }
    runs = {file: run_of(world, action(script), worktree=True) for file, script in scripts.items()}
    closed = run_of(world, action(f"{in_submodule}; git submodule -q deinit -f library"), worktree=True)
    assert f"{closed.worktree}: it holds the repository of a submodule." in prune(world)["kept"]
    for file, run in runs.items():
        assert Path(run.worktree, file).read_text() == "Precious\n"
    [library] = world.workspace.glob(".git/worktrees/*/modules/library")
    assert git("--git-dir", library, "log", "-1", "--format=%s") == "Precious\n"


def test_old_worktrees_are_pruned_and_their_output_is_held_to_a_limit(world, git, action):
    write(world.home.settings, f"runs: {{kept_worktrees: 1, old_worktrees_gib: {1.5 / 1024:f}}}")
    name = action("head -c 1048576 /dev/urandom > big.log")
    first, second, third = (run_of(world, name, worktree=True) for _ in range(3))
    assert files_in(first.worktree) == [".barry-pruned", "big.log"]
    assert "only its ignored files remain: big.log" in log_of(world, first.id)
    assert Path(second.worktree, "src/app.py").exists()

    with pytest.raises(Refusal, match=r"old runs have left 2\.0 MiB .* over the limit .*delete_ignored"):
        start(world, name, worktree=True)
    assert [Path(run.worktree, "big.log").stat().st_size for run in (first, second, third)] == [1 << 20] * 3
    shutil.rmtree(first.worktree)
    assert run_of(world, name, worktree=True).status == "succeeded"


def test_a_sessions_output_outlives_pruning(world, model, action):
    claude = Harness("claude-code", world, model)
    claude.turn("--worktree", script=[claude.shell("mkdir out; echo report > out/report.md")])
    [session] = world.json("session", "list")
    write(world.home.settings, "runs: {kept_worktrees: 0}")
    run_of(world, action("true"), worktree=True)
    assert Path(session["worktree"], "src/app.py").exists()
    prune(world)
    assert files_in(session["worktree"]) == [".barry-pruned", "out/report.md"]
    error = world.error("session", "resume", session["id"], "--prompt", "Go on", "--no-ui")
    assert f"only its ignored files remain, in {session['worktree']}" in error
