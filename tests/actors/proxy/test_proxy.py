"""The proxy's protocols, on real sockets and under the real guards."""

import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
import trio

from barry.actors.enforcement.proxy.actor import serve_proxied
from barry.actors.enforcement.proxy.egress import Egress
from barry.actors.enforcement.proxy.upstream_proxy import UpstreamProxies
from barry.ipc import sockets
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.keeper import ProxySettings
from barry.protocol.policy import Bound, Policy, Rule
from tests.support.servers import Site


class UnrecordedSession:
    def __init__(self, rules):
        bound = Bound("fenced", rules={f"network.{key}": tuple(map(Rule, texts)) for key, texts in rules.items()})
        self.compiled = CompiledPolicy(Policy(workspace="/work", user_home="/home/me", bounds=(bound,)))
        self.keeper = SimpleNamespace(proxy=ProxySettings(), swaps=())

    async def judge(self, call):
        return decide_with_full_budget(self.compiled, call)

    async def authorize(self, call, tool):
        return await self.judge(call)

    def record(self, call, tool, decision):
        return decision


async def no_own_server(port):
    return None


@asynccontextmanager
async def proxied(environment=None, **rules):
    async def serve(theirs):
        with theirs, suppress(OSError):
            await serve_proxied(
                theirs, Egress(UnrecordedSession(rules), (), UpstreamProxies(environment or {}), no_own_server)
            )

    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(False)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve, theirs)
        with ours:
            yield ours


async def exchange(sent, *, finish=True, **options):
    received = b""
    async with proxied(**options) as client:
        await sockets.send_all(client, sent)
        if finish:
            client.shutdown(socket.SHUT_WR)
        with suppress(ConnectionResetError):
            while data := await sockets.receive(client, 1 << 16):
                received += data
    return received


def request(method, target, more=""):
    return f"{method} {target} HTTP/1.1\r\nHost: elsewhere\r\n{more}\r\n".encode()


@pytest.fixture
def site():
    with Site() as site:
        yield site


BAD = {
    "not HTTP": (b"\x16\x03\x01junk\r\n\r\n", b"HTTP/1.1 400"),
    "a path for a URL": (request("GET", "/"), b"HTTP/1.1 400"),
    "a user in the URL": (request("GET", "http://a@b/"), b"HTTP/1.1 400"),
    "no port": (request("CONNECT", "a"), b"HTTP/1.1 400"),
    "too large a port": (request("CONNECT", "a:70000"), b"HTTP/1.1 400"),
    "SOCKS with no method in common": (b"\5\1\2", b"\5\xff"),
    "SOCKS BIND": (b"\5\1\0\5\2\0\1", b"\5\0\5\7"),
    "SOCKS to a denied host": (b"\5\1\0\5\1\0\3\1a\0P", b"\5\0\5\2"),
}


@pytest.mark.parametrize(("sent", "answer"), BAD.values(), ids=list(BAD))
async def test_a_bad_request_is_refused(sent, answer):
    assert (await exchange(sent, allow=[])).startswith(answer)


@pytest.mark.parametrize(("size", "status"), [(64 << 10, b"403"), ((64 << 10) + 1, b"431"), (1 << 17, b"431")])
async def test_a_head_may_be_64_kibibytes_long(size, status):
    padding = "x" * (size - len(request("GET", "http://a/", "X: \r\n")))
    assert (await exchange(request("GET", "http://a/", f"X: {padding}\r\n"), allow=[]))[9:12] == status


async def test_a_slow_request_is_given_up_on(autojump_clock):
    autojump_clock.autojump_threshold = 0.05
    assert (await exchange(b"GET http://a/ HT", finish=False, allow=[])).startswith(b"HTTP/1.1 408")


async def test_each_request_on_a_connection_is_judged(site):
    sent = request("GET", site.url) + request("POST", f"{site.url}/git-upload-pack") + request("POST", site.url)
    received = await exchange(sent, denyWrite=["true"])
    assert received.count(b"hello") == 2
    assert b"403 Denied by bound `fenced`" in received
    assert site.requests == ["GET /", "POST /git-upload-pack"]
    assert site.headers[0]["Host"] == f"127.0.0.1:{site.port}"


async def test_a_tunnel_carries_early_bytes_and_an_answer_after_a_half_close(site):
    sent = request("CONNECT", f"127.0.0.1:{site.port}") + request("GET", "/")
    assert (await exchange(sent, allow=["localhost"])).endswith(b"hello")


@pytest.mark.parametrize(
    ("rules", "reached"),
    [
        ({"allow": ["a.example"]}, False),
        ({"allow": ["a.example", "127.0.0.1"]}, True),
        ({"deny": ["127.0.0.0/8"]}, False),
    ],
)
async def test_the_address_behind_a_name_is_judged_too(site, monkeypatch, rules, reached):
    async def resolve(*_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(trio.socket, "getaddrinfo", resolve)
    assert (b"403" in (await exchange(request("GET", f"http://a.example:{site.port}"), **rules))[:12]) != reached
    assert bool(site.requests) == reached


async def test_a_tunnel_goes_on_through_an_upstream_proxy(site):
    received = await exchange(
        request("CONNECT", "A.example:22"), environment={"HTTPS_PROXY": site.url}, allow=["a.example"]
    )
    assert received.endswith(b"\r\n\r\nthe server speaks first")
    assert site.requests == ["CONNECT a.example:22"]


async def test_a_server_that_does_not_read_holds_the_client_back():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with proxied(allow=["localhost"]) as client:
            await sockets.send_all(client, request("CONNECT", f"127.0.0.1:{listener.getsockname()[1]}"))
            assert b" 200 " in await sockets.receive(client, 100)
            with trio.move_on_after(1) as waiting:
                await sockets.send_all(client, bytes(64 << 20))
            listener.close()
    assert waiting.cancelled_caught
