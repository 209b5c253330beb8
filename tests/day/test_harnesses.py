"""Each real harness does ordinary work under the default, and keeps its memory."""

import re

import pytest

from tests.support.confined import shell
from tests.support.harnesses import REAL, Harness
from tests.support.model import use
from tests.support.tiers import thorough
from tests.support.world import write


@pytest.mark.parametrize("id", [REAL[0], *map(thorough, REAL[1:])])
def test_a_harness_edits_the_project_and_not_the_home(world, model, id):
    letter = write(world.user_home / "Documents/letter.txt", "Dear")
    shell(world, "git init -q; echo one > app.py; git add -A; git commit -qm first")
    harness = Harness(id, world, model)
    commands = ["echo two >> app.py && git status --short", "rm -r ~/Documents"]

    harness.turn(script=[*map(harness.shell, commands), "Done."])

    assert "M app.py" in model.results[0].text
    assert "barry allow --write" in model.results[1].text
    assert letter.exists()


def test_claude_code_writes_its_memory_but_not_the_users_instructions(world, model):
    folder = world.user_home / ".claude"
    project = re.sub("[^a-zA-Z0-9]", "-", str(world.workspace))
    paths = [folder / f"projects/{project}/memory/MEMORY.md", folder / "CLAUDE.md"]
    writes = [use("Write", file_path=str(path), content="Noted.") for path in paths]

    Harness("claude-code", world, model).turn(script=[*writes, "Done."])

    assert [row["subject"] for row in world.json("audit", "--denied")] == [str(paths[1])]
    assert [path.exists() for path in paths] == [True, False]
