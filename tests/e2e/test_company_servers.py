"""MCP servers as companies run them: behind a registered login, on older transports, forgetful, and with questions."""

import json
import sys

import httpx
import mcp
import pytest
import trio

from tests.support.mcp_session import mcp_session, over_http
from tests.support.scripted_server import ScriptedServer
from tests.support.tiers import thorough
from tests.support.upstreams import http_server, pack_servers, serve_over_http, stdio_server
from tests.support.world import eventually, write

ANY = {"type": "object"}
WITH_HEADER = ANY | {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


async def test_a_tool_with_an_unusable_schema_is_left_out_and_named_and_a_repeated_cursor_ends_the_list(world):
    bad = {
        "string_root": {"type": "string"},
        "int_type": ANY | {"properties": {"n": {"type": "int"}}},
        "far_reference": ANY | {"properties": {"n": {"$ref": "https://example.com/n.json"}}},
        "draft_3": ANY | {"$schema": "http://json-schema.org/draft-03/schema#", "required": True},
        "bad_pattern": ANY | {"properties": {"n": {"pattern": "("}}},
    }
    good = {
        "javascript": ANY | {"properties": {"word": {"type": "string", "pattern": r"^(?<w>\p{L}+)$"}}},
        "open": ANY | {"properties": {"any": True, "none": False}},
        "older": ANY | {"properties": {"pair": {"items": [{"type": "integer"}], "description": None}}},
    }
    with ScriptedServer(**bad, **good) as server:
        server.tools[-1] |= {"annotations": {"title": None, "destructiveHint": "yes"}, "icons": "x", "title": 3}
        server.tools[-1]["outputSchema"] = bad["int_type"]
        pack_servers(world, server={"url": server.url})
        async with mcp_session(world, "--no-traits", "--traits", "up") as tools:
            *_, with_booleans, decorated = listed = (await tools.client.list_tools()).tools
            assert [tool.name for tool in listed] == list(good)
            assert with_booleans.input_schema["properties"] == {"any": {}, "none": {"not": {}}}
            assert (decorated.icons, decorated.title, decorated.annotations.destructive_hint) == (None, None, None)
            assert decorated.output_schema is None
            assert server.count("tools/list") == 2
            calls = [("javascript", {"word": "é"}), ("older", {"pair": [1]})]
            calls += [("javascript", {"word": "1"}), ("older", {"pair": ["a"]}), ("int_type", {"n": 1})]
            assert [(await tools.call(name, **it)).failed for name, it in calls] == [False, False, True, True, True]
            assert server.count("tools/call") == 2
        checked = world.run("bag", "check", "up", status=None)
    for said in (checked.stdout + checked.stderr, (world.root / "mcp.stderr").read_text()):
        assert all(f"`{name}` of `up` is left out" in said for name in bad)
    assert "is sound" not in checked.stdout + checked.stderr


async def test_a_server_that_forgets_its_session_gets_a_new_handshake_and_only_a_refused_call_again(world):
    with ScriptedServer(act=ANY) as server:
        pack_servers(world, server={"url": server.url})
        async with mcp_session(world) as tools:
            for server.status_if_forgotten, server.says_why in ((404, True), (400, True), (400, False), (400, False)):
                assert await tools.call("act") == ('"done"', False)
                server.sessions.clear()
            assert await tools.call("act") == ('"done"', False)
            causes = {
                "No ticket 7": (404, {"code": -32002, "message": "No ticket 7"}),
                "The session is over": (400, {"code": -32002, "message": "The session is over"}),
                "127.0.0.1 answers 404: No such page": (404, "No such page"),
                "127.0.0.1 answers 403: Authorize this token": (403, "Authorize this token"),
            }
            for text, server.call_fails_with in causes.items():
                assert text in (await tools.call("act")).text
    assert [server.count(it) for it in ("initialize", "notifications/initialized", "tools/call")] == [5, 5, 9]


async def test_marked_arguments_are_repeated_in_headers_and_checked_against_them(world):
    with ScriptedServer(is_stateless=True, act=WITH_HEADER) as server:
        pack_servers(world, server={"url": server.url})
        served = serve_over_http(world)
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        headers = served["headers"] | {
            "mcp-protocol-version": "2026-07-28",
            "mcp-method": "tools/call",
            "mcp-name": "act",
        }

        def status_of(region, header):
            params = {"name": "act", "arguments": {"region": region}, "_meta": meta}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            sent = headers | ({"mcp-param-region": header} if header else {})
            return httpx.post(served["url"], json=call, headers=sent, trust_env=False, timeout=60).status_code

        encoded = "=?base64?WsO8cmljaA0K?="
        rows = [("eu", "eu"), ("Zürich\r\n", encoded), ("eu", "us"), ("eu", None)]
        assert [status_of(*row) for row in rows] == [200, 200, 400, 400]
    assert [it["mcp-param-region"] for method, _, it in server.served if method == "tools/call"] == ["eu", encoded]


class Answering:
    """A client's callbacks."""

    def __init__(self):
        self.asked = []
        self.options = {"elicitation_callback": self._elicit, "sampling_callback": self._sample}

    async def _elicit(self, context, params):
        self.asked.append(params.message)
        return mcp.types.ElicitResult(action="accept", content={"city": "Oslo"})

    async def _sample(self, context, params):
        self.asked.append(params.messages[0].content.text)
        return mcp.types.CreateMessageResult(role="assistant", content=mcp.types.TextContent(text="Four"), model="m")


@pytest.mark.parametrize(
    ("connect", "mode"),
    [(over_http, "legacy"), (mcp_session, "auto"), thorough(mcp_session, "legacy"), thorough(over_http, "auto")],
)
async def test_a_servers_questions_reach_the_client_unless_a_bound_denies_them(world, connect, mode):
    client, bound = Answering(), "bounds: [{quiet: {optional: true, description: No, deniedTools: [sampling]}}]"
    with ScriptedServer(is_stateless=True, travel=ANY) as stateless:
        pack_servers(world, identity=bound, older=stdio_server(), newer={"url": stateless.url})
        async with connect(world, mode=mode, **client.options) as tools:
            assert await tools.call("test_sampling", prompt="2+2?") == ("LLM response: Four", False)
            assert "Oslo" in (await tools.call("test_elicitation", message="Who?")).text
            answer = {"where": {"action": "accept", "content": {"city": "Oslo"}}}
            assert json.loads((await tools.call("travel")).text) == ["asked", answer]
        async with connect(world, "--bound", "quiet", mode=mode, **client.options) as tools:
            assert "Denied by bound `quiet`" in (await tools.call("test_sampling", prompt="Again?")).text
    assert client.asked == ["2+2?", "Who?", "Which city?"]
    rows = [(it["tool"], it["verdict"]) for it in world.json("audit") if it["tool"] in ("sampling", "elicitation")]
    assert sorted(rows) == [*[("elicitation", "allow")] * 2, ("sampling", "allow"), ("sampling", "deny")]


async def test_a_client_learns_that_the_user_has_finished_at_a_servers_url(world):
    client, heard = Answering(), []

    async def hear(message):
        heard.append((message.method, getattr(message.params, "elicitation_id", None)))

    pack_servers(world, server=stdio_server())
    async with mcp_session(world, mode="legacy", message_handler=hear, **client.options) as tools:
        assert await tools.call("sign_in") == ("Signed in.", False)
        await trio.to_thread.run_sync(eventually, lambda: ("notifications/elicitation/complete", "one") in heard)
    assert client.asked == ["Sign in"]


@pytest.mark.parametrize("where", ["server", thorough("bag"), "nowhere"])
async def test_with_host_session_each_session_has_its_own_server_and_else_no_question_goes_astray(world, where):
    setting, client, note = {"host": "session"}, Answering(), world.root / "note"
    pack_servers(
        world, manifest=setting if where == "bag" else {}, server=stdio_server(**setting if where == "server" else {})
    )
    async with (
        mcp_session(world, mode="legacy", **client.options) as one,
        mcp_session(world, mode="legacy", **client.options) as other,
        trio.open_nursery() as nursery,
    ):
        pids = {json.loads((await it.call("about")).text)["pid"] for it in (one, other)}
        nursery.start_soon(lambda: other.call("hang", note=str(note)))
        await trio.to_thread.run_sync(eventually, note.exists)
        answer = await one.call("test_elicitation", message="Who?")
        nursery.cancel_scope.cancel()
    assert (len(pids), client.asked) == ((1, []) if where == "nowhere" else (2, ["Who?"]))
    assert ("host: session" in answer.text) == (where == "nowhere")


async def test_an_sse_server_is_imported_and_works(world):
    with http_server(SSE="1") as base:
        write(
            world.user_home / ".claude.json", json.dumps({"mcpServers": {"old": {"type": "sse", "url": f"{base}/sse"}}})
        )
        world.identity("")
        world.run("import")
        async with mcp_session(world, "--traits", "imported") as tools:
            assert await tools.call("test_simple_text") == ("Simple.", False)


def test_init_leaves_out_a_server_that_the_user_gave_to_one_project(world):
    own = {"projects": {str(world.workspace): {"mcpServers": {"here": {"command": "false"}}}}}
    write(world.user_home / ".claude.json", json.dumps(own | {"mcpServers": {"mine": {"command": "true"}}}))
    world.run("init")
    assert world.json("import")["servers"] == ["here"]


def test_a_second_import_takes_only_the_servers_that_are_new(world):
    write(world.user_home / ".claude.json", json.dumps({"mcpServers": {"mine": {"command": "true"}}}))
    world.run("init")
    assert "no further MCP server" in world.error("import")
    write(world.workspace / ".mcp.json", json.dumps({"mcpServers": {"ours": {"command": "false"}}}))
    bag = world.json("import")
    assert (bag["name"], bag["servers"]) == ("imported-2", ["ours"])


async def test_a_registered_client_signs_in_where_none_can_register_itself(world):
    script = f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
    (browser := write(world.bin / "browser", script)).chmod(0o755)
    with http_server(OAUTH="1", CLIENT_SECRET="the-clients-secret") as base:
        client = {"clientId": "ours", "clientSecret": "the-clients-secret", "scope": "repo"}
        server = {"type": "remote", "url": f"{base}/mcp", "oauth": client}
        write(world.user_home / ".config/opencode/opencode.json", json.dumps({"mcp": {"hub": server}}))
        world.identity("")
        world.run("import")
        world.run("bag", "login", "imported", env={"BROWSER": str(browser)})
        httpx.post(f"{base}/expire", trust_env=False)
        async with mcp_session(world, "--traits", "imported") as tools:
            assert await tools.call("test_simple_text") == ("Simple.", False)
    assert world.files_holding("the-clients-secret") == [".barry/identities/me/.env", ".config/opencode/opencode.json"]


def test_a_bag_whose_server_is_out_of_reach_is_not_called_sound(world):
    pack_servers(world, server={"url": "http://127.0.0.1:1/mcp"})
    checked = world.run("bag", "check", "up")
    assert "`up` is checked only in part, since 1 server didn't start." in checked.stdout
    assert "`up` is sound" not in checked.stdout + world.run("doctor", status=None).stdout
