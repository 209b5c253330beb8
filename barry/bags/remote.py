"""`python -m barry.bags.remote`: presents an MCP server on HTTP as a server on stdio.

This way the daemon treats every upstream server alike, and neither waits on a network nor holds an OAuth client. The
settings come in an environment variable, since they hold credentials.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from typing import Any, NoReturn
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types
import msgspec
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.shared.inbound import NAME_BEARING_METHODS
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from barry.bags import parameter_headers
from barry.bags.oauth import client_options, oauth_for
from barry.protocol import jsonrpc
from barry.protocol.framing import MAX_MESSAGE
from barry.protocol.mcp import REMOTE_VARIABLE, Remote
from barry.protocol.messages import first_error

_SESSION_ID = "mcp-session-id"
_ABOUT_THE_SESSION = re.compile(rb"(?i)session|initiali[sz]")
_PING = {"jsonrpc": "2.0", "id": "barry-ping", "method": "ping"}
_PING_HEADERS = (_SESSION_ID, "mcp-protocol-version", "accept")
_LONGEST_CAUSE = 300


class _Client(httpx2.AsyncClient):
    """Shakes hands again with a server that has forgotten its session, where the SDK would fail every call."""

    def __init__(self, remote: Remote, auth: Any, on_older_transport: Callable[[], None] | None) -> None:
        super().__init__(headers=remote.headers, auth=auth, **client_options(remote.url))
        self._login_command, self._on_older_transport = remote.login and remote.login.command, on_older_transport
        self._handshake: list[httpx2.Request] = []
        self._session_id: str | None = None
        self._renewing = anyio.Lock()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await self._send_in_session(request, options)
        is_first = not self._handshake
        if len(self._handshake) < 2:
            self._handshake.append(request)  # `initialize`, and the notification that follows it
        response = await self._send_in_session(request, options)
        if is_first and self._on_older_transport and await _is_from_an_sse_server(response):
            self._on_older_transport()
            await anyio.sleep_forever()
        if _SESSION_ID in request.headers and await self._was_refused_unread(request, response):
            await self._renew(request.headers[_SESSION_ID])
            response = await self._send_in_session(request, options)
        return await self._with_its_cause(request, response) if response.is_error else response

    async def _was_refused_unread(self, request: httpx2.Request, response: httpx2.Response) -> bool:
        """Servers word that in many ways, so the proof is that a ping in the same session is refused too."""
        if not await _may_refuse_the_session(request, response):
            return False
        headers = {name: request.headers[name] for name in _PING_HEADERS if name in request.headers}
        ping = self.build_request("POST", request.url, headers=headers, json=_PING)
        try:
            async with aclosing(await super().send(ping, stream=True)) as answer:
                return await _may_refuse_the_session(ping, answer)
        except (httpx2.TransportError, AuthorizationRequiredError):
            return False

    async def _with_its_cause(self, request: httpx2.Request, response: httpx2.Response) -> httpx2.Response:
        """The SDK would drop the status and the text, and over SSE would leave the call unanswered."""
        said, wait = (
            " ".join((await response.aread()).decode(errors="replace").split()),
            response.headers.get("retry-after"),
        )
        cause = f"{request.url.host} answers {response.status_code}" + f" (Retry-After: {wait})" * bool(wait)
        cause += f": {said[:_LONGEST_CAUSE]}" * bool(said)
        if not self._on_older_transport:
            _exit_with(cause)
        if _message_in(response.content) or (id := _message_in(request.content).get("id")) is None:
            return response
        answer = {"jsonrpc": "2.0", "id": id, "error": {"code": jsonrpc.INTERNAL_ERROR, "message": cause}}
        return httpx2.Response(200, json=answer, request=request)

    async def _renew(self, forgotten: str) -> None:
        async with self._renewing:
            if self._session_id not in (None, forgotten):  # another call has renewed it meanwhile
                return
            initialize, initialized = self._handshake
            greeting = await self._send_in_session(initialize, {})
            if not (greeting.is_success and _SESSION_ID in greeting.headers):
                _exit_with("the server has forgotten this connection. The next call opens a new one")
            self._session_id = greeting.headers[_SESSION_ID]
            await self._send_in_session(initialized, {})

    async def _send_in_session(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """Exits on a failure that would only recur. The SDK would report each as a plain error, and keep trying."""
        if self._session_id and _SESSION_ID in request.headers:
            request.headers[_SESSION_ID] = self._session_id
        try:
            response = await super().send(request, **options)
        except AuthorizationRequiredError:
            _exit_with(f"it needs a login. Run `{self._login_command}`")
        except httpx2.TransportError as error:
            if request.method != "POST":
                raise
            _exit_with(f"{request.url.host} can't be reached: {str(error) or type(error).__name__}")
        if request.method == "POST" and response.status_code == 401:
            _exit_with("the server wants credentials (401). Check its `headers`, or set `oauth: true`")
        return response


def _message_in(body: bytes) -> dict[str, Any]:
    """Empty unless the body is JSON-RPC."""
    with suppress(ValueError, RecursionError):
        return message if "jsonrpc" in (message := msgspec.json.decode(body, type=dict[str, Any])) else {}
    return {}


async def _is_from_an_sse_server(response: httpx2.Response) -> bool:
    """Such a server takes no POST at its own URL. A stateless one refuses `initialize` too, but in JSON-RPC."""
    if response.status_code not in (400, 404, 405):
        return False
    return not _message_in(await response.aread()) or response.status_code == 405


async def _may_refuse_the_session(request: httpx2.Request, response: httpx2.Response) -> bool:
    """An error with the request's own id shows that the server has read it, unless that error is about the session."""
    if response.status_code not in (400, 404):
        return False
    id = _message_in(await response.aread()).get("id")
    return (
        id is None or id != _message_in(request.content).get("id") or bool(_ABOUT_THE_SESSION.search(response.content))
    )


