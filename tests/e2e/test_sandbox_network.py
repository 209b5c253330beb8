"""What a script can reach from a real sandbox, through the real proxy."""

import io
import os
import signal
import subprocess
import sys
import urllib.request
import zipfile
from contextlib import suppress

import pytest

from tests.support.confined import attempts_script, by_exec, worked
from tests.support.servers import free_port
from tests.support.world import eventually, program, write

pytestmark = [pytest.mark.usefixtures("sandbox"), pytest.mark.needs_mounts]


def allow(world, *hosts):
    world.identity(f"bounds: [fenced: {{description: Stay inside, network: {{allow: {list(hosts)}}}}}]")


def test_only_the_allowed_server_is_reached_with_the_variables_or_without(world, in_session, allowed, other):
    allow(world, f"localhost:{allowed.port}")
    attempts = [f"{how} {site.url}" for site in (allowed, other) for how in ("fetch", "direct")]
    attempts_script(world.workspace / "try.py", attempts)

    assert worked(*in_session(commands=["python3 try.py"])) == attempts[:2]
    assert other.requests == []
    rows = [row for row in world.json("audit") if row["point"] == "proxy"]
    [denial] = [row for row in rows if row["verdict"] == "deny" and str(other.port) in row["subject"]]
    assert denial["bounds"] == ["fenced"]
    assert {row["tool"] for row in rows if str(allowed.port) in row["subject"]} == {"GET", "TCP"}
    assert worked(*by_exec(world, "--sandbox", "off", commands=["python3 try.py"])) == attempts


def test_no_network_leaves_the_model_and_the_sessions_own_servers(world, in_session, other):
    port = free_port()
    attempts = [
        f"fetch {other.url}",
        f"direct {other.url}",
        *(f"{how} http://localhost:{port}" for how in ("fetch", "direct")),
    ]
    attempts_script(world.workspace / "try.py", attempts)
    script = f"""
        python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &
        until curl -s --noproxy '*' -o /dev/null 127.0.0.1:{port}; do sleep 0.05; done
        python3 try.py
        kill $!
    """
    write(world.workspace / "serve.sh", script)
    assert worked(*in_session("--bound", "no-network", commands=["sh serve.sh"])) == attempts[2:]
    assert other.requests == []


def publish_packages(world, site):
    """A git repository, a wheel and an npm package, each as static pages."""
    origin = world.root / "origin"
    setup = "git init -q -b main . && git -c user.name=A -c user.email=a@b commit -qm first --allow-empty"
    origin.mkdir()
    subprocess.run(f"{setup} && git update-server-info", shell=True, cwd=origin, env=world.environment, check=True)
    files = (path for path in (origin / ".git").rglob("*") if path.is_file())
    site.pages = {f"/repo/{path.relative_to(origin / '.git')}": path.read_bytes() for path in files}
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    site.pages["/tiny-1-py3-none-any.whl"] = wheel.getvalue()
    site.pages["/simple/tiny/"] = b'<a href="/tiny-1-py3-none-any.whl">tiny</a>'
    site.pages["/tiny"] = b'{"name":"tiny","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"version":"1.2.3"}}}'


def test_curl_git_pip_and_node_reach_an_allowed_server(world, in_session, allowed):
    for name in ("curl", "node", "npm"):
        (world.bin / name).symlink_to(program(name, "apt install curl npm"))
    allow(world, f"localhost:{allowed.port}")
    publish_packages(world, allowed)
    url = allowed.url
    script = f"""
        set -e
        curl -fsS {url}/plain; curl -fsS --proxytunnel {url}/tunnel
        curl -fsS --socks5-hostname "${{http_proxy#http://}}" {url}/socks; echo
        git clone -q {url}/repo && git -C repo log --format=%s
        {sys.executable} -m pip download -q --disable-pip-version-check --index-url {url}/simple tiny && ls *.whl
        npm view --no-update-notifier --registry {url} tiny version
        node -e 'fetch("{url}").then(it => it.text()).then(console.log)' 2>/dev/null
    """
    write(world.workspace / "clients.sh", script)
    [output] = in_session(commands=["sh clients.sh"])
    assert output.split() == ["hellohellohello", "first", "tiny-1-py3-none-any.whl", "1.2.3", "hello"]
    assert {"GET", "CONNECT", "SOCKS5"} <= {row["tool"] for row in world.json("audit")}


def test_allowed_traffic_goes_on_through_the_users_proxy_whose_password_stays_outside(world, other):
    allow(world, "docs.example")
    script = "curl -s http://docs.example/page; curl -s http://evil.example/; env"
    write(world.workspace / "fetch.sh", script)
    upstream_proxy = {"http_proxy": f"http://me:hunter2@127.0.0.1:{other.port}"}
    output = world.run("exec", "--", "sh", "fetch.sh", env=upstream_proxy).stdout
    assert output.startswith("helloDenied by bound `fenced`")
    assert "hunter2" not in output
    assert other.requests == ["GET http://docs.example/page"]
    assert other.headers[0]["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="


def test_a_session_has_no_network_while_the_proxy_is_down_and_then_has_it_again(world, allowed):
    allow(world, f"localhost:{allowed.port}")
    script = f'while read -r seconds; do curl -s -m "$seconds" {allowed.url} || printf nothing; echo; done'
    write(world.workspace / "fetch.sh", script)
    session = world.start("exec", "--", "sh", "fetch.sh")

    def fetch(seconds=30):
        print(seconds, file=session.stdin, flush=True)
        return session.stdout.readline().strip()

    assert fetch() == "hello"
    proxy = world.service("egress.proxy")["pid"]
    assert proxy != world.json("status")["pid"]
    os.kill(proxy, signal.SIGKILL)
    assert fetch() == "hello"
    assert world.service("egress.proxy")["restarts"] == 1
    world.kill_daemon()
    assert fetch(0.5) == "nothing"
    world.run("up")
    assert fetch() == "hello"


def page(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/page.txt", timeout=5) as answer:
        return answer.read()
    return None


def test_the_host_reaches_a_fenced_sessions_server_only_if_it_is_published(world, other):
    write(world.workspace / "page.txt", "served")
    hidden, published = free_port(), free_port()
    for port in (hidden, published):
        serve = ("python3", "-u", "-m", "http.server", "-b", "127.0.0.1", port)
        options = ("--publish", port) if port == published else ()
        assert "Serving" in world.start("exec", "--bound", "no-network", *options, "--", *serve).stdout.readline()
    assert eventually(lambda: page(published)) == b"served"
    assert page(hidden) is None
    taken = world.error("exec", "--bound", "no-network", "--publish", other.port, "--", "true")
    assert f"can't publish port {other.port}: address already in use" in taken


UNRULY_CLIENTS = """
import os, socket, sys, urllib.parse, urllib.request
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
held = []
for sent in [b"", b"GET http://a/ HT", b"\\5", b"junk\\r\\n\\r\\n", b"GET / HTTP/1.1\\r\\nX: " + b"x" * 70_000] * 20:
    held.append(socket.create_connection((proxy.hostname, proxy.port)))
    held[-1].sendall(sent)
print(urllib.request.urlopen(sys.argv[1], timeout=20).status)
"""


def test_slow_and_malformed_requests_disturb_no_other_connection(world, allowed):
    allow(world, f"localhost:{allowed.port}")
    write(world.workspace / "unruly.py", UNRULY_CLIENTS)
    assert world.run("exec", "--", sys.executable, "unruly.py", allowed.url).stdout == "200\n"
    assert world.service("egress.proxy")["restarts"] == 0
