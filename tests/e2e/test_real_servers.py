"""The reference MCP servers, with no `tools:` entries, and the official conformance suite."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.mcp_session import mcp_session
from tests.support.tiers import thorough
from tests.support.upstreams import pack_servers, serve_over_http, stdio_server
from tests.support.world import installed, new_node, write

SECRET = "hunter2-in-the-env-file"
# docs/mcp.md lists these. `server-stateless` fails only its two checks that need sampling.
NOT_RELAYED = re.compile("^elicitation-|input-required|^tasks-|server-stateless")


def npm_server(name, *arguments):
    return {"command": new_node(), "args": [str(installed(f"node_modules/.bin/{name}")), *arguments]}


async def test_server_filesystem(world):
    secret = write(world.workspace / "app/.env", SECRET)
    write(world.workspace / "a.txt", "plain")
    (world.workspace / "link").symlink_to(secret)
    pack_servers(world, server=npm_server("mcp-server-filesystem", "${workspace}"))
    readings = [
        ("read_text_file", {"path": str(secret)}),
        ("read_text_file", {"path": "link"}),
        ("read_multiple_files", {"paths": ["a.txt", "app/.env"]}),
        ("read_text_file", {"path": "link", "cwd": "/"}),
        *(("read_text_file", {"path": f"{detour}/../link"}) for detour in ("two\nlines", "http:", "file:", "x" * 5000)),
    ]
    async with mcp_session(world, "--no-traits", "--traits", "up", "--bound", "no-secrets") as tools:
        for name, arguments in [*readings, ("move_file", {"source": "app/.env", "destination": "b.txt"})]:
            assert "no-secrets" in (await tools.call(name, **arguments)).text
        assert "a.txt" in (await tools.call("list_directory", path=".")).text
        assert "a.txt" in (await tools.call("search_files", path=".", pattern="*.txt")).text
        assert not (await tools.call("edit_file", path="a.txt", edits=[{"oldText": "plain", "newText": ".env"}])).failed
    async with mcp_session(world, "--no-traits", "--traits", "up:read") as tools:
        assert len(await tools.names()) == 10
        assert (await tools.call("write_file", path="new.txt", content="")).failed
        assert not (world.workspace / "new.txt").exists()
        for name, arguments in readings:
            assert SECRET in (await tools.call(name, **arguments)).text


async def test_server_git(world):
    def git(*arguments):
        return world.run(*arguments, command="git").stdout

    git("init", "--quiet")
    for key in ("name", "email"):
        git("config", f"user.{key}", "test")
    write(world.workspace / ".env", SECRET)
    write(world.workspace / "a.txt", "plain")
    pack_servers(world, server={"command": str(installed("git-server/bin/mcp-server-git"))})
    repo = {"repo_path": str(world.workspace)}
    async with mcp_session(world, "--bound", "no-secrets", "--bound", "workspace-only") as tools:
        assert "no-secrets" in (await tools.call("git_add", **repo, files=[".env"])).text
        for pathspec in (".", "*", "*.env"):
            assert "no-secrets" in (await tools.call("git_add", **repo, files=[pathspec])).text
        assert not (await tools.call("git_add", **repo, files=["*.txt"])).failed
        exclude = write(world.workspace / ".git/info/exclude", ".env")
        assert not (await tools.call("git_add", **repo, files=["."])).failed
        exclude.unlink()
        assert not (await tools.call("git_commit", **repo, message="Ignore .env")).failed
    assert git("ls-files") == "a.txt\n"
    async with mcp_session(world, "--bound", "readonly") as tools:
        assert "Ignore .env" in (await tools.call("git_log", **repo)).text
        assert "readonly" in (await tools.call("git_add", **repo, files=[".env"])).text
    async with mcp_session(world) as tools:
        await tools.call("git_add", **repo, files=[".env"])
    assert git("ls-files") == ".env\na.txt\n"
    async with mcp_session(world, "--bound", "no-secrets") as tools:
        assert not (await tools.call("git_diff_unstaged", **repo)).failed
        write(world.workspace / ".env", f"{SECRET}2")
        assert "no-secrets" in (await tools.call("git_diff_unstaged", **repo)).text


async def test_server_everything(world):
    pack_servers(world, server=npm_server("mcp-server-everything", "stdio"))
    async with (
        mcp_session(world, env={"MY_OWN_VARIABLE": SECRET}) as tools,
        mcp_session(world, "--bound", "readonly") as reader,
    ):
        client = tools.client
        assert "hello" in (await tools.call("echo", message="hello")).text
        assert "schema" in (await tools.call("get-sum", a="one", b=2)).text
        assert SECRET not in (await tools.call("get-env")).text
        assert "image" in [part.type for part in (await client.call_tool("get-tiny-image", {})).content]
        assert (await client.call_tool("get-structured-content", {"location": "Chicago"})).structured_content
        resource = (await client.list_resources()).resources[0]
        assert (await client.read_resource(str(resource.uri))).contents
        assert (await client.get_prompt("simple-prompt")).messages
        writing = {tool.name for tool in (await client.list_tools()).tools if not tool.annotations.read_only_hint}
        assert await reader.names() == (await tools.names() - writing) | {"bash", "begin_action", "complete_action"}
        assert "readonly" in (await reader.call("toggle-simulated-logging")).text


@contextmanager
def with_credential(served):
    """The suite can't send one, so it calls a relay that adds it."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value.strip() for name, value in self.headers.items()} | served["headers"]
            with (
                suppress(OSError, httpx.HTTPError),
                client.stream(self.command, served["url"], content=body, headers=headers) as answer,
            ):
                self.send_response(answer.status_code)
                self.send_header("content-type", answer.headers.get("content-type", "text/plain"))
                self.end_headers()
                for chunk in answer.iter_raw():
                    self.wfile.write(chunk)

        do_GET = do_DELETE = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    client = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
    with client, ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}/mcp"
        relay.shutdown()


@pytest.mark.parametrize("version", [thorough("2025-11-25"), "2026-07-28"])
def test_the_conformance_suite(world, version):
    suite = [new_node(), installed("node_modules/.bin/conformance"), "server", "--requirements", version]
    pack_servers(world, server=stdio_server())
    with with_credential(serve_over_http(world, "--no-traits", "--traits", "up")) as url:
        done = subprocess.run(
            [*suite, "--url", url, "-o", "results"],
            env=world.environment,
            cwd=world.root,
            capture_output=True,
            text=True,
        )
    outcomes = {name: mark == "✓" for mark, name in re.findall(r"^([✓✗]) ([\w-]+): ", done.stdout, re.MULTILINE)}
    assert [name for name, passed in outcomes.items() if not passed and not NOT_RELAYED.search(name)] == []
    assert sum(outcomes.values()) >= 28, done.stdout + done.stderr
    checks = [
        it
        for path in world.root.glob("results/*-server-stateless-*/checks.json")
        for it in json.loads(path.read_text())
    ]
    assert all("capability" in it["id"] for it in checks if it["status"] == "FAILURE")
