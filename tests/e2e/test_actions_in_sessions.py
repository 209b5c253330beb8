"""Actions as an agent meets them: the index, the tools and the `/` menu."""

import json
import re

import pytest
import trio

from tests.support.harnesses import Harness
from tests.support.mcp_session import mcp_session
from tests.support.runs import add_action, add_script, ended, every_run
from tests.support.world import BARRY, write

NOTES = """
slash_command: true
command_description: "Notes: !`touch hacked`"
command_hint: "[--since=TAG]"
instructions: [house-style, absent]
preflight: {command: 'false', hint: Tag a release first.}
input_schema: {type: object, properties: {since: {type: string}}}
output_schema: {type: object, required: [notes]}
validate: {files_exist: ['${workspace}/NOTES.md']}
prompt: List the commits since ${INPUT.since}.
"""


@pytest.fixture
def bag(world):
    folder = world.bag("ops")
    world.identity("bags: [ops]")
    write(folder / "instructions/house-style.md", "---\ndescription: Style\n---\nWrite plainly.")
    add_action(folder, "release-notes", NOTES)
    add_script(folder, "touch", 'touch "$BARRY_WORKSPACE/touched"; echo touched')
    return folder


async def said(tools, tool, /, **arguments):
    result = await tools.call(tool, **arguments)
    assert not result.failed, result.text
    return json.loads(result.text)


async def test_an_inline_run_is_recorded_checked_and_fails_if_it_is_left_open(world, bag):
    add_action(bag, "broken", "prompt: {format: file, path: gone.md}")
    async with mcp_session(world) as tools:
        assert "- release-notes: Does release-notes" in tools.client.instructions
        assert [it["name"] for it in await said(tools, "find_actions", query="write the notes")] == [
            "ops:release-notes"
        ]
        assert len(await said(tools, "find_actions")) == 2
        assert "not of type" in (await tools.call("begin_action", name="release-notes", inputs={"since": 1})).text
        assert "only inline" in (await tools.call("begin_action", name="release-notes", detached=True)).text
        assert "no such run" in (await tools.call("complete_action")).text

        begun = await said(tools, "begin_action", name="release-notes", inputs={"since": "v1"})
        for part in ("Write plainly.\n\nList the commits since v1.", "Tag a release first.", "no instruction `absent`"):
            assert part in begun["instructions"]
        assert "still open" in (await tools.call("complete_action", output={})).text
        assert "NOTES.md` does not exist" in (await tools.call("complete_action", output={"notes": 1})).text

        await said(tools, "begin_action", name="release-notes")
        write(world.workspace / "NOTES.md", "")
        assert (await said(tools, "complete_action", output='{"notes": 2}'))["output"] == {"notes": 2}

        await said(tools, "begin_action", name="release-notes")
        assert (await tools.call("complete_action", error="No tags.")).failed
        left = await said(tools, "begin_action", name="release-notes")
    assert "without calling complete_action" in (await trio.to_thread.run_sync(ended, world, left["run_id"])).error
    statuses = [it["status"] for it in world.json("action", "runs")]
    assert statuses == ["failed", "failed", "succeeded", "failed"]


async def test_a_composite_hands_over_each_prompt_in_turn_and_outlasts_the_daemon(world, bag):
    add_action(bag, "think", "prompt: Think.")
    add_action(bag, "both", "prompt: Combine them.\nsteps: [{action: touch}, {action: think}]")
    async with mcp_session(world) as tools:
        first = await said(tools, "begin_action", name="both")
        assert "Think." in first["instructions"]
        (world.workspace / "touched").unlink()
        world.kill_daemon()
        world.run("up", "--isolate")
        second = await said(tools, "complete_action", output="a thought")
        assert '### touch\n"touched"\n\n### think\n"a thought"' in second["instructions"]
        assert (await said(tools, "complete_action", output="whole", run_id=first["run_id"]))["status"] == "succeeded"
    assert not (world.workspace / "touched").exists()


