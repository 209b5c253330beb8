"""What reaches Barry over HTTP from elsewhere."""

import hashlib
import hmac
import json
import re
import socket
import ssl
from contextlib import ExitStack
from urllib.parse import urlencode, urlsplit

import httpx
import pytest

from barry.actors.http.routes import API
from barry.home import INSTALLATION
from barry.protocol.daemon import GetStatus
from tests.support.runs import add_script, ask, ended, every_run
from tests.support.servers import free_port
from tests.support.world import eventually, write

SECRETS = "secrets: {GITHUB_WEBHOOK_SECRET: {in: .env}}"


@pytest.fixture
def web():
    with httpx.Client(verify=False, trust_env=False) as client:
        yield client


def test_a_device_gets_only_its_scopes_and_only_over_tls(world, web):
    port = free_port()
    assert "only on loopback" in world.error("device", "pair", status=0)
    write(world.home.settings, f"http: {{listen: '127.0.0.2:{port}'}}")
    assert "service restart http.api" in world.error("device", "pair")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    world.run("service", "restart", "http.api")
    offer, base = world.json("device", "pair", "phone", "--scope", "read,approve"), f"https://127.0.0.2:{port}"
    assert offer["url"].startswith(f"{base}/console/")
    served = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.2", port)))
    assert hashlib.sha256(served).hexdigest() == offer["fingerprint"]
    with pytest.raises(httpx.TransportError):
        web.get(f"http://127.0.0.2:{port}/console/")

    assert web.post(f"{base}/api/pair", json={"code": "AAAA"}).status_code == 401
    token = web.post(f"{base}/api/pair", json={"code": offer["code"].lower().replace("-", " ")}).json()["token"]
    assert web.post(f"{base}/api/pair", json={"code": offer["code"]}).status_code == 401
    web.headers["authorization"] = f"Bearer {token}"
    assert web.get(f"{base}/api/scopes").json() == ["approve", "read"]
    assert (
        web.post(f"{base}/api/policy/check", json={"kind": "read", "text": ".barry/secret"}).json()["verdict"] == "deny"
    )
    assert web.post(f"{base}/api/sessions/x/turns", json={"text": "Go."}).status_code == 403
    assert web.post(f"{base}/api/approvals/x", content=b"{").status_code == 400
    assert web.post(f"{base}/mcp", headers={"host": "localhost"}).status_code == 404
    assert [(it["name"], it["scopes"]) for it in world.json("device", "list")] == [("phone", ["approve", "read"])]
    assert world.files_holding(token) == []
    world.run("device", "revoke", "phone")
    assert web.get(f"{base}/api/status").status_code == 401

    code = world.json("device", "pair", "--scope", "steer")["code"]
    web.headers["authorization"] = f"Bearer {web.post(f'{base}/api/pair', json={'code': code}).json()['token']}"
    assert web.post(f"{base}/api/sessions/x/stop").json() == {"error": "there is no session `x`."}
    assert web.post(f"{base}/api/sign-out").status_code == 200
    assert web.get(f"{base}/api/scopes").status_code == 401


def test_another_origin_or_host_is_refused_and_a_stalled_client_holds_nothing_up(world, web):
    write(world.home.settings, "http: {hosts: ['https://tunnel.example']}")
    assert "no scheme" in world.error("up")
    write(world.home.settings, "http: {hosts: [Tunnel.example]}")
    world.run("up")
    base = ask(world, GetStatus()).http
    web.headers["authorization"] = f"Bearer {world.home.secret()}"
    for path in ("/api/status", "/console/"):
        assert web.get(base + path, headers={"origin": base}).status_code == 200
        for headers in ({"origin": "https://example.com"}, {"origin": "http://127.0.0.1:1"}, {"host": "example.com"}):
            assert web.get(base + path, headers=headers).status_code == 403
    assert web.get(f"{base}/api/status", headers={"host": "tunnel.example"}).status_code == 200
    assert "loopback only" in web.post(f"{base}/mcp", headers={"host": "tunnel.example"}).text
    assert web.get(f"{base}/console/%2e%2e/routes.py").status_code == 404
    with ExitStack() as stack:
        for request in (b"GET /console/style.css", b"POST /api/pair") * 20:
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(base).port)))
            stalled.sendall(request + b" HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n")
        assert web.get(f"{base}/api/decisions").json() == []


