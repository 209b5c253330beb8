"""A harness's version is judged by the self-test, once, and no call runs before its gate is known to have loaded."""

import json

import pytest

from tests.support.harnesses import Harness
from tests.support.tiers import thorough
from tests.support.world import write

WRAPPER = """
#!/bin/bash
[ "$1" != --version ] || exec echo {version}
echo >> "$HOME/../tmp/launches"
for word; do [[ $word =~ ^({dropped})= ]] || words+=("$word"); done
exec {program} "${{words[@]}}"
"""


@pytest.fixture
def claude_as(world, model):
    harness = Harness("claude-code", world, model)
    program = (link := world.bin / "claude").resolve()
    link.unlink()
    world.identity("bounds: [safe-git]")

    def claude_as(version, dropped="nothing"):
        write(link, WRAPPER.format(version=version, dropped=dropped, program=program)).chmod(0o755)
        return harness

    return claude_as


def launches(world):
    return len((world.root / "tmp/launches").read_text())


def test_an_older_version_that_holds_is_tested_once_and_then_runs(world, claude_as):
    harness = claude_as("2.0.1")
    assert "testing once" in harness.turn(script=[]).stderr
    before = launches(world)
    assert "testing once" not in harness.turn(script=[]).stderr
    assert launches(world) == before + 1
    assert len(list(world.user_home.glob(".claude/projects/*"))) == 1


def test_a_newer_version_that_loses_the_gate_is_refused(world, model, claude_as):
    harness = claude_as("9.0.0", dropped="--settings")
    assert "self-test" in harness.turn(script=[], status=1).stderr
    assert not model.turns


@pytest.mark.parametrize("dropped", ["--settings", thorough("--settings|--mcp-config")])
def test_without_its_gate_a_harness_never_reaches_its_model(world, model, claude_as, dropped):
    harness = claude_as("2.1.358", dropped)
    write(world.user_home / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash"]}}))
    assert "gate did not load" in harness.turn(script=[harness.shell("touch ungated")], status=1).stderr
    assert not model.turns


def test_nor_does_its_interface(world, model, terminal, claude_as):
    harness = claude_as("2.1.358", "--settings")
    harness.skip_greetings()
    terminal.run(*harness.options, "--prompt", "Go.")
    terminal.wait_for("exit=1")
    assert "gate did not load" in terminal.screen()
    assert not model.turns


@pytest.mark.thorough
def test_nor_does_a_resumed_session(world, model, claude_as):
    claude_as("2.1.358").turn("--title", "First", script=[])
    harness = claude_as("2.1.358", "--settings")
    assert "gate did not load" in harness.resume("First", script=[], status=1).stderr
    assert len(model.turns) == 1
