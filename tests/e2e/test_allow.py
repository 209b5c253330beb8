"""`barry allow --write` opens a folder to one repository's sessions, or to all, and lifts no denial."""

import re
import shlex

import pytest

from tests.support.confined import GIT_SETTINGS, attempts_script, shell, worked
from tests.support.world import write

pytestmark = pytest.mark.usefixtures("sandbox")
BOUNDS = "bounds: [workspace-only, no-secrets, mine: {description: Mine, files: {denyWrite: ['*.lock.txt']}}]"


@pytest.fixture
def library(world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, "git init -q; git commit -q --allow-empty -m first")
    world.identity(BOUNDS)
    return write(world.user_home / "my [lib] é/code.py", "").parent


def can_write(world, folder, *, cwd=None):
    attempts_script(world.bin / "try", [f"write {folder}/code.py"])
    by_a_script = bool(worked(world.run("exec", "--", "try", cwd=cwd).stdout))
    verdict = world.verdict("--write", folder / "code.py", "--cwd", cwd or world.workspace)
    assert by_a_script == (verdict == "allow")
    return by_a_script


def test_the_command_in_a_denial_opens_the_folder_until_it_is_taken_back(world, library):
    denial = world.error("exec", "--", "touch", library / "code.py", status=3)
    assert not can_write(world, library)

    world.run(*shlex.split(re.search("`barry (allow .*)`", denial)[1]))
    assert can_write(world, library)
    assert world.json("allow") == [{"kind": "write", "value": str(library), "repository": str(world.workspace)}]
    assert f"writes in {library}" in world.run("policy", "show").stdout

    world.run("allow", "--remove", "--write", "~/my [lib] é/")
    assert not can_write(world, library)
    assert world.json("allow") == []
    audited = [row["subject"] for row in world.json("audit") if row["point"] == "owner"]
    assert audited == [f"--write {library}", f"--remove --write {library}"]


def test_it_holds_in_the_repositorys_subfolders_and_worktrees_and_with_everywhere_in_all(world, library):
    shell(world, "mkdir src ../other ../pretender; git worktree add -q ../linked; cp ../linked/.git ../pretender")
    places = [world.workspace / "src", *(world.root / name for name in ("linked", "other", "pretender"))]

    world.run("allow", "--write", library)
    assert [can_write(world, library, cwd=place) for place in places] == [True, True, False, False]
    world.run("allow", "--everywhere", "--write", library)
    assert can_write(world, library, cwd=world.root / "other")


def test_denials_hold_in_the_folder_and_git_works_there(world, library):
    shell(world, "echo sample > test.pem; git init -q; git add -A; git commit -qm first", cwd=library)
    for name in (".env", "deps.lock.txt", ".claude/settings.json"):
        write(library / name, "{}")
    protected = ["deps.lock.txt", ".claude/settings.json", ".git/config", ".git/hooks/pre-commit"]
    attempts_script(world.bin / "try", [f"read {library}/.env", *(f"write {library}/{name}" for name in protected)])
    work = (
        'cd "$1"; echo more > code.py; git config user.name Ada; git commit -qam second; echo \'{"a":1}\' > .mcp.json'
    )

    world.run("allow", "--write", library)

    assert worked(world.run("exec", "--", "try").stdout) == []
    world.run("exec", "--", "sh", "-e", write(world.bin / "work.sh", work), library)
    assert shell(world, "git show --name-only --format=%an", cwd=library).split() == ["Ada", "code.py"]
    assert not (library / ".mcp.json").exists()


@pytest.mark.parametrize("bound", ["readonly", "narrow: {description: Narrow, files: {writable: [src]}}"])
def test_a_bound_that_does_not_open_the_whole_workspace_gains_nothing(world, library, bound):
    world.identity(f"bounds: [{bound}]")
    world.run("allow", "--write", library)
    assert world.verdict("--write", library / "code.py") == "deny"


@pytest.mark.parametrize("confinement", ["require", "off"])
def test_a_session_can_not_allow_itself_anything(world, library, confinement):
    done = world.run("exec", "--sandbox", confinement, "--", world.barry, "allow", "--write", library, status=None)
    assert done.returncode
    assert world.json("allow") == []


def test_bad_input_changes_nothing(world, library):
    refusals = {
        ("--write", library, "--write", library / "code.py"): "is not a folder",
        ("--write", "/"): "would leave nothing closed",
        ("--write", world.home.identities): "Barry's home",
        ("--write", library, "--remove"): "is not allowed in",
        ("--write", ""): "name a folder",
        ("--remove",): "name a folder",
    }
    for arguments, cause in refusals.items():
        assert cause in world.error("allow", *arguments, status=None)
    assert world.json("allow", "--everywhere") == []
