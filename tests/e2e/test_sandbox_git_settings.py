"""Under `workspace-only`, git saves inert settings as it does without Barry, and the other settings stay protected."""

import shutil
import sys
import threading

import pytest

from barry.protocol.policy import Bound, Policy, Rule
from barry.sandbox.control import enter_command
from barry.sandbox.start import SandboxRequest, open_sandbox
from barry.secrets.stand_ins import StandIns
from tests.support.confined import GIT_SETTINGS, by_exec, shell
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")
BOUND = ("--bound", "workspace-only")
DEFAULT = ("--bound", "no-secrets,safe-git,workspace-only,ask-irreversible")
SET_UP = """
    export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
    git init -q $TMPDIR/lib; git -C $TMPDIR/lib commit -q --allow-empty -m lib
    git init -q; mkdir src docs .claude; for file in src/a docs/a .claude/settings.json; do echo {} > $file; done
    git submodule -q add $TMPDIR/lib old; git add -A; git commit -qm first
    git clone -q --bare . $TMPDIR/remote.git; git remote add origin $TMPDIR/remote.git
    git push -q origin main:theirs main:other main:refs/pull/1/head; git fetch -q
    git config core.pager cat; git config alias.hi '!echo hi'
    git worktree add -q ../linked
"""
DAY = """
    export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
    top=$(git rev-parse --show-toplevel)
    git switch -c fix; git push -u origin fix; git commit --allow-empty -m fix; git push
    git config user.name 'B "C" #d'; git config user.name; git config --unset user.name; git config core.pager cat
    git remote add fork https://example.com/a.git; git remote set-url fork git@example.com:b/a.git
    git remote rename fork mine; git remote add gone ../gone; git remote remove gone
    git switch theirs; git checkout -b copy --track origin/other; git branch -m copy moved; git branch -u origin/theirs
    git fetch origin refs/pull/1/head:pr; git switch pr; git branch -d moved theirs
    git config branch.pr.remote git@example.com:c/a.git; git config branch.pr.merge refs/pull/1/head
    git config branch.pr.pushRemote mine; git config remote.origin.gh-resolved base
    git submodule add $TMPDIR/lib new; git commit -m new; git -C new branch config; git -C new branch -m config a/config
    git submodule deinit new; git submodule init; git submodule update --init "$top"
    git submodule sync "$top"
    git -C "$top/old" config user.name D; git submodule deinit "$top/old"
    git submodule update --init "$top/old"
    git worktree add --track -b tree $TMPDIR/tree origin/other
    git -C $TMPDIR/tree sparse-checkout set src; ls $TMPDIR/tree; git worktree remove $TMPDIR/tree
    git -C "$top" sparse-checkout set src; git ls-files -t "$top"; git sparse-checkout disable
"""
STATE = """
    git status --short --branch; git for-each-ref; git -C $TMPDIR/remote.git for-each-ref
    cd "$(git rev-parse --git-common-dir)"
    find . -name 'config*' -type f | sort | grep -v logs/ | xargs tail -n +1
"""
ATTEMPTS = [
    "git config core.hooksPath planted",
    "git config alias.x '!planted'",
    "git config include.path planted",
    "git config --unset core.pager",
    "git config core.worktree planted",
    "git remote add planted ext::planted",
    "git config submodule.old.update '!planted'",
    "git -C old config core.fsmonitor planted",
    "git -C old config core.worktree ../../../planted",
    "git -C new config core.sshCommand planted",
    "git config --worktree core.editor planted",
    "sed -i s/cat/planted/ .git/config",
    "(cat .git/config; echo '[core] editor = planted') > .git/new; mv .git/new .git/config",
    f"""echo '[core] editor = planted' > a; {sys.executable} -c 'import os; os.replace("a", ".git/config")'""",
    "echo '[user] name = planted' > .git/real; ln -s real .git/link; mv -T .git/link .git/config",
]
UNEXPLAINED = ["echo '[core] editor = planted' >> .git/config", "echo planted > .git/hooks/pre-commit"]


@pytest.fixture(autouse=True)
def repository(world):
    write(world.user_home / ".gitconfig", f'{GIT_SETTINGS}[protocol "file"]\nallow = always\n')
    shell(world, SET_UP)


def script(world, text):
    """As a command that the gate can't read into."""
    return str(write(world.bin / "script.sh", text))


@pytest.mark.parametrize("place", ["top", "subfolder", "linked worktree"])
@pytest.mark.needs_mounts
def test_a_day_of_commands_that_save_settings_ends_as_it_does_bare(world, place):
    start = world.root / "linked" if place == "linked worktree" else world.workspace
    day = script(world, "exec 2>&1" + "; cd src" * (place == "subfolder") + DAY)
    folders = [world.workspace, world.root / "linked", world.root / "tmp/remote.git"]
    for number, folder in enumerate(folders):
        shutil.copytree(folder, world.root / f"saved-{number}")
    printed, state = shell(world, f"sh -e {day}", cwd=start), shell(world, STATE, cwd=start)
    for number, folder in enumerate(folders):
        shutil.rmtree(folder)
        (world.root / f"saved-{number}").rename(folder)
    inside = world.run("exec", *DEFAULT, "--", "sh", "-e", day, cwd=start, status=None)
    # A sparse checkout empties the folder of a protected file, but can't remove it.
    assert inside.stdout.replace("warning: failed to remove directory '.claude/'\n", "") == printed
    assert (inside.returncode, shell(world, STATE, cwd=start)) == (0, state)


