"""Upstream MCP servers, behind a bag."""

import json
import sys
from contextlib import AsyncExitStack

import httpx
import mcp
import psutil
import pytest
import trio

from tests.support.mcp_session import mcp_session, over_http
from tests.support.tiers import thorough
from tests.support.upstreams import PROGRAM, http_server, pack_servers, serve_over_http, stdio_server
from tests.support.world import eventually, write


async def about(tools, **arguments):
    return (await tools.client.call_tool("about", arguments)).structured_content


async def until(condition):
    await trio.to_thread.run_sync(eventually, condition)


WAYS = [(mcp_session, "legacy"), (over_http, "auto"), thorough(mcp_session, "auto"), thorough(over_http, "legacy")]


@pytest.mark.parametrize(("connect", "mode"), WAYS)
async def test_progress_cancellation_changes_and_a_restart(world, connect, mode):
    pack_servers(world, server=stdio_server())
    heard, progress, note = [], [], world.root / "note"

    async def hear(message):
        heard.append(getattr(message, "method", ""))

    async def advance(done, total, message):
        progress.append(done)

    async with connect(world, mode=mode, message_handler=hear) as tools, AsyncExitStack() as listening:
        await tools.names()
        await tools.client.call_tool("test_tool_with_progress", {}, progress_callback=advance)
        assert progress == [0, 50, 100]
        assert (await tools.client.call_tool("test_image_content", {})).content[0].mime_type == "image/png"
        assert (await about(tools, a=[1]))["given"] == {"a": [1]}

        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: tools.call("hang", note=str(note)))
            await until(note.exists)
            nursery.cancel_scope.cancel()
        await until(lambda: note.read_text() == "cancelled")

        watched = "test://watched-resource"
        if mode == "auto":
            await listening.enter_async_context(
                tools.client.listen(tools_list_changed=True, resource_subscriptions=[watched])
            )
        else:
            await tools.client.session.send_request(
                mcp.types.SubscribeRequest(params=mcp.types.SubscribeRequestParams(uri=watched)), mcp.types.EmptyResult
            )
        await tools.call("grow")
        await until(lambda: {"notifications/tools/list_changed", "notifications/resources/updated"} <= set(heard))
        assert await tools.call("newcomer") == ("New.", False)
        await listening.aclose()

        world.kill_daemon()
        world.run("up")
        assert await tools.call("test_simple_text") == ("Simple.", False)


async def test_a_misbehaving_server_fails_one_call_with_the_cause(world):
    pack_servers(world, manifest={"timeout": 2}, server=stdio_server(), absent={"command": "no-such-server"})
    async with mcp_session(world) as tools:
        first = (await about(tools))["pid"]
        assert await tools.call("junk") == ("Done.", False)
        assert "printed a line that is not MCP" in world.home.log("mcp.server").read_text()
        assert (await about(tools))["pid"] == first
        assert "exited with status 3: Error: out of widgets" in (await tools.call("crash")).text
        assert "no answer within 2 s" in (await tools.call("hang", note=str(world.root / "note"))).text
        assert await tools.call("test_simple_text") == ("Simple.", False)
    assert "`no-such-server`: No such file" in world.service("mcp.server")["health"]
    assert "no-such-server" in world.error("bag", "check", "up")


async def test_a_server_killed_as_it_starts_is_reported_until_a_call_starts_it_again(world):
    server, doomed = stdio_server(), write(world.root / "doomed", "")
    words = ["-c", 'test -e "$0" && kill -9 $$; exec "$@"', str(doomed), server["command"], *server["args"]]
    pack_servers(world, server={"command": "sh", "args": words})
    async with mcp_session(world) as tools:
        assert "killed by signal 9" in (await tools.call("test_simple_text")).text
        doomed.unlink()
        assert "killed by signal 9" in world.service("mcp.server")["health"]
        with trio.fail_after(60):
            while (await tools.call("test_simple_text")).text != "Simple.":  # noqa: ASYNC110 (its starts back off)
                await trio.sleep(0.1)
        assert world.service("mcp.server")["health"] == "ok"


