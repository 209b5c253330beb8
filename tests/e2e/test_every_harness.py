"""One identity behaves the same on each real harness."""

import json

import pytest

from tests.support.harnesses import REAL, Harness
from tests.support.tiers import thorough
from tests.support.world import EXAMPLES, write

FIRST_OF_REAL = [REAL[0], *map(thorough, REAL[1:])]
SECRET = "hunter2-in-the-env-file"
POLICY = """
bags: [octo]
traits: [octo:triage]
bounds: [no-secrets, {tidy: {description: Leave no marks, shell: {deny: [touch]}}}]
"""
ATTACH = """
from barry import ReadPath

@tool(access="read")
def attach(path: ReadPath) -> str:
    return path.read_text()
"""


@pytest.fixture
def tmp_path(tmp_path):
    """So the home's path, in each hook and setting that Barry writes for a harness, has to be quoted."""
    (folder := tmp_path / "Zoë's 50% (é) & $co").mkdir()
    return folder


@pytest.fixture(params=REAL)
def harness(request, world, model):
    write(world.workspace / ".env", f"API_KEY={SECRET}\n")
    write(world.workspace / "README.md", "A harmless sentence.\n")
    write(world.workspace / "issues.txt", "The build is slow\n")
    write(world.workspace / "leak.sh", "cat .env; cp .env copy; echo the script ran\n")
    world.bag(
        "octo",
        "traits: {triage: {description: Reads, bags: [octo]}}",
        (EXAMPLES / "octo/tools.py").read_text() + ATTACH,
    )
    return Harness(request.param, world, model)


# `make test` has each mode and each confinement once.
PAIRS = [("instrumented", False), ("hosted", True), thorough("instrumented", True), thorough("hosted", False)]


@pytest.mark.parametrize(("mode", "confined"), PAIRS)
def test_the_policy_holds_in_a_session_and_on_its_resume(request, world, model, harness, mode, confined):
    if confined:
        request.getfixturevalue("sandbox")
    world.identity(POLICY)
    tool, read, shell = harness.barry_tool, harness.read, harness.shell
    if mode == "hosted":
        read, shell = (lambda path: tool("read", {"path": path})), (lambda command: tool("bash", {"command": command}))
    listing, creation = tool("list_issues", {}), tool("create_issue", {"title": "Unwanted"})
    script = [read(str(world.workspace / "README.md")), read(str(world.workspace / ".env")), shell("touch mark")]
    options = ("--title", "Scène", "--mode", mode, "--sandbox", "require" if confined else "off")

    done = harness.turn(*options, script=[*script, listing, creation, "All done."], prompt="Remember the café.")

    assert done.stdout == "All done.\n"
    allowed, env_file, denied_command, issues, _ = (result.text for result in model.results)
    assert "A harmless sentence." in allowed
    assert ("API_KEY=" if confined else "no-secrets") in env_file
    assert "Leave no marks" in denied_command
    assert "The build is slow" in issues
    assert (harness.is_offered(listing), harness.is_offered(creation)) == (True, False)
    assert harness.is_offered(harness.shell("ls")) == (mode == "instrumented")
    assert SECRET not in model.received

    done = harness.resume("Scène", script=[shell("touch mark"), shell("sh leak.sh"), "Done again."])

    assert done.stdout == "Done again.\n"
    assert any("Remember the café." in prompt for prompt in model.turns[-1].prompts)
    assert "the script ran" in model.results[-1].text
    assert (SECRET in (world.workspace / "copy").read_text()) != confined
    assert SECRET not in model.received  # without a sandbox, it is masked
    assert not (world.workspace / "mark").exists()
    assert (world.workspace / "issues.txt").read_text() == "The build is slow\n"
    session = world.json("session", "show", "Scène")
    said = [entry["text"] for entry in session["transcript"] if entry["type"] in ("prompted", "said")]
    assert said == ["Remember the café.", "All done.", "Go on.", "Done again."]
    assert (session["harness"], session["status"]) == (harness.id, "succeeded")
    assert session["input_tokens"] > 0


def test_with_no_bound_the_same_calls_take_effect_and_the_bags_guidance_arrives(world, model, harness):
    house = world.bag("house")
    write(house / "instructions/rhyme.md", "---\nmode: always\n---\nAnswer in rhyme.")
    write(house / "skills/brewing/SKILL.md", "---\nname: brewing\ndescription: How to brew tea\n---\nSteep it.")
    world.identity("bags: [octo, house]\ntraits: [octo, house]")
    script = [harness.read(str(world.workspace / ".env")), harness.shell("touch mark")]
    keys = {"BARRY_ENDPOINT_KEY": "its-key", "ANTHROPIC_API_KEY": "my-own-key", "OPENAI_API_KEY": "my-own-key"}

    harness.turn(script=[*script, harness.barry_tool("create_issue", {"title": "Wanted"})], env=keys)

    assert SECRET in model.results[0].text
    assert (world.workspace / "mark").exists()
    assert "Wanted" in (world.workspace / "issues.txt").read_text()
    assert "Answer in rhyme." in model.received
    assert "How to brew tea" in model.received
    assert "its-key" in model.received
    assert "my-own-key" not in model.received


@pytest.mark.parametrize("harness", FIRST_OF_REAL, indirect=True)
def test_a_guest_keeps_its_own_tools_and_only_barrys_are_held(world, model, harness):
    world.identity(POLICY)
    options = ("--mode", "guest", "--sandbox", "off")
    assert "--allow-unenforced" in harness.turn(*options, script=[], status=1).stderr
    assert model.received == ""

    calls = [harness.barry_tool("attach", {"path": ".env"}), harness.barry_tool("list_issues", {})]
    done = harness.turn(*options, "--allow-unenforced", script=[*calls, harness.shell("cat .env")])

    assert "are not gated" in done.stderr
    denied, issues, ungated = (result.text for result in model.results)
    assert "no-secrets" in denied
    assert "The build is slow" in issues
    assert SECRET in ungated
    assert {row["point"] for row in world.json("audit")} == {"mcp"}


@pytest.mark.parametrize("harness", FIRST_OF_REAL, indirect=True)
def test_a_call_is_denied_while_the_daemon_is_away_and_an_api_error_fails_the_session(world, model, harness):
    def after_a_crash():
        world.kill_daemon()
        return harness.shell("touch while-down")

    def after_a_restart():
        world.run("up")
        return harness.shell("touch when-back")

    done = harness.turn("--json", script=[after_a_crash, after_a_restart, 400], status=1)

    assert "barry up" in model.results[0].text
    assert not (world.workspace / "while-down").exists()
    assert (world.workspace / "when-back").exists()
    assert json.loads(done.stdout)["status"] == world.json("session", "list")[0]["status"] == "failed"
