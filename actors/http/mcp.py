"""`/mcp`: streamable HTTP, relayed to the session's own socket, where every call is judged.

It keeps nothing between requests, so a client notices nothing of a restart but the calls that were in flight.
"""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import msgspec
import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from barry.actors.http.admission import read_body
from barry.bags import parameter_headers
from barry.home import Home, socket_address
from barry.protocol import jsonrpc
from barry.protocol.framing import MAX_MESSAGE, LineReader, ProtocolError

_GREETING_SECONDS = 10
_QUIET_SECONDS = 3  # a client gives up on a response that shows no sign of life
_INTERRUPTED = "Barry restarted, and this call may or may not have run."
_NAME_KEYS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_LISTEN = jsonrpc.request("listen", "initialize", {})


class McpEndpoint:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._in_flight: dict[tuple[str, jsonrpc.Id], trio.CancelScope] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if scope["sender"].kind != "session":
            raise HTTPException(403, "/mcp takes a session's token. `barry mcp --http` opens a session and prints one.")
        with suppress(ClientDisconnect):
            line = _LISTEN if request.method == "GET" else await read_body(request, MAX_MESSAGE)
            if response := await self._serve(request, line, _EventStream(send)):
                await response(scope, receive, send)

    async def _serve(self, request: Request, line: bytes, stream: "_EventStream") -> Response | None:
        """Returns the response, unless it has been streamed."""
        client = request.scope["sender"].id + request.headers.get("mcp-session-id", "")
        try:
            message = jsonrpc.decode(line)
            if message.method is None or message.id is None:
                self._handle_notification(client, message)
                if message.method is None:
                    await self._pass_answer_on(request, line)
                return Response(status_code=202)
            if invalid := _header_error(request, message):
                return _json(jsonrpc.error(message.id, invalid.code, invalid.message, invalid.data), 400)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            return _json(jsonrpc.error(None, jsonrpc.PARSE_ERROR, f"this can't be read: {error}"), 400)
        answer = await self._answer(request, line, (client, message.id), stream)
        if answer and not stream.started:
            return _whole_response(message, answer)
        if answer:
            await stream.event(answer)
        await stream.close()
        return None

    def _handle_notification(self, client: str, message: jsonrpc.RpcMessage) -> None:
        if message.method == "notifications/cancelled":
            call = self._in_flight.get((client, message.parameters()["requestId"]))
            if call:
                call.cancel()

    async def _answer(
        self, request: Request, line: bytes, key: tuple[str, jsonrpc.Id], stream: "_EventStream"
    ) -> bytes | None:
        """Returns None if the client cancels the request, or hangs up."""
        answer = None
        async with trio.open_nursery() as nursery:
            self._in_flight[key] = nursery.cancel_scope
            nursery.start_soon(_cancel_on_disconnect, request, nursery.cancel_scope)
            try:
                answer = await self._exchange(request, line, stream)
            except (OSError, trio.BrokenResourceError, trio.TooSlowError):
                answer = jsonrpc.error(key[1], jsonrpc.INTERNAL_ERROR, _INTERRUPTED)
            except ProtocolError as error:
                answer = jsonrpc.error(key[1], jsonrpc.INTERNAL_ERROR, str(error))
            finally:
                self._in_flight.pop(key, None)
                nursery.cancel_scope.cancel()
        return answer

    @asynccontextmanager
    async def _sending(self, request: Request, line: bytes) -> AsyncIterator[trio.SocketStream]:
        """Gives the connection on which the line was sent."""
        first = request.scope["credential"].encode() + b"\n"
        if request.headers.get("mcp-protocol-version") == jsonrpc.STATELESS_VERSION:
            names = (name for name in request.headers if name.startswith(parameter_headers.PREFIX))
            first += jsonrpc.notification(jsonrpc.HEADERS, {it: ",".join(request.headers.getlist(it)) for it in names})
        with socket_address(self._home.session_socket(request.scope["sender"].id, "mcp")) as address:
            daemon = await trio.open_unix_socket(address)
        async with daemon:
            with trio.fail_after(_GREETING_SECONDS):
                await daemon.receive_some()
            await daemon.send_all(b"%b%b\n" % (first, line.replace(b"\n", b" ")))
            yield daemon

    async def _pass_answer_on(self, request: Request, line: bytes) -> None:
        """For the client's answer to a server's question."""
        with suppress(OSError, trio.BrokenResourceError, trio.TooSlowError), trio.move_on_after(_GREETING_SECONDS):
            async with self._sending(request, line) as daemon:
                await daemon.send_eof()
                await daemon.receive_some()

    async def _exchange(self, request: Request, line: bytes, stream: "_EventStream") -> bytes:
        """Streams the notifications, and returns the answer. A GET has no answer, so it never returns."""
        async with self._sending(request, line) as daemon, aclosing(_lines(daemon)) as lines:
            async for reply in lines:
                if reply and jsonrpc.decode(reply).method:
                    await stream.event(reply)
                elif reply and request.method == "POST":
                    return reply
                else:
                    await stream.ping()
        raise ConnectionError


