"""In a sandbox, a git command ends as it does without Barry, or is refused before it changes anything.

Each case has a repository of its own inside the workspace, so that one session runs many.
"""

import os
import shutil
import threading
from typing import NamedTuple

import pytest
import trio

from barry.keeper.relays import serve_relays
from barry.protocol.policy import Bound, Policy, Rule
from barry.sandbox.control import enter_command
from barry.sandbox.start import SandboxRequest, open_sandbox
from barry.secrets.stand_ins import StandIns
from tests.support.confined import GIT_SETTINGS, by_exec, shell
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")
RULES = "bounds: [no-secrets, mine: {description: Mine, files: {deny: [customers.csv, '**/secrets/**']}}]"
SECRET = "hunter2"
REPOSITORY = """
    git init -q; mkdir .claude src secrets; seq 30 > src/big.py; echo .env > .gitignore
    for file in a.txt .mcp.json .env.development customers.csv secrets/README.md; do echo {} > $file; done
    git add -A; git commit -qm first
    branch() {
        git switch -qc $1 main; shift
        for file in "$@"; do echo >> $file; done
        git add -f "$@"; git commit -qm "$*"
    }
    branch plain src/big.py; branch settings src/big.py .mcp.json; branch env src/big.py .env.development
    branch customers customers.csv; branch folder src/big.py secrets/README.md; branch tracks-env .env
    git switch -qc renames main; git mv .mcp.json old.json; git commit -qm renames
    git switch -q main; echo own > own.txt; git add own.txt; git commit -qm own
"""
WORK = "sed -i 2s/.*/work/ src/big.py"
HIDDEN_EDIT = f"echo {SECRET} >> .env.development"
UNTRACKED_SETTINGS = "echo {} > .claude/settings.local.json"
STATE = """
    git status --short --branch --ignored; git stash list | wc -l; git log --format='%s %T'; git ls-files --stage
    ls .git | grep -i -e rebase -e merge_ -e pick || true
    find . -name .git -prune -o -type f -print | sort | xargs cksum
"""


class Case(NamedTuple):
    command: str
    before: str = ":"
    path: str = ""
    """The one that a refusal names."""


AS_BARE = [
    Case("git diff main...plain | git apply", WORK),
    Case("git diff main...settings | git apply --exclude=.mcp.json", WORK),
    Case("git diff main...settings | git apply --check; git diff main...settings | git apply --cached"),
    Case("git format-patch --stdout main..plain | git am -q"),
    Case("git restore .", WORK),
    Case("git checkout plain -- .; git checkout-index -af; git restore --staged --source settings .mcp.json"),
    Case("git read-tree -mu plain; git rm -qrf src; git mv a.txt b.txt"),
    Case("git clean -qfdx -e .env", f"echo {SECRET} > .env; touch junk"),
    Case("git switch -q customers; git status --short; git switch -q settings; git commit -qam none || true"),
    Case("git merge -q --no-edit customers; git cherry-pick settings; git revert --no-edit HEAD"),
    Case("git switch -q plain; git switch -q -; git checkout -qb new plain", HIDDEN_EDIT),
    Case("git pull -q --rebase --autostash . plain", f"{HIDDEN_EDIT}; echo work >> a.txt"),
    Case("git stash -q; git rebase -q plain; git stash pop -q", HIDDEN_EDIT),
    Case("git stash -q; git stash pop -q", f"{WORK}; git stash -q; {HIDDEN_EDIT}"),
    Case("git stash -q; git switch -q plain; git stash pop -q", f"{HIDDEN_EDIT}; echo work >> a.txt"),
    Case("git stash -q; git stash pop -q", "echo >> .mcp.json"),
    Case("git stash -uq; test ! -e new.py; git stash pop -q", f"{UNTRACKED_SETTINGS}; touch new.py"),
    Case("git stash -uq; git stash pop -q; git add -A", f"{WORK}; git stash -q; {UNTRACKED_SETTINGS}"),
]
REFUSED = [
    Case("git apply ../settings.patch", f"git diff main...settings > ../settings.patch; {WORK}", ".mcp.json"),
    Case("git diff main...settings | git -C src -C .. apply --index", path=".mcp.json"),
    Case("bash -c 'git apply <(git diff main...renames)'", path=".mcp.json"),
    Case("git format-patch --stdout main..settings | git am", path=".mcp.json"),
    Case("git restore --source settings .", WORK, ".mcp.json"),
    Case("git checkout settings -- .", WORK, ".mcp.json"),
    Case("git checkout settings .", WORK, ".mcp.json"),
    Case("git checkout-index -af", f"{WORK}; echo >> .mcp.json", ".mcp.json"),
    Case("git read-tree -mu settings", path=".mcp.json"),
    Case("git rm -r .", path=".mcp.json"),
    Case("git mv a.txt .mcp.json src", path=".mcp.json"),
    Case("git clean -fd", f"touch junk; {UNTRACKED_SETTINGS}", ".claude/settings.local.json"),
    Case("git stash -a", f"{WORK}; echo {SECRET} > .env", ".env"),
    Case("git switch tracks-env", f"echo {SECRET} > .env", ".env"),
    Case("git switch --discard-changes env", HIDDEN_EDIT, ".env.development"),
    Case("git checkout -f env", HIDDEN_EDIT, ".env.development"),
    Case("git reset --hard env", HIDDEN_EDIT, ".env.development"),
    Case("git pull --rebase --autostash . env", f"{HIDDEN_EDIT}; echo work >> a.txt", ".env.development"),
    Case("git switch folder", path="secrets/README.md"),
    Case("git switch remote", "git remote add o .; git fetch -q o folder:remotes/o/remote", "secrets/README.md"),
    Case("git pull --no-rebase --no-edit . folder", path="secrets/README.md"),
    Case("git rebase folder", path="secrets/README.md"),
    Case("git cherry-pick main..folder", path="secrets/README.md"),
    Case("git revert -m 1 --no-edit HEAD", "git merge -q --no-edit folder", "secrets/README.md"),
    Case("git stash pop", f"{WORK}; echo >> secrets/README.md; git stash -q", "secrets/README.md"),
]