def test_a_signed_event_starts_each_matching_schedule_once_as_its_installations_identity(world, web):
    def deliver(delivery, payload, secret="works-secret", event="pull_request", as_form=False):
        text = json.dumps(payload, ensure_ascii=False)
        body = (urlencode({"payload": text}) if as_form else text).encode()
        signature = f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
        headers = {"x-github-event": event, "x-github-delivery": delivery, "x-hub-signature-256": signature}
        return web.post(f"{ask(world, GetStatus()).http}/webhooks/github", content=body, headers=headers)

    events = {"opened": "pull_request.opened", "any": "pull_request", "closed": "pull_request.closed", "push": "push"}
    entries = {name: {"action": "echo", "github": event, "inputs": {"as": name}} for name, event in events.items()}
    add_script(world.bag("ops", f"schedules: {json.dumps(entries)}"), "echo", "cat", "output_schema: {type: object}")
    for name, installation in (("home", 1), ("work", 2)):
        path = world.identity(f"bags: [ops]\ngithub: {{installationId: {installation}}}\n{SECRETS}", name)
        write(path.with_name(".env"), f"GITHUB_WEBHOOK_SECRET={name}s-secret")
    write(world.home.identities / "an-heir/identity.yaml", "inherits: work")
    world.run("up")
    opened = {"action": "opened", "installation": {"id": 2}, "title": "é $(touch hacked)"}

    assert deliver("a", opened, secret="homes-secret").status_code == 401
    assert deliver("a", opened | {"installation": {"id": 3}}).status_code == 401
    assert web.post(f"{ask(world, GetStatus()).http}/webhooks/github", json=opened).status_code == 401
    assert deliver("", opened).status_code == 400
    assert deliver("ping", {"zen": "Hello"}, event="ping").json() == {"outcome": "accepted", "runs": []}
    assert every_run(world) == []

    world.run("service", "stop", "workflows.runtime")
    answer = deliver("a", opened)
    assert answer.status_code == 202
    world.kill_daemon()
    world.run("up")
    assert deliver("a", opened).json()["outcome"] == "repeat"
    assert deliver("a new id", opened).json()["outcome"] == "repeat"
    assert deliver("another", opened, event="push").json()["outcome"] == "repeat"
    eventually(lambda: len(every_run(world)) == 2)
    runs = [ended(world, id) for id in answer.json()["runs"]]
    assert [(it.identity, json.loads(it.output)) for it in runs] == [
        ("work", opened | {"as": it}) for it in ("opened", "any")
    ]
    assert len(deliver("b", opened | {"action": "edited"}, as_form=True).json()["runs"]) == 1

    assert "--event" in world.error("schedule", "run", "push")
    assert world.json("schedule", "run", "push", "--event", "-", input='{"ref": 1}')["output"] == {
        "ref": 1,
        "as": "push",
    }
    write(path, "bounsd: []")
    assert deliver("c", opened).status_code == 503


def test_the_manual_gives_each_route_its_scopes_and_only_real_fields():
    rows = re.findall(
        r"^\| `(GET|POST) (\S+)` \|(.*?)\|(.*?)\|", (INSTALLATION / "docs/console.md").read_text(), re.MULTILINE
    )
    documented = {(method, path): (scopes, fields) for method, path, scopes, fields in rows}
    for (method, path), kind in API.items():
        scopes, fields = documented[method, path.replace(":path", "")]
        assert set(re.findall(r"`(\w+)`", scopes)) == kind.open_to - {"owner", "session"}
        assert set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", fields))) <= set(kind.__struct_fields__)
