"""Under a write rule on a tracked file, a switch, pull or rebase succeeds, or fails with nothing changed.

Each case has a repository of its own inside the workspace, so that one session runs many.
"""

import shutil

import pytest

from tests.support.confined import GIT_SETTINGS, by_exec, shell
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")
RULES = "bounds: [mine: {description: Mine, files: {denyWrite: ['*.lock.txt', migrations, generated]}}]"
REPOSITORY = """
    git init -q; mkdir -p conf db/migrations/old generated; echo generated > .gitignore
    for file in a.txt b.txt top.lock.txt conf/x.lock.txt db/migrations/1.sql db/migrations/old/0.sql; do
        seq -f "$file %g" 20 > $file
    done
    git add -A; git commit -qm first
    step() { sh -ec "$1"; echo "$1" >> a.txt; git add -A; git commit -qm "$1"; }
    branch() { git switch -qc $1 main; step "$2"; }
    branch edits 'echo >> top.lock.txt; echo >> conf/x.lock.txt; echo >> db/migrations/1.sql'
    branch adds 'echo new > conf/y.lock.txt; mkdir db/migrations/new; echo new > db/migrations/new/2.sql'
    branch deletes 'git rm -qr top.lock.txt conf db'
    branch renames 'git mv top.lock.txt top.txt; git mv conf settings; git mv db/migrations db/steps'
    branch retypes 'chmod +x conf/x.lock.txt; ln -sf a.txt top.lock.txt'
    branch grows 'rm top.lock.txt; mkdir top.lock.txt; echo new > top.lock.txt/a'
    branch many 'echo >> top.lock.txt'; step 'git rm -q top.lock.txt'; step 'git checkout -q main top.lock.txt'
    branch conflicts 'sed -i 1s/.*/theirs/ top.lock.txt'
    branch folder-to-file 'git rm -qr db/migrations; mkdir -p db; echo file > db/migrations'
    branch parent-to-link 'git rm -qr conf; ln -s db conf'
    branch tracks-generated 'echo new > generated/a; git add -f generated'
    git switch -q main; mkdir -p generated; echo mine > generated/mine
    echo own > own.txt; git add own.txt; git commit -qm own
    sed -i 1s/.*/ours/ top.lock.txt db/migrations/1.sql; git commit -qam ours
"""
MOVES = [
    "git switch -q {0}; git commit -qam none || true",
    "git switch -q {0}; git switch -q main",
    "git pull -q --no-rebase --no-edit . {0}",
    "git pull -q --rebase . {0}",
    "git rebase -q main {0}",
    "echo work >> b.txt; git pull -q --rebase --autostash . {0}",
]
POSSIBLE = ["edits", "adds", "deletes", "renames", "retypes", "grows", "many", "conflicts"]
IMPOSSIBLE = ["folder-to-file", "parent-to-link", "tracks-generated"]
STATE = """
    git status --short --branch; git stash list | wc -l; git log --format='%s %T'; git ls-files --stage
    ls .git | grep -i -e rebase -e merge_ || true
    find . -name .git -prune -o -type f -print | sort | xargs cksum
"""
BOUNDS = [pytest.param((), marks=pytest.mark.thorough, id="alone"), ("--bound", "workspace-only")]


def prepare(world, commands):
    """A command that stops at a conflict is aborted. Returns the script that runs them all."""
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    world.identity(RULES)
    (world.root / "template").mkdir()
    shell(world, REPOSITORY, cwd=world.root / "template")
    steps = []
    for number, command in enumerate(commands):
        shutil.copytree(world.root / "template", world.workspace / str(number))
        abort = "git merge --abort 2> /dev/null || git rebase --abort 2> /dev/null"
        steps.append(f"(cd {number}; git status -s; sh -ec '{command}' 2>&1; echo \"status $?====\"; {abort})")
    shutil.copytree(world.workspace, world.root / "twin")
    return f"sh {write(world.bin / 'all.sh', chr(10).join([*steps, 'true']))}"


def states(world, commands, top):
    return {command: shell(world, STATE, cwd=top / str(number)) for number, command in enumerate(commands)}


def endings(commands, output):
    return dict(zip(commands, (it.rpartition("status ")[2] for it in output.split("====\n")[:-1]), strict=True))


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.needs_mounts
def test_a_move_that_changes_protected_files_ends_as_it_does_bare(world, bounds):
    commands = [move.format(branch) for branch in POSSIBLE for move in MOVES]
    script = prepare(world, commands)
    bare = endings(commands, shell(world, script, cwd=world.root / "twin"))
    try_writes = "for file in */top.lock.txt */top.lock.txt/a */conf/x.lock.txt */db/migrations/1.sql; do"
    try_writes += " test -f $file && test ! -L $file && test -w $file && echo writable $file; done"
    [output] = by_exec(world, *bounds, commands=[f"{script}; sh {write(world.bin / 'try.sh', try_writes)}"])
    assert endings(commands, output) == bare
    assert states(world, commands, world.workspace) == states(world, commands, world.root / "twin")
    assert "writable" not in output
    assert "writable" in shell(world, try_writes + "; true", cwd=world.root / "twin")


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.needs_mounts
def test_a_move_that_the_mounts_would_stop_halfway_changes_nothing(world, bounds):
    moves = ["git switch -q {0}", "git pull -q --no-rebase --no-edit -Xtheirs . {0}", "git pull -q --rebase . {0}"]
    commands = [move.format(branch) for branch in IMPOSSIBLE for move in moves]
    script = prepare(world, commands)
    before = states(world, commands, world.workspace)
    [output] = by_exec(world, *bounds, commands=[script])
    assert output.count("was refused and changed nothing") == len(commands), output
    assert "0" not in endings(commands, output).values()
    assert states(world, commands, world.workspace) == before