async def test_a_server_that_keeps_failing_is_started_less_and_less_often(world):
    starts = world.root / "starts"
    pack_servers(world, server={"command": "sh", "args": ["-c", f"echo >> '{starts}'; exit 1"]})
    async with mcp_session(world) as tools:
        for _ in range(40):
            assert "exited with status 1" in (await tools.call("anything")).text
    assert 2 <= len(starts.read_text()) < 10


async def test_names_that_collide_or_are_too_long_get_stable_aliases_and_bounds_match_the_real_one(world):
    world.bag("twin", f"mcp: {json.dumps({'s': stdio_server()})}")
    pack_servers(
        world,
        identity="bounds: [{no: {optional: true, description: No, deniedTools: ['a_name_*_70c']}}]",
        server=stdio_server(),
    )
    async with mcp_session(world) as one, mcp_session(world, "--bound", "no") as other:
        [alias] = (name for name in await one.names() if name.startswith("a_name"))
        assert len(f"mcp__barry__{alias}") <= 64
        assert await one.call(alias) == ("Long.", False)
        assert "Denied by bound `no`" in (await other.call(alias)).text
    world.run("pack", "twin")
    async with mcp_session(world, "--traits", "twin") as tools:
        assert {name for name in await tools.names() if "about" in name} == {"up_about", "twin_about"}
        assert (await tools.client.get_prompt("twin_test_simple_prompt")).messages[0].content.text == "A prompt."
        assert (await tools.client.read_resource("test://template/7/data")).contents[0].text == "test://template/7/data"


@pytest.mark.parametrize(("bounds", "readable"), [([], True), (["--bound", "no-secrets"], False)])
async def test_resources_answer_to_the_file_rules_and_the_grant(world, bounds, readable):
    secret, plain = write(world.root / "shared/.env", "hunter2"), write(world.root / "shared/a.txt", "plain")
    pack_servers(world, server=stdio_server(env={"SHARED_FOLDER": str(secret.parent)}))
    async with mcp_session(world, *bounds) as tools, mcp_session(world, "--no-traits") as ungranted:
        listed = [str(it.uri) for it in (await tools.client.list_resources()).resources]
        assert (plain.as_uri() in listed, secret.as_uri() in listed) == (True, readable)
        assert (await tools.client.read_resource(plain.as_uri())).contents[0].text == "plain"
        if readable:
            assert (await tools.client.read_resource(secret.as_uri())).contents[0].text == "hunter2"
        else:
            with pytest.raises(mcp.MCPError, match="no-secrets"):
                await tools.client.read_resource(secret.as_uri())
        with pytest.raises(mcp.MCPError, match="no granted bag"):
            await ungranted.client.read_resource(plain.as_uri())


async def test_each_server_gets_only_its_own_secrets(world):
    declared = "secrets: {ONE: {in: .env}, TWO: {in: .env}, OTHER: {in: .env}}"
    servers = {name: stdio_server(env={"KEY": f"${{secret:{name.upper()}}}"}) for name in ("one", "two")}
    pack_servers(world, manifest={"secrets": ["ONE", "TWO"]}, identity=declared, **servers)
    write(world.home.identities / "me/.env", "ONE=first-value\nTWO=second-value\nOTHER=third-value")
    async with mcp_session(world) as tools:
        variables = json.loads((await tools.call("one_about")).text)["variables"]
    assert {name: value for name, value in variables.items() if "secret" in value} == dict.fromkeys(
        ("KEY", "ONE"), "[secret:ONE]"
    )


@pytest.mark.thorough
@pytest.mark.new_interpreters
def test_twenty_sessions_share_one_process(world):
    pack_servers(world, server=stdio_server())
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "about"}}
    sessions = [world.start("mcp") for _ in range(20)]
    for session in sessions:
        print(json.dumps(call), file=session.stdin, flush=True)
    pids = {json.loads(session.stdout.readline())["result"]["structuredContent"]["pid"] for session in sessions}
    children = psutil.Process(world.json("status")["pid"]).children()
    assert [child.pid for child in children if child.cmdline() == PROGRAM] == list(pids)
    assert [it["status"] for it in world.json("session", "list")] == ["running"] * 20


