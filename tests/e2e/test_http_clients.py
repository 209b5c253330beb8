"""What Barry's own HTTP clients trust and dial, and how much its webhook takes."""

import hashlib
import hmac
import json
import sqlite3
import ssl
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from barry.policy.hosts import parse_host
from barry.protocol.daemon import GetStatus
from barry.secrets.authority import issue, make_authority
from tests.support.kernels import with_mounts
from tests.support.mcp_session import mcp_session
from tests.support.runs import add_script, ask
from tests.support.world import BARRY, eventually, write


class Service(BaseHTTPRequestHandler):
    """A page, and a Slack that answers with each of `waits` before it takes a message."""

    def do_GET(self):
        self.server.seen.append((self.headers["host"], time.monotonic()))
        self.rfile.read(int(self.headers.get("content-length", 0)))
        wait = self.server.waits.pop() if self.server.waits else None
        self.send_response(429 if wait else 200)
        self.send_header("retry-after", wait)
        self.send_header("content-length", 12)
        self.end_headers()
        self.wfile.write(b'{"ok": true}')

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def company(world, sandbox):
    """Serves wiki.example.com, on a machine whose own store alone has the company's authority."""
    authority = make_authority("company", ["wiki.example.com"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(write(world.root / "host", issue(authority, parse_host("wiki.example.com")).decode()))
    files = {
        "/etc/hosts": write(world.root / "hosts", "127.0.0.1 localhost wiki.example.com other.example.com"),
        "/etc/ssl/certs/ca-certificates.crt": write(world.root / "roots", authority.certificate.decode()),
    }
    program, *words = with_mounts(**files)
    world.run(*words, BARRY, "up", command=program)
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.socket, server.seen, server.waits = context.wrap_socket(server.socket, server_side=True), [], []
        server.host = f"wiki.example.com:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


async def test_fetch_trusts_the_systems_store_and_dials_only_an_address_that_was_judged(world, company):
    rules = {"by-name": {"allow": ["wiki.example.com"]}, "not-here": {"deny": ["127.0.0.0/8"]}}
    bounds = [{name: {"optional": True, "description": "No", "network": it}} for name, it in rules.items()]
    world.identity(f"traits: [web]\nbounds: {json.dumps(bounds)}")
    for name in rules:
        async with mcp_session(world, "--bound", name, "--sandbox", "off") as tools:
            assert "`127.0.0.1`" in (await tools.call("fetch", url=f"https://{company.host}/")).text
    assert company.seen == []
    async with mcp_session(world) as tools:
        assert await tools.call("fetch", url=f"https://{company.host}/") == ('{"ok": true}', False)
        misnamed = await tools.call("fetch", url=f"https://{company.host.replace('wiki', 'other')}/")
    assert "certificate" in misnamed.text
    assert [host for host, _ in company.seen] == [company.host]


async def test_slack_is_tried_again_when_it_says_to(world, company):
    secrets = "secrets: {SLACK_BOT_TOKEN: {in: .env}, SLACK_API_URL: {in: .env}}"
    path = world.identity(f"bags: [slack]\ntraits: [slack]\n{secrets}")
    path.with_name(".env").write_text(f"SLACK_BOT_TOKEN=xoxb-for-tests\nSLACK_API_URL=https://{company.host}")
    async with mcp_session(world) as tools:
        company.waits = [1]
        assert not (await tools.call("send_slack_message", target="#builds", text="x")).failed
        company.waits = [600]
        assert "Try again in 600 s" in (await tools.call("send_slack_message", target="#builds", text="x")).text
    (_, refused), (_, posted), _ = company.seen
    assert posted >= refused + 1


def test_a_notice_waits_for_as_long_as_slack_asks(world, company):
    add_script(world.bag("ops", "schedules: {night: {action: fail, cron: 0 0 1 1 *}}"), "fail", "exit 1")
    secrets = "secrets: {SLACK_BOT_TOKEN: {in: .env}, SLACK_API_URL: {in: .env}}"
    path = world.identity(f"bags: [ops, slack]\n{secrets}\nstatus_notify: {{tool: send_slack_message, target: a}}")
    path.with_name(".env").write_text(f"SLACK_BOT_TOKEN=xoxb-for-tests\nSLACK_API_URL=https://{company.host}")
    company.waits = [600]
    for _ in range(2):
        world.run("schedule", "run", "ops/night", status=1)
    with closing(sqlite3.connect(world.home.stores / "runs.db")) as store:
        query = "SELECT count(*) FROM notices WHERE due > ?"
        eventually(lambda: store.execute(query, [time.time() + 500]).fetchone() == (2,))
    assert len(company.seen) == 1


def test_an_event_as_large_as_github_sends_reaches_its_run(world):
    bag = world.bag("ops", "schedules: {count: {action: count, github: push}}")
    add_script(bag, "count", 'wc -c; test -z "$BARRY_ACTION_INPUTS"')
    path = world.identity("bags: [ops]\ngithub: {installationId: 1}\nsecrets: {GITHUB_WEBHOOK_SECRET: {in: .env}}")
    write(path.with_name(".env"), "GITHUB_WEBHOOK_SECRET=the-secret")
    world.run("up")
    body = b'{"installation":{"id":1},"commits":"%b"}' % (b"x" * (24 << 20))
    signature = f"sha256={hmac.new(b'the-secret', body, hashlib.sha256).hexdigest()}"
    headers = {"x-github-event": "push", "x-github-delivery": "1", "x-hub-signature-256": signature}
    url = f"{ask(world, GetStatus()).http}/webhooks/github"
    assert httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60).status_code == 202
    [run] = eventually(lambda: [it for it in world.json("action", "runs") if it["ended"]], seconds=60)
    assert run["status"] == "succeeded"
    assert str(len(body)) in world.run("action", "logs", run["id"]).stdout