@pytest.fixture(autouse=True)
def template(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    world.identity(RULES)
    (world.root / "template").mkdir()
    shell(world, REPOSITORY, cwd=world.root / "template")


def prepare(world, cases):
    """Gives each case a repository in the workspace, and another in `twin`. Returns the script that runs them all."""
    for number, case in enumerate(cases):
        shutil.copytree(world.root / "template", world.workspace / str(number))
        shell(world, f"git status; {case.before}", cwd=world.workspace / str(number))
        write(world.bin / f"{number}.sh", case.command)
    shutil.copytree(world.workspace, world.root / "twin")
    step = f'(cd $n; git status > /dev/null; sh -e {world.bin}/$n.sh 2>&1; echo "status $?====")'
    return f"sh {write(world.bin / 'all.sh', f'for n in $(seq 0 {len(cases) - 1}); do {step}; done')}"


def states(world, cases, top):
    return {case: shell(world, STATE, cwd=top / str(number)) for number, case in enumerate(cases)}


def outputs(cases, output):
    assert SECRET not in output
    return dict(zip(cases, output.split("====\n")[:-1], strict=True))


@pytest.mark.thorough
@pytest.mark.needs_mounts
def test_a_command_that_touches_no_fixed_path_ends_as_it_does_bare(world):
    script = prepare(world, AS_BARE)
    bare = outputs(AS_BARE, shell(world, script, cwd=world.root / "twin"))
    inside = outputs(AS_BARE, *by_exec(world, commands=[script]))
    assert [it for it in (*bare.items(), *inside.items()) if not it[1].endswith("status 0")] == []
    assert states(world, AS_BARE, world.workspace) == states(world, AS_BARE, world.root / "twin")
    objects = "for folder in */; do git -C $folder cat-file --batch-all-objects --batch; done"
    count = f"{objects} | grep -ac {SECRET} || true"
    assert int(shell(world, count)) == 0 < int(shell(world, count, cwd=world.root / "twin"))


@pytest.mark.needs_mounts
def test_a_command_that_would_stop_halfway_is_refused_and_changes_nothing(world):
    script = prepare(world, REFUSED)
    before = states(world, REFUSED, world.workspace)
    inside = outputs(REFUSED, *by_exec(world, commands=[script]))
    for case, output in inside.items():
        assert output.count("was refused and changed nothing") == 1, (case, output)
        assert case.path in output
        assert "outside the session" in output
        assert not output.endswith("status 0")
    assert states(world, REFUSED, world.workspace) == before
    audited = [row for row in world.json("audit") if row["point"] == "watcher"]
    for (case, output), row in zip(inside.items(), audited, strict=True):
        assert (row["verdict"], "git " in row["subject"], case.path in row["reason"]) == ("deny", True, True)
        assert f"Denied by bound `{row['bounds'][0]}`: `git " in output
    shell(world, script, cwd=world.root / "twin")
    bare = states(world, REFUSED, world.root / "twin")
    assert [case for case in REFUSED if bare[case] == before[case]] == []


@pytest.mark.needs_mounts
def test_a_patch_from_a_parent_that_waits_for_git_to_start_is_previewed_even_outside_a_repository(world):
    write(world.workspace / ".mcp.json", "{}\n")
    write(world.workspace / "src/big.py", shell(world, "seq 30"))
    for name in ("settings", "plain"):
        patch = shell(world, f"git diff main...{name}", cwd=world.root / "template")
        write(world.bin / f"{name}.py", f"import subprocess; subprocess.run(['git', 'apply'], input={patch.encode()})")
    [output] = by_exec(world, commands=[f"python3 {world.bin}/settings.py; python3 {world.bin}/plain.py"])
    assert output.count("was refused") == 1
    assert (world.workspace / "src/big.py").read_text().endswith("\n30\n\n")


@pytest.mark.needs_mounts
def test_a_push_that_could_not_save_its_upstream_is_refused_before_it_pushes(world):
    shutil.copytree(world.root / "template", world.workspace, dirs_exist_ok=True)
    shell(world, "git init -q --bare ../tmp/remote.git; git remote add origin ../tmp/remote.git")
    world.identity("bounds: [mine: {description: Mine, files: {denyWrite: [.git/config]}}]")
    [output] = by_exec(world, "--bound", "workspace-only", commands=["git push -u origin plain; git push origin main"])
    assert "Push without `-u`" in output
    assert os.listdir(world.root / "tmp/remote.git/refs/heads") == ["main"]


@pytest.mark.needs_mounts
def test_no_search_of_the_work_tree_returns_a_denied_file_that_git_tracks(world):
    shutil.copytree(world.root / "template", world.workspace, dirs_exist_ok=True)
    shell(world, f"for file in customers.csv secrets/README.md; do echo {SECRET} > $file; done; git commit -qam real")
    shell(world, f"git switch -qc next; echo {SECRET} >> customers.csv; git commit -qam next; git switch -q main")
    searches = """
        git ls-files | xargs grep hunter
        find . -type f -print0 | xargs -0 grep hunter
        find . -type f | while read file; do grep hunter "$file"; done
        grep hunter $(git ls-files)
        git -C src grep hunter -- :/
    """
    day = f"{searches} git status --short; git switch -q next; {searches} echo work >> a.txt; git commit -qam work"
    script = f"sh {write(world.bin / 'day.sh', day)}"
    [output] = by_exec(world, commands=[script])
    assert SECRET not in output
    assert output.count("customers.csv: Permission denied") >= 8
    assert shell(world, "git status --short; git show --format=%D --name-only").split() == [
        "HEAD",
        "->",
        "next",
        "a.txt",
    ]
    assert shell(world, f"set +e; {searches}").count(f"customers.csv:{SECRET}") == 8
    history = ["git log -p -S hunter", "git -C src grep hunter HEAD -- :/", "git -C src grep hunter HEAD -- '../*.csv'"]
    *denied, narrowed = by_exec(world, commands=[*history, "git log -p -S 30 -- src"])
    assert all("Denied by bound `mine`" in output for output in denied)
    assert "+30" in narrowed


def test_a_filtered_file_in_a_denied_folder_is_not_committed_as_deleted(world):
    shutil.copytree(world.root / "template", world.workspace, dirs_exist_ok=True)
    write(world.workspace / ".git/info/attributes", "secrets/* filter=crypt")
    by_exec(world, commands=["git commit -qam work"])
    assert "secrets/README.md" in shell(world, "git ls-files")


@pytest.mark.needs_mounts
def test_an_edit_that_the_user_commits_during_the_session_is_not_reverted_and_no_longer_blocks(world):
    shutil.copytree(world.root / "template", world.workspace, dirs_exist_ok=True)
    shell(world, f"{HIDDEN_EDIT}; echo KEY={SECRET} > .env; mkfifo ../tmp/started ../tmp/committed")
    as_the_user = "cat ../tmp/started; git commit -qam mine; rm .env; echo > ../tmp/committed"
    user = threading.Thread(target=shell, args=(world, as_the_user), daemon=True)
    user.start()
    day = "echo > ../tmp/started; cat ../tmp/committed; echo b > a.txt; git commit -qam work; git switch -q tracks-env"
    [output] = by_exec(world, commands=[f"sh -e {write(world.bin / 'day.sh', day)}"])
    [warning] = output.strip().splitlines()
    assert "without your uncommitted edits" in warning
    user.join()
    assert shell(world, "git status --short; git show --format= --name-only main") == "a.txt\n"


@pytest.mark.needs_mounts
async def test_in_a_harnesss_own_sandbox_no_protection_can_be_lifted_so_git_is_refused(world):
    shutil.copytree(world.root / "template", world.workspace, dirs_exist_ok=True)
    rules = {"files.deny": (Rule("customers.csv"),), "files.denyWrite": (Rule(".mcp.json"),)}
    bounds = (Bound("mine", rules=rules),)
    policy = Policy(workspace=str(world.workspace), user_home=str(world.user_home), bounds=bounds)
    (world.home.sessions / "nests").mkdir(parents=True)
    day = "git switch -q settings; git switch -q plain; git status --short --branch; cat customers.csv"
    nested = ["bwrap", "--unshare-user", "--cap-drop", "ALL", "--dev-bind", "/", "/", "sh", "-c", day]
    async with (
        open_sandbox(
            world.home, "nests", policy, SandboxRequest(nests=True), world.environment, StandIns(policy)
        ) as sandbox,
        serve_relays(sandbox, world.home.sessions / "nests", {}, None, trio.lowlevel.checkpoint),
    ):
        python, *enter = enter_command(world.home, "nests")
        process = await trio.to_thread.run_sync(lambda: world.run(*enter, *nested, command=python, status=None))
    assert process.stdout == "## plain\n"
    assert "it would change .mcp.json" in process.stderr
    assert "customers.csv: Permission denied" in process.stderr
