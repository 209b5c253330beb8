"""`tools/call` to a stdio server through `barry mcp`, guarded and audited, beside gateways that enforce nothing."""

import http.client
import itertools
import json
import shlex
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from bench.measure import Row, Target, expect, race, timed
from bench.programs.notes_server import note
from bench.rig import BARRY, Rig, free_port, peer, program

Exchange = Callable[[bytes], bytes]
"""Sends one request, and returns once all of its answer has come."""

_SERVER = program("notes_server.py")
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
_INITIALIZED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
# Given a client that is already connected, fastmcp is at its fastest.
_FASTMCP = """
import asyncio, sys
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
async def main():
    async with Client(StdioTransport(sys.argv[1], sys.argv[2:])) as client:
        await create_proxy(client).run_async(show_banner=False, log_level="ERROR")
asyncio.run(main())
"""
_SIZES = {"60 bytes": (60, 100), "100 KB": (100_000, 30)}
_ROUNDS = 15
_ids = itertools.count(1)


def request(method: str, params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}).encode()


def greeting() -> bytes:
    return request("initialize", _HELLO)


def _call(path: str, size: int) -> bytes:
    return request("tools/call", {"name": "read_note", "arguments": {"path": path, "size": size}})


def _text_in(answer: bytes) -> Any:
    """Over HTTP, it may come as an event."""
    return json.loads(answer[answer.index(b"{") :])["result"]["content"][0]["text"]


def on_stdio(rig: Rig, *command: str, **variables: str) -> Exchange:
    process = rig.start(*command, **variables)
    rig.reply_of(process, greeting())
    rig.reply_of(process, _INITIALIZED + b"\n" + request("tools/list", {}))
    return lambda body: rig.reply_of(process, body)


def _on_http(rig: Rig, port: int, *command: str) -> Exchange:
    rig.start(*command)
    for _ in range(600):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.05)
    connection = rig.stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    def post(body: bytes) -> bytes:
        connection.request("POST", "/mcp", body, headers)
        answer = connection.getresponse()
        if session := answer.getheader("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        return answer.read()

    for body in (greeting(), _INITIALIZED, request("tools/list", {})):
        post(body)
    return post


def rows(rig: Rig) -> Iterator[Row]:
    bag = {"name": "notes", "mcp": {"notes": {"command": _SERVER[0], "args": _SERVER[1:]}}}
    rig.run(BARRY, "install", "--yes", str(rig.write(rig.root / "notes/bag.yaml", json.dumps(bag)).parent))
    rig.run(BARRY, "pack", "notes")
    barry = on_stdio(rig, BARRY, "mcp", "--traits", "notes")
    expect("Barry", "a call on .env", _text_in(barry(_call(".env", 1)))[:28], "Denied by bound `no-secrets`")
    one, other = free_port(), free_port()
    by_proxy = ["--host", "127.0.0.1", "--port", str(one), "--log-level", "ERROR", "--", *_SERVER]
    by_gateway = ["--stdio", shlex.join(_SERVER), "--outputTransport", "streamableHttp", "--stateful"]
    by_gateway += ["--logLevel", "none", "--port", str(other)]
    peers = {
        "fastmcp": on_stdio(rig, peer("fastmcp/bin/python"), "-c", _FASTMCP, *_SERVER, FASTMCP_CHECK_FOR_UPDATES="off"),
        "mcp-proxy": _on_http(rig, one, peer("mcp-proxy/bin/mcp-proxy"), *by_proxy),
        "supergateway": _on_http(rig, other, peer("node_modules/.bin/supergateway"), *by_gateway),
    }
    for label, (size, calls) in _SIZES.items():
        cases = [(size, note(size))] * calls
        contenders = [
            timed(name, lambda size, send=send: send(_call("README.md", size)), cases, _text_in)  # type: ignore[misc]
            for name, send in ({f"Guarded MCP call, {label}": barry} | peers).items()
        ]
        ours, *others = race(*contenders, rounds=_ROUNDS)
        goals = {"fastmcp": 4 if size < 1000 else 3}
        yield from (Row(ours, it, Target("times better", goals.get(it.name, 1))) for it in others)
    rig.expect_audited("mcp", 1 + (_ROUNDS + 1) * sum(calls for _, calls in _SIZES.values()))
