"""`barry mcp`: the tool filter, the call-time guards and the shipped bags, through a real MCP client."""

import json
import os

import mcp
import pytest
import trio

from tests.support.mcp_session import mcp_session
from tests.support.world import EXAMPLES, eventually, write

SECRET = "hunter2-in-the-env-file"
LOOKUP_TOOLS = {"search_instructions", "get_instructions", "list_sessions", "get_session"}
LOOKUP_TOOLS |= {"find_actions", "begin_action", "complete_action", "get_action_run"}
FILE_TOOLS = {"read", "write", "edit", "glob", "grep"}


@pytest.fixture(autouse=True)
def project(world):
    write(world.workspace / ".env", f"API_KEY={SECRET}\n")
    write(world.workspace / "src/app.py", "API_KEY = load()\nrun()\n")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_shipped_tools_work_in_both_protocol_eras(world, mode):
    async with mcp_session(world, mode=mode) as tools:
        assert await tools.names() == FILE_TOOLS | LOOKUP_TOOLS | {"bash", "rename_session"}
        assert not (await tools.call("write", path="new/é.txt", content="one\r\ntwo\r\n")).failed
        assert not (await tools.call("edit", path="new/é.txt", old_string="two", new_string="2")).failed
        assert (world.workspace / "new/é.txt").read_bytes() == b"one\r\n2\r\n"
        assert (await tools.call("read", path="src/app.py", offset=2)).text.strip() == "run()"
        assert (await tools.call("glob", pattern="**/*.py")).text.strip() == "src/app.py"
        assert await tools.call("bash", command="echo out; echo err >&2; exit 3") == (
            "out\nerr\n\n[exit status 3]",
            True,
        )
        assert "stopped after" in (await tools.call("bash", command="sleep 30", timeout=0.2)).text
        assert (await tools.call("read", path="missing.txt")).failed
    assert (world.root / "mcp.stderr").read_text().count("covers only Barry's tools") == 1
    assert world.json("session", "list")[0]["status"] == "succeeded"


@pytest.mark.parametrize(("bounds", "leaks"), [([], True), (["--bound", "no-secrets"], False)])
async def test_a_denied_file_is_out_of_every_tools_reach(world, bounds, leaks):
    (world.workspace / "notes.txt").symlink_to(".env")
    async with mcp_session(world, *bounds) as tools:
        results = [
            await tools.call("read", path=".env"),
            await tools.call("read", path="notes.txt"),
            await tools.call("bash", command="cat .e*"),
            found := await tools.call("grep", pattern="API_KEY"),
        ]
        assert [SECRET in result.text for result in results] == [leaks] * 4
        assert "src/app.py" in found.text
        assert (".env" in (await tools.call("glob", pattern="**/*")).text) == leaks


async def test_a_tool_that_is_not_granted_is_neither_listed_nor_callable(world):
    world.run("install", EXAMPLES / "octo")
    world.identity("bags: [octo]")
    async with mcp_session(world, "--no-traits") as tools:
        assert await tools.names() == set()
        assert (await tools.call("list_issues")).failed
    async with mcp_session(world, "--no-traits", "--traits", "octo:read") as tools:
        assert await tools.names() == {"list_issues"}
        assert "readonly" in (await tools.call("create_issue", title="No")).text
    assert not (world.workspace / "issues.txt").exists()
    async with mcp_session(world, "--no-traits", "--traits", "octo") as tools:
        await tools.call("create_issue", title="Yes")
    assert (world.workspace / "issues.txt").read_text() == "Yes\n"


async def test_readonly_keeps_the_shell_for_reading(world):
    async with mcp_session(world, "--bound", "readonly") as tools:
        assert await tools.names() == {"read", "glob", "grep", "bash"} | LOOKUP_TOOLS
        assert "run()" in (await tools.call("bash", command="cat src/app.py")).text
        assert (await tools.call("bash", command="rm src/app.py")).failed
    assert (world.workspace / "src/app.py").exists()


async def test_arguments_are_checked_against_the_schema(world):
    async with mcp_session(world) as tools:
        assert "schema" in (await tools.call("read", path=["src/app.py"])).text
        assert "schema" in (await tools.call("read")).text


async def test_a_bags_code_runs_in_its_own_process_and_its_crash_fails_one_call(world):
    code = """
        import os
        from barry import tool

        @tool(access="read")
        def pid() -> int:
            "Say which process this is."
            print("noise on stdout")
            return os.getpid()

        @tool(access="read")
        def crash() -> None:
            "End the process."
            os._exit(9)
    """
    world.bag("fragile", tools=code)
    world.bag("broken", tools="def (")
    world.identity("bags: [fragile, broken]\ntraits: [fragile, broken]")
    async with mcp_session(world) as tools:
        first = int((await tools.call("pid")).text)
        assert first not in (world.json("status")["pid"], os.getpid())
        assert (await tools.call("crash")).failed
        assert int((await tools.call("pid")).text) != first
    assert "SyntaxError" in (world.root / "mcp.stderr").read_text()
    assert world.service("mcp.server")["restarts"] == 0


async def test_a_live_session_keeps_its_policy_across_an_edit_and_a_crash(world, either_layout):
    path = world.identity("bounds: [no-secrets]")
    async with mcp_session(world, mode="legacy") as tools:
        assert (await tools.call("read", path="dev.pem")).failed
        path.write_text("inherits: base\n")
        world.kill_daemon()
        with pytest.raises(mcp.MCPError):
            await tools.call("read", path="src/app.py")
        world.run("up")
        assert "no-secrets" in (await tools.call("read", path="dev.pem")).text
        assert "run()" in (await tools.call("read", path="src/app.py")).text
    assert [row["verdict"] for row in world.json("audit")] == ["deny", "deny", "allow"]
    assert world.verdict("--read", "dev.pem") == "allow"


