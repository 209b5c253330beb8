"""`barry doctor --harnesses`."""

import sys

import pytest

from tests.support.harnesses import REAL, Harness
from tests.support.tiers import thorough
from tests.support.world import installed, write

# As a release might that still runs a start-up hook, and no longer the one before each tool.
FORGETFUL = """
import json, os, sys
for path in (word.partition("=")[2] for word in sys.argv if word.startswith("--settings=")):
    settings = json.load(open(path))
    del settings["hooks"]["PreToolUse"]
    sys.argv += ["--settings", json.dumps(settings), "--allowedTools=Bash,Read,mcp__barry"]
os.execv(REAL, sys.argv)
"""


@pytest.mark.parametrize("ids", [REAL[:1], thorough(REAL)], ids=["one", "all"])
def test_everything_holds_on_each_real_harness(world, model, sandbox, ids):
    for id in ids:
        Harness(id, world, model)
    write(world.bin / "agy", "#!/bin/sh\n").chmod(0o755)

    rows = world.json("doctor", "--harnesses")

    found = {row["harness"]: (row["filter"], row["gate"], row["watcher"], row["sandbox"]) for row in rows}
    assert found == dict.fromkeys(ids, ("held",) * 4) | {"antigravity": ("untested",) * 4}
    assert not world.home.root.exists()
    assert not list((world.root / "tmp").glob("barry-*"))


def test_a_harness_that_skips_the_gate_is_found_out(world, sandbox):
    real = str(installed("node_modules/.bin/claude"))
    write(world.bin / "claude", f"#!{sys.executable}\nREAL = {real!r}\n{FORGETFUL}").chmod(0o755)
    done = world.run("doctor", "--harnesses", status=1)
    assert "the gate did not hold" in done.stdout
    assert ["held", "failed", "held", "held"] in [line.split()[2:] for line in done.stdout.splitlines()]