@pytest.mark.usefixtures("sandbox")
async def test_to_a_session_a_program_is_a_write_and_runs_within_its_bounds(world, bag):
    write(world.workspace / ".env", "hidden")
    add_script(bag, "peek", 'cat "$BARRY_WORKSPACE/.env"; true')
    add_action(bag, "think", "prompt: Think.")
    add_action(bag, "wraps", "prompt: Go.\nsteps: [{action: touch}]")
    async with mcp_session(world, "--bound", "readonly", "--bound", "no-secrets") as tools:
        for name in ("touch", "wraps"):
            assert "Denied by bound `readonly`" in (await tools.call("begin_action", name=name)).text
        assert not (world.workspace / "touched").exists()
        await said(tools, "begin_action", name="think")
        assert (await said(tools, "complete_action"))["status"] == "succeeded"
    assert [it["tool"] for it in world.json("audit", "--denied")] == ["ops:touch", "ops:wraps"]
    async with mcp_session(world, "--bound", "no-secrets") as tools:
        assert (await said(tools, "begin_action", name="peek"))["output"] == ""


async def test_a_sessions_run_holds_a_token_and_never_the_owners_authority(world, bag):
    write(world.workspace / ".env", "hidden")
    add_script(bag, "peek", 'cat "$BARRY_WORKSPACE/.env"')
    script = f'printf %s "$BARRY_SECRET" > "$BARRY_WORKSPACE/given"; {BARRY} schedule pause reaper 2>&1; true'
    add_script(bag, "steer", script, "secrets: [BARRY_SECRET]")
    owners = world.json("action", "run", "steer")
    assert "is paused" in owners["output"]
    assert (world.workspace / "given").read_text() == world.home.secret()
    async with mcp_session(world) as tools:
        assert (await said(tools, "begin_action", name="peek"))["output"] == "hidden"
        begun = await said(tools, "begin_action", name="steer", detached=True)
        assert "may not do this" in (await said(tools, "get_action_run", run_id=begun["run_id"]))["output"]
        assert (world.workspace / "given").read_text() not in ("", world.home.secret())
        assert "there is no run" in (await tools.call("get_action_run", run_id=owners["id"])).text


def test_the_command_in_a_session_needs_the_grant_too(world, bag):
    assert "no trait grants" in world.error("exec", "--no-traits", "--", BARRY, "action", "run", "touch")
    assert not (world.workspace / "touched").exists()
    assert world.run("exec", "--", BARRY, "action", "run", "touch").stdout == "touched\n"


MENUS = {
    "claude-code, over a built-in": ("claude-code", [], "/release-notes v1"),
    "claude-code, sealed": ("claude-code", ["--bound", "safe-git", "--sandbox", "off"], "/draft-notes v1"),
    "hosted claude-code": ("claude-code", ["--mode", "hosted"], "/barry:release-notes v1"),
    "pi": ("pi", ["--bound", "safe-git", "--sandbox", "off"], "/release-notes v1"),
}


@pytest.mark.parametrize(("id", "options", "typed"), MENUS.values(), ids=list(MENUS))
def test_a_slash_command_begins_the_action(world, bag, model, id, options, typed):
    harness = Harness(id, world, model)
    write(world.workspace / "NOTES.md", "")
    add_action(bag, "draft-notes", NOTES)
    begin = harness.barry_tool("begin_action", {"name": "release-notes", "inputs": {"since": "v1"}})
    harness.turn(
        *options, prompt=typed, script=[begin, harness.barry_tool("complete_action", {"output": {"notes": 1}})]
    )
    asked = " ".join(model.turns[0].prompts)
    assert f'begin_action tool with the name "{re.split("[/: ]", typed)[-2]}"' in asked
    assert "which inputs it has.\n\nv1" in asked
    assert "- touch: Does touch" in model.received
    assert [(it.status, it.output) for it in every_run(world)] == [("succeeded", '{"notes":1}')]
    assert not list(world.root.rglob("hacked"))