async def test_a_server_that_uses_the_workspace_is_shared_per_workspace(world):
    pack_servers(world, server=stdio_server(env={"PLACE": "${workspace}"}))
    async with mcp_session(world) as here, mcp_session(world, "--cwd", str(world.bin)) as there:
        assert [(await about(it))["variables"]["PLACE"] for it in (here, there)] == [
            str(world.workspace),
            str(world.bin),
        ]


async def test_an_http_server_gets_its_header_secret(world):
    with http_server(REQUIRED_TOKEN="the-right-token") as base:
        server = {"url": f"{base}/mcp", "headers": {"Authorization": "Bearer ${secret:TOKEN}"}}
        pack_servers(world, manifest={"secrets": ["TOKEN"]}, identity="secrets: {TOKEN: {in: .env}}", server=server)
        world.run("secret", "set", "TOKEN", input="the-wrong-token")
        async with mcp_session(world) as tools:
            assert "wants credentials (401)" in (await tools.call("about")).text
        world.run("secret", "set", "TOKEN", input="the-right-token")
        progress = []

        async def advance(done, total, message):
            progress.append(done)

        async with mcp_session(world) as tools:
            assert (await about(tools))["headers"]["authorization"] == "Bearer [secret:TOKEN]"
            await tools.client.call_tool("test_tool_with_progress", {}, progress_callback=advance)
        assert progress == [0, 50, 100]
    assert world.files_holding("the-right-token") == [".barry/identities/me/.env"]


@pytest.mark.thorough
async def test_oauth_is_per_identity_and_an_expired_token_is_refreshed_once(world):
    browser = write(
        world.bin / "browser", f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
    )
    browser.chmod(0o755)
    with http_server(OAUTH="1") as base, httpx.Client(base_url=base, trust_env=False, timeout=30) as http:
        assert "bag login docs" in world.run("install", f"{base}/mcp", "--as", "docs").stderr
        for name in ("other", "me"):
            world.identity("bags: [docs]\ntraits: [docs]", name)
        async with mcp_session(world) as one, mcp_session(world) as two, mcp_session(world) as three:
            assert "barry --name me bag login docs" in (await one.call("test_simple_text")).text
            world.run("bag", "login", "docs", env={"BROWSER": str(browser)})
            assert await one.call("test_simple_text") == ("Simple.", False)
            http.post("/expire")
            results = []

            async def call(tools):
                results.append(await tools.call("test_simple_text"))

            async with trio.open_nursery() as nursery:
                for tools in (one, two, three):
                    nursery.start_soon(call, tools)
        assert results == [("Simple.", False)] * 3
        assert http.get("/counts").json() == {"authorization_code": 1, "refresh_token": 1}
        async with mcp_session(world, "--name", "other") as tools:
            assert "needs a login" in (await tools.call("test_simple_text")).text
    assert world.files_holding("oauth-access") == world.files_holding("oauth-refresh") == []


async def test_a_server_that_is_down_fails_with_the_cause(world):
    pack_servers(world, server={"url": "http://127.0.0.1:1/mcp"})
    async with mcp_session(world, "--no-traits", "--traits", "up") as tools:
        assert "127.0.0.1 can't be reached" in (await tools.call("anything")).text


def test_a_url_that_is_no_server_is_not_installed(world):
    with http_server() as base:
        assert "neither a git repository" in world.error("install", f"{base}/page")
    assert "can't be reached" in world.error("install", f"{base}/mcp")


def test_the_http_endpoint_takes_only_a_sessions_token_from_this_machine(world):
    served = serve_over_http(world)

    def post(content=b'{"jsonrpc": "2.0",\n"id": 1, "method": "ping"}', **headers):
        return httpx.post(served["url"], content=content, headers=served["headers"] | headers, trust_env=False)

    assert post().json()["result"] == {}
    assert post(Authorization=f"Bearer {world.home.secret()}").status_code == 403
    assert post(origin="https://example.com").status_code == 403
    assert post(origin="http://[").status_code == 403
    assert post(b"[junk").status_code == 400
    largest = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'.ljust(32 << 20)
    assert post(largest).json()["result"] == {}
    assert post(largest + b" ").status_code == 413
