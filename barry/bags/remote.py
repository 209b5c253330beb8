"""`python -m barry.bags.remote`: presents a streamable HTTP MCP server as a server on stdio.

This way the daemon treats every upstream server alike, and neither waits on a network nor holds an OAuth client. The
settings come in an environment variable, since they hold credentials.
"""

import ipaddress
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types
import msgspec
from mcp.client.oauth import AuthorizationRequiredError, FileOAuthStore, OAuthApp, UserAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from barry.protocol import jsonrpc
from barry.protocol.framing import MAX_MESSAGE
from barry.protocol.mcp import REMOTE_VARIABLE, Login, Remote
from barry.protocol.messages import first_error


class _Client(httpx2.AsyncClient):
    login_command = ""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Exits on a failure that would only recur. The SDK would report each as a plain error, and keep trying."""
        try:
            response = await super().send(request, **options)
        except AuthorizationRequiredError:
            _exit_with(f"it needs a login. Run `{self.login_command}`")
        except httpx2.TransportError as error:
            if request.method != "POST":
                raise
            _exit_with(f"{request.url.host} can't be reached: {str(error) or type(error).__name__}")
        if request.method == "POST" and response.status_code == 404 and "mcp-session-id" in request.headers:
            _exit_with("the server has forgotten this connection. The next call opens a new one")
        if request.method == "POST" and response.status_code == 401:
            _exit_with("the server wants credentials (401). Check its `headers`, or set `oauth: true`")
        return response


def http_client(url: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(**_options_for(url))


def _options_for(url: str) -> dict[str, Any]:
    """Loopback bypasses any upstream proxy, which couldn't reach it."""
    host = urlsplit(url).hostname or ""
    is_local = host == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(host).is_loopback
    return {"trust_env": not is_local, "timeout": httpx2.Timeout(30, read=None)}


def oauth_for(url: str, login: Login) -> UserAuth:
    store = FileOAuthStore(login.folder, encryption_key=login.key)
    return OAuthApp("Barry", store=store, http_client_factory=lambda: http_client(url)).auth(url, user_id="owner")


class Bridge:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._version: str | None = None

    async def run(self) -> None:
        remote = self._remote
        auth = oauth_for(remote.url, remote.login) if remote.login else None
        client = _Client(headers=remote.headers, auth=auth, **_options_for(remote.url))
        client.login_command = remote.login.command if remote.login else ""
        async with (
            client,
            streamable_http_client(remote.url, http_client=client, max_sse_event_size=MAX_MESSAGE) as (replies, server),
            stdio_server() as (requests, daemon),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._pass_replies, replies, daemon)
            async for request in requests:
                if isinstance(request, SessionMessage):
                    await server.send(
                        SessionMessage(request.message, ClientMessageMetadata(headers=self._headers(request)))
                    )
            tasks.cancel_scope.cancel()

    async def _pass_replies(self, replies: Any, daemon: Any) -> None:
        async for reply in replies:
            if isinstance(reply, SessionMessage):
                if isinstance(reply.message, mcp_types.JSONRPCResponse):
                    self._version = self._version or reply.message.result.get("protocolVersion")
                await daemon.send(SessionMessage(reply.message))
        _exit_with("the connection closed")

    def _headers(self, request: SessionMessage) -> dict[str, str]:
        method, params = getattr(request.message, "method", ""), getattr(request.message, "params", None) or {}
        if not (version := params.get("_meta", {}).get(jsonrpc.VERSION_KEY)):
            return {"mcp-protocol-version": self._version} if self._version else {}
        name = params.get(NAME_BEARING_METHODS.get(method))
        return {"mcp-protocol-version": version, "mcp-method": method} | (
            {"mcp-name": encode_header_value(name)} if name else {}
        )


def _exit_with(reason: str) -> NoReturn:
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)  # a thread is still reading standard input


async def main() -> None:
    remote = msgspec.json.decode(os.environ[REMOTE_VARIABLE], type=Remote)
    try:
        await Bridge(remote).run()
    except* Exception as errors:
        cause = first_error(errors)
        _exit_with(f"{urlsplit(remote.url).hostname} can't be used: {str(cause) or type(cause).__name__}")


if __name__ == "__main__":
    anyio.run(main)
