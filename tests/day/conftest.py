"""The day suite runs the same steps bare and under the identity that `barry init` makes, and compares the results."""

from typing import NamedTuple

import pytest

from tests.e2e.conftest import allowed, model, sandbox, terminal, world  # noqa: F401
from tests.support.confined import GIT_SETTINGS, shell, without_closing_line
from tests.support.internet import Internet
from tests.support.world import program, write

STATE = """
git status --short --branch --ignored; git log --all --format='%s%d'; git stash list --format=%gd; git remote
git ls-files -co --exclude-standard -z | xargs -0r cksum
"""


class Outcome(NamedTuple):
    status: int
    output: str
    state: str


@pytest.fixture(autouse=True)
def default_identity(world, sandbox):  # noqa: F811
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    world.run("init")


@pytest.fixture
def internet(world):  # noqa: F811
    program("curl", "apt install curl")
    shell(world, "git init -q; echo '.env*' > .gitignore; git add -A; git commit -qm first")
    with Internet(world.root) as internet:
        world.environment |= internet.variables
        yield internet


@pytest.fixture
def compare(world):  # noqa: F811
    """Runs the steps under Barry and then bare, each in a new project, and checks that they end alike.

    Barry goes first, so that it meets a home in which no toolchain has made its folders yet.
    """

    def compare(steps, *, prepare=""):
        script, outcomes = write(world.root / "steps.sh", steps), []
        for name in ("guarded", "bare"):
            (project := world.user_home / name / "my café").mkdir(parents=True)
            shell(world, f"git init -q; {prepare}\ngit add -A; git commit -q --allow-empty -m first", cwd=project)
            if name == "bare":
                done = world.run("-e", script, command="sh", cwd=project, status=None)
            else:
                done = world.run("exec", "--", "sh", "-e", script, cwd=project, status=None)
            assert done.returncode == 0, f"{name}: {done.stdout}{without_closing_line(done.stderr)}"
            outcomes.append(Outcome(done.returncode, done.stdout, shell(world, STATE, cwd=project)))
        assert outcomes[0] == outcomes[1]
        assert [row["subject"] for row in world.json("audit") if row["verdict"] != "allow"] == []
        return outcomes[0]

    return compare
