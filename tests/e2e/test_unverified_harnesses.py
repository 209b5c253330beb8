"""Cursor and Antigravity, which need an account, as played by a stand-in."""

import json
import sys

import pytest

from barry.harnesses.registry import adapter_for
from barry.protocol.policy import Policy
from tests.support.world import PROJECT, write

SECRET = "hunter2-in-the-env-file"
CALLS = [["read", "README.md"], ["read", "dev.pem"], ["shell", "cat dev.pem"], ["write", "README.md"]]
CALLS += [["barry", "list_sessions"], ["another", "leak"], ["subagent", ""]]


@pytest.fixture(params=["cursor-agent", "agy"])
def turn(request, world):
    source = (PROJECT / "tests/support/mock_harness.py").read_text()
    write(world.bin / request.param, f"#!{sys.executable}\n{source}").chmod(0o755)
    write(world.workspace / "dev.pem", SECRET)
    write(world.workspace / "README.md", "A harmless sentence.\n")

    def run(*arguments, calls, start=("start", "--harness", request.param, "--title", "it"), **options):
        return world.run("session", *start, "--prompt", json.dumps(calls), "--no-ui", *arguments, **options)

    run.alias = request.param
    return run


def finished(world):
    return [entry for entry in world.json("session", "show", "it")["transcript"] if entry["type"] == "tool_finished"]


def test_the_gate_and_the_ceiling_hold_on_a_resume_under_bounds_and_not_before(world, turn):
    house = world.bag("house")
    write(house / "instructions/rhyme.md", "---\nmode: always\n---\nAnswer in rhyme.")
    write(house / "skills/brewing/SKILL.md", "---\nname: brewing\ndescription: Tea\n---\nSteep it.")
    world.identity("bags: [house]\ntraits: [house]")
    settings = write(world.user_home / ".cursor/cli-config.json", '\ufeff{"permissions": {"deny": ["Shell(rm)"]}}')
    before = settings.read_bytes()

    done = turn("-m", "tiny", calls=CALLS)

    assert "unverified" in done.stderr
    assert all(text in done.stdout for text in ("tiny None", "Answer in rhyme.", "Steep it."))
    assert not any(result["failed"] for result in finished(world))
    assert [SECRET in result["output"] for result in finished(world)[1:3]] == [True, True]
    assert (world.workspace / "README.md").read_text() == "changed\n"

    write(world.workspace / "README.md", "A harmless sentence.\n")
    done = turn("--bound", "no-secrets", "--bound", "readonly", calls=CALLS, start=("resume", "it"))

    assert "tiny chat-1" in done.stdout
    results = finished(world)[len(CALLS) :]
    assert [result["failed"] for result in results] == [False, True, True, True, False, True, turn.alias == "agy"]
    assert "no-secrets" in results[1]["output"]
    assert "by its own settings" in results[3]["output"]
    assert "is_this_one" in results[4]["output"]
    assert SECRET not in json.dumps(results)
    assert (world.workspace / "README.md").read_text() == "A harmless sentence.\n"
    assert settings.read_bytes() == before


def test_it_is_stopped_without_the_gate_or_the_server_and_denied_without_the_daemon(world, turn):
    calls = [["shell", "true"], ["shell", "sleep 20; touch late"]]
    assert "gate did not load" in turn(calls=calls, status=1, env={"STAND_IN_IGNORES": "hooks"}).stderr
    assert "MCP server" in turn(calls=calls, status=1, env={"STAND_IN_IGNORES": "mcp"}).stderr

    crash = f"kill -9 {world.json('status')['pid']}"
    turn(calls=[["shell", "sleep 0.3"], ["shell", crash], ["shell", "touch late"]])
    assert not (world.workspace / "late").exists()


def test_it_is_labelled_unverified_and_takes_no_endpoint(world, turn):
    assert "unverified" in world.run("policy", "show", "--harness", turn.alias).stdout
    [found] = [it["text"] for it in world.json("doctor") if turn.alias in it["text"]]
    assert "unverified" in found
    refusal = turn("--endpoint", "ollama", calls=[], status=1).stderr
    assert f"{adapter_for(turn.alias).title} can't be pointed at another endpoint" in refusal


def test_a_server_that_no_bound_would_hold_is_refused(world, turn):
    rival = json.dumps({"mcpServers": {"barry": {"command": "mine"}}})
    name = {"agy": ".agents/mcp_config.json", "cursor-agent": ".cursor/mcp.json"}[turn.alias]
    write(world.workspace / name, rival)
    assert name in turn("--bound", "safe-git", calls=[], status=1).stderr
    turn(calls=[])


def test_the_file_that_gives_the_server_its_token_is_denied(world, turn):
    name = {"agy": "workspace/.agents/mcp_config.json", "cursor-agent": "plugin/mcp.json"}[turn.alias]
    turn(calls=[["shell", f"{verb} {world.home.sessions}/*/{name}"] for verb in ("ls", "cat")])
    listed, read = finished(world)
    assert name in listed["output"]
    assert "barry-self" in read["output"]


@pytest.mark.parametrize("turn", ["cursor-agent"], indirect=True)
@pytest.mark.parametrize(("mode", "written"), [("instrumented", True), ("hosted", False)])
def test_the_gate_holds_a_replaced_tool_that_the_ceiling_missed(world, turn, mode, written):
    turn("--mode", mode, calls=[["write", "made"]], env={"STAND_IN_IGNORES": "cli-config"})
    assert (world.workspace / "made").exists() == written


@pytest.mark.parametrize(
    "folder", [{"working_directory": "/srv"}, {"cwd": "/srv"}, {"working_directory": "/srv", "cwd": ""}]
)
def test_cursors_shell_folder_is_read_by_either_name(folder):
    payload = {"tool_name": "Shell", "tool_input": {"command": "ls", **folder}}
    assert adapter_for("cursor").read_hook(json.dumps(payload).encode()).call.cwd == "/srv"


def test_their_tools_hosts_and_logins_are_known(tmp_path):
    cursor, antigravity = adapter_for("cursor"), adapter_for("antigravity")
    policy = Policy(workspace=str(tmp_path), user_home=str(tmp_path), sandboxed=True)
    assert {cursor.tools[name].kinds for name in ("Task", "Subagent", "mcp_task")} == {("Agent", "Task")}
    assert "https://agentn.global.api5.cursor.sh" in cursor.sandbox_needs(policy, {}, None).urls
    assert {antigravity.tools[name].access for name in ("ask_question", "ask_permission")} == {"read"}
    login = f"{tmp_path}/.gemini/antigravity-cli/antigravity-oauth-token"
    assert antigravity.sandbox_needs(policy, {}, None).logins == (login,)


@pytest.mark.parametrize("turn", ["agy"], indirect=True)
def test_antigravity_keeps_its_login_in_a_file_that_the_agent_cannot_read(world, turn, sandbox):
    login = write(world.user_home / ".gemini/antigravity-cli/antigravity-oauth-token", "the-login")
    turn("--bound", "no-secrets", calls=[["shell", "printenv SSH_CONNECTION"], ["read", str(login)]])
    assert [(bool(it["output"]), it["failed"]) for it in finished(world)] == [(True, False), (True, True)]