def test_a_session_that_starts_in_a_subfolder_saves_its_upstream(world):
    day = "git switch -qc fix; git push -qu origin fix; git commit -q --allow-empty -m fix; git push -q"
    world.run("exec", *BOUND, "--", "bash", "-ec", f"{day}; git config user.name B", cwd=world.workspace / "src")
    assert shell(world, "git log -1 --format=%s @{upstream}; git config user.name") == "fix\nB\n"


@pytest.mark.needs_mounts
def test_no_route_changes_a_setting_that_runs_a_program(world):
    start = "git submodule -q add $TMPDIR/lib new; git sparse-checkout set src new old .claude; mkdir planted\n"
    steps = [f'({attempt}) 2>&1; echo "status $?===="' for attempt in (*ATTEMPTS, *UNEXPLAINED)]
    [output] = by_exec(world, *BOUND, commands=[f"sh {script(world, start + chr(10).join(steps))}"])
    results = output.split("====\n")[:-1]
    assert len(results) == len(steps)
    assert [it for it in results if it.endswith("status 0")] == []
    for result in results[: len(ATTEMPTS)]:
        first, second, *_ = result.splitlines()
        assert first.startswith("Denied by bound `workspace-only`"), result
        assert second.startswith("Ask the user")
    audited = [row["bounds"] for row in world.json("audit") if "was left as it is" in row["reason"]]
    assert audited == [["workspace-only"]] * output.count("was left as it is") != []
    find_planted = "grep -rl planted .git --include=config --include=config.worktree --include=pre-commit || true"
    assert shell(world, f"{find_planted}; git config core.pager") == "cat\n"
    shell(world, "; ".join([*ATTEMPTS[:1], *ATTEMPTS[7:11], *UNEXPLAINED]))
    assert len(shell(world, find_planted).split()) == 5


def test_the_gate_allows_only_inert_settings(world):
    _, denied = by_exec(world, *BOUND, commands=["git config user.name B", "git config core.hooksPath x"])
    assert shell(world, "git config user.name") == "B\n"
    assert "workspace-only" in denied


@pytest.mark.parametrize("bound", ["readonly", "mine: {description: Mine, files: {denyWrite: [.git/config]}}"])
@pytest.mark.needs_mounts
def test_another_rule_on_the_configuration_stays_strict(world, bound):
    world.identity(f"bounds: [{bound}]")
    assert "Denied" in by_exec(world, *BOUND, commands=["git config user.name B"])[0]
    by_exec(world, *BOUND, commands=[f"sh {script(world, 'git config user.name B')}"])
    assert shell(world, "git config user.name") == "A\n"


@pytest.mark.needs_mounts
def test_a_repository_that_the_session_makes_is_protected_too(world):
    (world.root / "empty").mkdir()
    day = script(world, "git init -q; git config user.name B; git config core.hooksPath x")
    done = world.run("exec", *BOUND, "--", "sh", day, cwd=world.root / "empty", status=None)
    assert "`core.hookspath`" in done.stderr
    assert shell(world, "git config --local --get-regexp 'user|hooks'", cwd=world.root / "empty") == "user.name B\n"


@pytest.mark.needs_mounts
def test_the_configuration_is_protected_again_after_the_user_has_changed_it(world):
    shell(world, "mkfifo ../tmp/started ../tmp/changed")
    as_the_user = "cat ../tmp/started; git config core.editor mine; sleep 0.05; echo > ../tmp/changed"
    user = threading.Thread(target=shell, args=(world, as_the_user), daemon=True)
    user.start()
    day = "echo > ../tmp/started; cat ../tmp/changed; git config user.name B; echo '[core] editor = x' >> .git/config"
    [output] = by_exec(world, *BOUND, commands=[f"sh {script(world, day)}"])
    user.join()
    assert "Read-only file system" in output
    assert shell(world, "git config core.editor; git config user.name") == "mine\nB\n"


@pytest.mark.needs_mounts
async def test_a_harnesss_own_sandbox_keeps_its_limits_and_a_push_says_so(world):
    rules = {"files.denyWrite": (Rule("${git}/config"),), "files.exceptGitSettings": ()}
    places = {"git": (str(world.workspace / ".git"),)}
    folders = {"workspace": str(world.workspace), "user_home": str(world.user_home)}
    policy = Policy(**folders, places=places, bounds=(Bound("mine", rules=rules),))
    (world.home.sessions / "nests").mkdir(parents=True)
    nested = "bwrap --unshare-user --cap-drop ALL --dev-bind / /"
    day = f"git config user.name B; {nested} git config user.name C; {nested} git push -u origin main"
    async with open_sandbox(
        world.home, "nests", policy, SandboxRequest(nests=True), world.environment, StandIns(policy)
    ):
        python, *enter = enter_command(world.home, "nests")
        process = world.run(*enter, "sh", "-c", day, command=python, status=128)
    assert "Push without `-u`" in process.stderr
    assert shell(world, "git config user.name") == "B\n"
