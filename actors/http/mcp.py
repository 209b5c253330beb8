"""`/mcp`: streamable HTTP, relayed to the session's own socket, where every call is judged.

It keeps nothing between requests, so a client notices nothing of a restart but the calls that were in flight.
"""

import base64
import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import urlsplit

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from barry.home import Home, socket_address
from protocol import jsonrpc
from protocol.framing import MAX_MESSAGE, LineReader

_LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")
_GREETING_SECONDS = 10
_QUIET_SECONDS = 3  # a client gives up on a response that shows no sign of life
_STATUS = {jsonrpc.METHOD_NOT_FOUND: 404}
_NAME_KEYS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_LISTEN = jsonrpc.request("listen", "initialize", {})


class McpEndpoint:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._in_flight: dict[tuple[str, jsonrpc.Id], trio.CancelScope] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, sender = Request(scope, receive), scope["sender"]
        if sender.kind != "session":
            raise HTTPException(403, "/mcp takes a session's token. `barry mcp --http` opens a session and prints one.")
        origin = request.headers.get("origin", "//localhost")
        if not {urlsplit(origin).hostname, request.url.hostname} <= set(_LOCAL_HOSTS):
            raise HTTPException(403, "Only a client on this machine may call.")
        with suppress(ClientDisconnect):
            line = _LISTEN if request.method == "GET" else await _body(request)
            if response := await self._serve(request, line, send):
                await response(scope, receive, send)

    async def _serve(self, request: Request, line: bytes, send: Send) -> Response | None:
        """Returns the response, unless it has been streamed."""
        session = request.scope["sender"].id + request.headers.get("mcp-session-id", "")
        try:
            message = jsonrpc.decode(line)
            params = message.parameters()
            if message.method is None or message.id is None:
                if message.method == "notifications/cancelled" and (
                    call := self._in_flight.get((session, params["requestId"]))
                ):
                    call.cancel()
                return Response(status_code=202)
            is_stateless = jsonrpc.VERSION_KEY in (params.get("_meta") or {})
            if mistake := _mistake(request, message.method, params, is_stateless):
                return _json(jsonrpc.error(message.id, mistake.code, mistake.message, mistake.data), 400)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            return _json(jsonrpc.error(None, jsonrpc.PARSE_ERROR, f"this can't be read: {error}"), 400)
        stream = _EventStream(send)
        try:
            async with trio.open_nursery() as nursery:
                self._in_flight[session, message.id] = nursery.cancel_scope
                nursery.start_soon(_cancel_on_disconnect, request, nursery.cancel_scope)
                answer = await self._exchange(request, line, stream)
                nursery.cancel_scope.cancel()
                if not stream.started:
                    failed = jsonrpc.decode(answer).error if is_stateless else None
                    response = _json(answer, _STATUS.get(failed.code, 200) if failed else 200)
                    if message.method == "initialize":  # a client opens no stream for notifications without one
                        response.headers["mcp-session-id"] = secrets.token_hex(16)
                    return response
                with trio.CancelScope(shield=True):
                    await stream.event(answer)
        except* (OSError, trio.BrokenResourceError, trio.TooSlowError):
            await stream.event(
                jsonrpc.error(
                    message.id, jsonrpc.INTERNAL_ERROR, "Barry restarted, and this call may or may not have run."
                )
            )
        finally:
            self._in_flight.pop((session, message.id), None)
        await stream.close()
        return None

    async def _exchange(self, request: Request, line: bytes, stream: "_EventStream") -> bytes:
        """Streams the notifications, and returns the answer. A GET has none, and goes on for ever."""
        with socket_address(self._home.session_socket(request.scope["sender"].id, "mcp")) as address:
            daemon = await trio.open_unix_socket(address)
        async with daemon, aclosing(_lines(daemon)) as lines:
            with trio.fail_after(_GREETING_SECONDS):
                await daemon.receive_some()
            await daemon.send_all(b"%b\n%b\n" % (request.scope["credential"].encode(), line.replace(b"\n", b" ")))
            async for reply in lines:
                if reply and jsonrpc.decode(reply).method is None:
                    if request.method == "POST":
                        return reply
                    reply = b""
                await stream.event(reply)
        raise ConnectionError


class _EventStream:
    def __init__(self, send: Send) -> None:
        self._send = send
        self.started = False

    async def event(self, data: bytes) -> None:
        """With no data, only a sign of life."""
        await self._body(
            b"event: message\ndata: %b\n\n" % data.replace(b"\r", b" ").strip() if data else b": ping\n\n", True
        )

    async def close(self) -> None:
        await self._body(b"", False)

    async def _body(self, body: bytes, more: bool) -> None:
        if not self.started:
            self.started, headers = True, [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


async def _lines(stream: trio.SocketStream) -> AsyncGenerator[bytes]:
    """With an empty one whenever it has been quiet for a while."""
    reader = LineReader(2 * MAX_MESSAGE)
    while True:
        with trio.move_on_after(_QUIET_SECONDS) as quiet:
            if not (data := await stream.receive_some(1 << 18)):
                return
            reader.feed(data)
        for line in [b""] if quiet.cancelled_caught else iter(reader.take, None):
            yield line


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) >= MAX_MESSAGE:
            raise HTTPException(413, "The message is over Barry's limit of 32 MiB.")
    return bytes(body)


async def _cancel_on_disconnect(request: Request, scope: trio.CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


def _mistake(request: Request, method: str, params: dict[str, Any], is_stateless: bool) -> jsonrpc.Error | None:
    """A proxy may route or filter on these headers, so they must agree with the body."""
    version = request.headers.get("mcp-protocol-version")
    if not is_stateless and (version is None or version in jsonrpc.HANDSHAKE_VERSIONS or request.method == "GET"):
        return None
    meta = params.get("_meta") or {}
    if not is_stateless:
        return jsonrpc.envelope_mistake({jsonrpc.VERSION_KEY: version})
    expected = {"mcp-protocol-version": meta[jsonrpc.VERSION_KEY], "mcp-method": method}
    expected |= {"mcp-name": params.get(_NAME_KEYS[method])} if method in _NAME_KEYS else {}
    for name, value in expected.items():
        given = request.headers.get(name, "").strip()
        encoded = re.fullmatch(r"=\?base64\?(.*)\?=", given)
        if (base64.b64decode(encoded[1]).decode() if encoded else given) != value:
            return jsonrpc.Error(jsonrpc.HEADER_MISMATCH, f"the {name} header doesn't match the body")
    return jsonrpc.envelope_mistake(meta)


def _json(body: bytes, status: int) -> Response:
    return Response(body, status, {"cache-control": "no-store"}, "application/json")