class Bridge:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._version: str | None = None
        self._schemas: dict[str, Any] = {}

    async def run(self) -> None:
        remote = self._remote
        auth = await oauth_for(remote.url, remote.login, remote.client) if remote.login else None
        async with stdio_server() as (requests, daemon):
            try:
                await self._relay_by_either_transport(auth, requests, daemon)
            except* Exception as errors:  # here, since leaving the block would wait for standard input to end
                _exit_for(remote, errors)

    async def _relay_by_either_transport(self, auth: Any, requests: Any, daemon: Any) -> None:
        remote, first, over_http = self._remote, await requests.receive(), anyio.CancelScope()
        async with _Client(remote, auth, over_http.cancel) as client:
            transport = streamable_http_client(remote.url, http_client=client, max_sse_event_size=MAX_MESSAGE)
            with over_http:
                return await self._relay(transport, first, requests, daemon)

        def new_client(*_: object, **options: object) -> httpx2.AsyncClient:
            return _Client(remote, auth, None)

        transport = sse_client(remote.url, httpx_client_factory=new_client, max_sse_event_size=MAX_MESSAGE)
        return await self._relay(transport, first, requests, daemon)

    async def _relay(self, transport: AbstractAsyncContextManager[Any], first: Any, requests: Any, daemon: Any) -> None:
        async def send(request: object) -> None:
            if isinstance(request, SessionMessage):
                metadata = ClientMessageMetadata(headers=self._headers(request))
                await server.send(SessionMessage(request.message, metadata))

        async with transport as (replies, server), anyio.create_task_group() as tasks:
            tasks.start_soon(self._pass_replies, replies, daemon)
            await send(first)
            async for request in requests:
                await send(request)
            tasks.cancel_scope.cancel()

    async def _pass_replies(self, replies: Any, daemon: Any) -> None:
        async for reply in replies:
            if isinstance(reply, SessionMessage):
                if isinstance(reply.message, mcp_types.JSONRPCResponse):
                    self._learn_from(reply.message.result)
                await daemon.send(SessionMessage(reply.message))
        _exit_with("the connection closed")

    def _learn_from(self, result: dict[str, Any]) -> None:
        self._version = self._version or result.get("protocolVersion")
        for tool in tools if isinstance(tools := result.get("tools"), list) else ():
            if isinstance(tool, dict) and isinstance(tool.get("inputSchema"), dict):
                self._schemas[str(tool.get("name"))] = tool["inputSchema"]

    def _headers(self, request: SessionMessage) -> dict[str, str]:
        method, params = getattr(request.message, "method", ""), getattr(request.message, "params", None) or {}
        schema = self._schemas.get(params["name"], {}) if method == "tools/call" else {}
        headers = parameter_headers.headers_for(schema, params.get("arguments", {}))
        if not (version := params.get("_meta", {}).get(jsonrpc.VERSION_KEY)):
            return headers | ({"mcp-protocol-version": self._version} if self._version else {})
        if name := params.get(NAME_BEARING_METHODS.get(method)):
            headers["mcp-name"] = parameter_headers.encoded(name)
        return headers | {"mcp-protocol-version": version, "mcp-method": method}


def _exit_for(remote: Remote, errors: BaseException) -> NoReturn:
    cause = first_error(errors)
    text = f"it answers {cause.response.status_code}" if isinstance(cause, httpx2.HTTPStatusError) else str(cause)
    _exit_with(f"{urlsplit(remote.url).hostname} can't be used: {text or type(cause).__name__}")


def _exit_with(reason: str) -> NoReturn:
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)  # a thread is still reading standard input


async def main() -> None:
    remote = msgspec.json.decode(os.environ[REMOTE_VARIABLE], type=Remote)
    try:
        await Bridge(remote).run()
    except* Exception as errors:
        _exit_for(remote, errors)


if __name__ == "__main__":
    anyio.run(main)
