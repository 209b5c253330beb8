"""A day's git work ends under the default as it does bare, and what would lose work is stopped and explained."""

import pytest

from tests.support.confined import shell
from tests.support.world import write

PROJECT = "mkdir src; echo one > src/app.py; echo '{}' > .mcp.json; echo PORT=1 > .env.example"
DAY = """
remote=$(mktemp -d); git init -q --bare "$remote"; git remote add origin "$remote"; git push -qu origin main
git config user.name Ada; git switch -qc feature; echo two >> src/app.py; git commit -qam feature
git push -q --set-upstream origin feature; git status -sb; git log -1 --format=%an
echo three >> src/app.py; git stash -q; git switch -q main; git merge -q feature; git stash pop -q
git restore src/app.py; echo new > new.py; git add new.py; git restore --staged .; git branch -D feature >&2
git pull -q --rebase; git push -q; git tag v1; git push -q --tags
"""


def test_branches_remotes_and_stashes_work(compare):
    assert compare(DAY, prepare=PROJECT).output == "## feature...origin/feature\nAda\n"


@pytest.mark.parametrize(
    ("command", "bound"),
    [
        ("git restore .", "safe-git"),
        ("rm -rf ~/Documents", "workspace-only"),
        ("git config core.hooksPath hooks", "workspace-only"),
    ],
)
def test_what_would_do_harm_is_stopped_in_two_lines(world, command, bound):
    letter = write(world.user_home / "Documents/letter.txt", "Dear")
    shell(world, f"git init -q; {PROJECT}; git add -A; git commit -qm first; echo unsaved > src/app.py")

    what, remedy = world.error("exec", "--", "sh", "-c", command, status=3).splitlines()

    assert f"`{bound}`" in what
    assert "`barry " in remedy
    assert shell(world, "cat src/app.py; git config core.hooksPath || true") == "unsaved\n"
    assert letter.exists()


def test_git_rm_of_a_folder_leaves_its_ignored_env_file(world):
    write(world.workspace / "web/.env", "API_KEY=a1b2")
    shell(world, "git init -q; touch web/a; echo .env > .gitignore; git add -A; git commit -qm first")
    world.run("exec", "git", "rm", "-rq", "web")
    assert shell(world, "ls -A web") == ".env\n"