async def test_a_sessions_token_ends_with_it(world):
    async with mcp_session(world) as tools:
        token = {"BARRY_SESSION_TOKEN": (await tools.call("bash", command="printf %s $BARRY_SESSION_TOKEN")).text}
        world.run("status", env=token)
        for command in (["use", "base"], ["approve"], ["audit"], ["down"], ["install", EXAMPLES / "octo"]):
            assert "session" in world.error(*command, env=token)
    assert "session has ended" in world.error("status", env=token)


async def test_the_instance_secret_is_refused_from_inside_a_session(world):
    async with mcp_session(world) as tools:
        result = await tools.call("bash", command=f"env -u BARRY_SESSION_TOKEN {world.barry} identity create escape")
    assert "not accepted from inside a session" in result.text


def test_a_session_whose_keeper_is_killed_is_recorded_as_failed(world):
    keeper = world.start("mcp")
    eventually(lambda: world.json("session", "list"))
    keeper.kill()
    eventually(lambda: world.json("session", "list")[0]["status"] == "failed")
    assert list(world.home.sessions.iterdir()) == []


async def test_an_approval_covers_one_call_or_one_rule_for_the_session(world, either_layout):
    world.identity("bounds: [{careful: {description: Check first, shell: {ask: [touch, mkdir]}}}]")

    async def answered(command, *answer):
        def approve():
            [waiting] = eventually(lambda: world.json("approve"))
            assert waiting["subject"] == command
            world.run("approve", waiting["id"], *answer)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, approve)
            return await tools.call("bash", command=command)

    async with mcp_session(world) as tools:
        await answered("touch once")
        assert "refused" in (await answered("touch refused", "--deny")).text
        await answered("touch always", "--session")
        await tools.call("bash", command="touch unasked")
        await answered("mkdir other-rule", "--deny")
    assert {path.name for path in world.workspace.iterdir()} == {".env", "src", "once", "always", "unasked"}
    assert "no call `abc` is waiting" in world.error("approve", "abc")


async def test_replay_shows_what_a_new_bound_would_have_broken(world):
    async with mcp_session(world) as tools:
        for command in ("cat .env", "ls", "git push -f"):
            await tools.call("bash", command=command)
    [session] = world.json("session", "list")
    assert world.json("policy", "replay") == []
    [change] = world.json("policy", "replay", "--bound", "safe-git", "--session", session["id"], "--days", "7")
    assert (change["subject"], change["was"], change["verdict"]) == ("git push -f", "allow", "deny")
    assert "2 of 3 recorded calls" in world.run("policy", "replay", "--bound", "safe-git,no-secrets").stderr
    assert len(world.json("audit")) == 3


async def test_audit_filters_follows_and_keeps_an_agents_text_inert(world):
    world.run("up")
    follower = world.start("audit", "--follow", "--denied", "--json")
    async with mcp_session(world, "--bound", "no-secrets") as tools:
        await tools.call("bash", command="echo '\x1b[2J'\ntrue")
        await tools.call("read", path="dev.pem")
    assert json.loads(follower.stdout.readline())["tool"] == "read"
    [denied] = world.json("audit", "--denied")
    assert denied.keys() >= {"time", "session", "point", "tool", "verdict", "reason"}
    assert len(world.json("audit", "--session", denied["session"][:8])) == 2
    assert world.json("audit", "--session", "nobody") == []
    shown = world.run("audit").stdout
    assert "\x1b" not in shown
    assert len(shown.splitlines()) == 2


async def test_a_huge_command_does_not_stall_another_session(world):
    huge = "echo " + "$(echo {a,b}{c,d}) " * 50_000 + "; git push -f"
    finished = []

    async def call(tools, command):
        await tools.call("bash", command=command)
        finished.append(command)

    async with mcp_session(world, "--bound", "safe-git") as one, mcp_session(world, "--bound", "safe-git") as other:
        await call(one, "true")
        await call(other, "true")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call, one, huge)
            await trio.sleep(0.05)
            await call(other, "git push -f")
    assert finished[2:] == ["git push -f", huge]


def test_garbage_gets_an_error_and_the_connection_goes_on(world):
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "bash", "arguments": {"command": "pwd"}},
    }
    ping = {"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": {}}
    done = world.run("mcp", input=f"{json.dumps(ping)}\nnot json\n{json.dumps(call)}\n")
    answers = {answer["id"]: answer for answer in map(json.loads, done.stdout.splitlines())}
    assert (answers[0]["error"]["code"], answers[None]["error"]["code"]) == (-32602, -32700)
    assert answers[1]["result"]["content"][0]["text"] == f"{world.workspace}\n"


def test_a_message_may_be_32_mebibytes_long_either_way(world):
    def fill(id, size):
        params = {"name": "fill", "arguments": {"size": size}}
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})

    tools = 'from barry import tool\n@tool(access="read")\ndef fill(size: int) -> str:\n "Fills."\n return "#" * size'
    world.bag("filler", tools=tools)
    world.identity("bags: [filler]")
    most, envelope = 32 << 20, 5000
    lines = [fill(1, 1).ljust(most), fill(2, 1).ljust(most + 1), fill(3, most), fill(4, most - envelope)]
    done = world.run("mcp", "--no-traits", "--traits", "filler", input="\n".join(lines))
    answers = {answer["id"]: answer for answer in map(json.loads, done.stdout.splitlines())}
    assert "limit of 32 MiB" in answers.pop(None)["error"]["message"]
    texts = {id: answer["result"]["content"][0]["text"] for id, answer in answers.items()}
    assert "limit of 32 MiB" in texts.pop(3)
    assert {id: text.count("#") for id, text in texts.items()} == {1: 1, 4: most - envelope}