class _EventStream:
    def __init__(self, send: Send) -> None:
        self._send = send
        self.started = False

    async def event(self, data: bytes) -> None:
        await self._body(b"event: message\ndata: %b\n\n" % data.replace(b"\r", b" ").strip(), more=True)

    async def ping(self) -> None:
        await self._body(b": ping\n\n", more=True)

    async def close(self) -> None:
        await self._body(b"", more=False)

    async def _body(self, body: bytes, *, more: bool) -> None:
        if not self.started:
            self.started = True
            headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


async def _lines(stream: trio.SocketStream) -> AsyncGenerator[bytes]:
    """Also yields an empty line whenever the stream has been quiet for a while."""
    reader = LineReader(2 * MAX_MESSAGE)
    while True:
        with trio.move_on_after(_QUIET_SECONDS) as quiet:
            if not (data := await stream.receive_some(1 << 18)):
                return
            reader.feed(data)
        if quiet.cancelled_caught:
            yield b""
        for line in iter(reader.take, None):
            yield line


async def _cancel_on_disconnect(request: Request, scope: trio.CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


def _meta_of(message: jsonrpc.RpcMessage) -> dict[str, Any]:
    return msgspec.convert(message.parameters().get("_meta") or {}, dict[str, Any])


def _header_error(request: Request, message: jsonrpc.RpcMessage) -> jsonrpc.Error | None:
    """A proxy may route or filter on these headers, so they must agree with the body."""
    meta, version = _meta_of(message), request.headers.get("mcp-protocol-version")
    if jsonrpc.VERSION_KEY not in meta:
        if version is None or version in jsonrpc.HANDSHAKE_VERSIONS or request.method == "GET":
            return None
        return jsonrpc.envelope_error({jsonrpc.VERSION_KEY: version})
    expected = {"mcp-protocol-version": meta[jsonrpc.VERSION_KEY], "mcp-method": message.method}
    if message.method in _NAME_KEYS:
        expected["mcp-name"] = message.parameters().get(_NAME_KEYS[message.method])
    for name, value in expected.items():
        if parameter_headers.decoded(request.headers.get(name, "")) != value:
            return jsonrpc.Error(jsonrpc.HEADER_MISMATCH, f"the {name} header doesn't match the body")
    return jsonrpc.envelope_error(meta)


def _whole_response(message: jsonrpc.RpcMessage, answer: bytes) -> Response:
    error = jsonrpc.decode(answer).error
    is_unknown = error and error.code == jsonrpc.METHOD_NOT_FOUND and jsonrpc.VERSION_KEY in _meta_of(message)
    is_mismatch = error and error.code == jsonrpc.HEADER_MISMATCH
    response = _json(answer, 404 if is_unknown else 400 if is_mismatch else 200)
    if message.method == "initialize":  # without a session id, a client opens no stream for notifications
        response.headers["mcp-session-id"] = secrets.token_hex(16)
    return response


def _json(body: bytes, status: int) -> Response:
    return Response(body, status, {"cache-control": "no-store"}, "application/json")
