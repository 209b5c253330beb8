"""`bash`, and `web`, `memory`, `events` and `slack`, against a site on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import psutil
import pytest

from tests.support.mcp_session import mcp_session
from tests.support.world import eventually

PAGE = '<title>Café</title><script>hidden()</script><p>Read <a href="/next">this</a> &amp; that</p>'


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        kind, _, target = self.path[1:].partition("?")
        self.send_response({"go": 302, "loop": 302, "gone": 404}.get(kind, 200))
        self.send_header("location", unquote(target) or "/loop")
        self.send_header("content-type", "image/png" if kind == "picture" else "Text/HTML; charset=latin-1")
        self.end_headers()
        self.wfile.write(PAGE.encode("latin-1"))

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers["authorization"], message))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ok": message["channel"] == "#builds", "error": "channel_not_found"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


other_site = site


async def test_fetch_gives_a_pages_text_or_the_cause(world, site):
    async with mcp_session(world, "--traits", "web") as tools:
        assert (await tools.call("fetch", url=site.url)).text == f"Café\n\nRead this ({site.url}/next) & that"
        assert (await tools.call("fetch", url=site.url, raw=True)).text == PAGE
        for path, cause in {
            "gone": "404",
            "loop": "more than 10 times",
            "picture": "not text",
            "go?file:///etc/hosts": "can't be fetched",
        }.items():
            assert cause in (await tools.call("fetch", url=f"{site.url}/{path}")).text


@pytest.mark.parametrize(("bounds", "reached"), [([], ["/page"]), (["--bound", "one"], [])])
async def test_fetch_judges_every_redirect(world, site, other_site, bounds, reached):
    world.identity(
        f"bounds: [{{one: {{optional: true, description: No, network: {{allow: ['localhost:{site.server_port}']}}}}}}]"
    )
    async with mcp_session(world, "--traits", "web", *bounds) as tools:
        result = await tools.call("fetch", url=f"{site.url}/go?{site.url}/go?{other_site.url}/page")
    assert (len(site.seen), other_site.seen, result.failed) == (2, reached, not reached)


async def test_memory_lasts_and_belongs_to_one_identity(world):
    for name in ("other", "me"):
        world.identity("bags: [memory]\ntraits: [memory]", name)
    async with mcp_session(world) as tools:
        for text in ("The café deploys on Fridays", "Tests need Postgres"):
            await tools.call("memory_save", text=text)
    world.run("down")

    async def found(tools, query):
        return [memory["id"] for memory in json.loads((await tools.call("memory_search", query=query)).text)]

    async with mcp_session(world) as tools, mcp_session(world, "--name", "other") as other:
        assert await found(tools, 'when do we deploy "cafe*?') == [1]
        assert await found(other, "deploy") == []
        await tools.call("memory_delete", id=1)
        assert (await found(tools, "deploy"), await found(tools, "")) == ([], [2])


async def test_an_event_is_recorded_and_delivered_through_slack(world, site):
    secrets = "secrets: {SLACK_BOT_TOKEN: {in: .env}, SLACK_API_URL: {in: .env}}"
    path = world.identity(f"bags: [slack]\ntraits: [slack, events]\n{secrets}")
    path.with_name(".env").write_text(f"SLACK_BOT_TOKEN=xoxb-for-tests\nSLACK_API_URL={site.url}")
    world.run("identity", "notifier", "set", "send_slack_message", "--target", "#builds")
    async with mcp_session(world) as tools, mcp_session(world, "--bound", "no-network-write") as quiet:
        assert (
            "call `send_slack_message`, with the target `#builds`"
            in (await tools.call("record_event", text="Built")).text
        )
        assert json.loads((await tools.call("list_events")).text)[0]["text"] == "Built"
        assert "no-network-write" in (await quiet.call("send_slack_message", target="#builds", text="x")).text
        assert not (await tools.call("send_slack_message", target="#builds", text="<!channel> & co")).failed
        assert site.seen == [
            ("/chat.postMessage", "Bearer xoxb-for-tests", {"channel": "#builds", "text": "&lt;!channel&gt; &amp; co"})
        ]
        assert "channel_not_found" in (await tools.call("send_slack_message", target="#nope", text="x")).text
    world.run("identity", "notifier", "test")
    assert "test notice" in site.seen[-1][2]["text"]


async def test_a_background_command_lasts_until_it_is_killed_or_the_session_ends(world):
    async def start(tools):
        answer = await tools.call("bash", command="sleep 100 & echo $!; wait", background=True)
        log, stop = re.fullmatch(r"Started. Its output goes to (.*), and `(.*)` stops it.", answer.text).groups()
        child = psutil.Process(int(eventually(Path(log).read_text)))
        assert (await tools.call("read", path=log)).text == f"{child.pid}\n"
        return child, Path(log), stop

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    async with mcp_session(world) as tools:
        (first, _, stop), (second, log, _) = await start(tools), await start(tools)
        assert await tools.call("bash", command=stop) == ("", False)
        eventually(lambda: has_ended(first))
        assert not has_ended(second)
    eventually(lambda: has_ended(second) and not log.exists())
