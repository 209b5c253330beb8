"""Checks the host, origin and credential of each HTTP request.

No address earns trust, and no cookie is used, so another site's page has no authority to borrow.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
import trio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from barry.protocol.messages import Refusal, Sender, Unavailable
from barry.secrets.tokens import parse_bearer
from barry.wording import in_bytes

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_BODY_SECONDS = 30


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff", **(headers or {})}
    return Response(msgspec.json.encode(value, enc_hook=str), status, headers, "application/json")


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    with suppress(ClientDisconnect), trio.move_on_after(_BODY_SECONDS):
        async for part in request.stream():
            body += part
            if len(body) > limit:
                raise HTTPException(413, f"The body is over the limit of {in_bytes(limit)}.")
        return bytes(body)
    raise HTTPException(408, "The body did not arrive.")


def asks_for_a_page(scope: Scope) -> bool:
    """Whether a browser has gone to an address outside the API, where no route serves data."""
    is_outside = not scope["path"].startswith(("/api", "/mcp"))
    return is_outside and scope["method"] == "GET" and "text/html" in Headers(scope=scope).get("accept", "")


class Admission:
    """Middleware for every path. Each of the `public_paths` checks a code or a signature itself, or serves no data."""

    def __init__(
        self,
        app: ASGIApp,
        identify: Callable[[str], Awaitable[Sender]],
        hosts: Collection[str],
        public_paths: Collection[str],
    ) -> None:
        self._app, self._identify, self._hosts, self._public_paths = app, identify, hosts, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        return await (await self._refusal(scope) or self._app)(scope, receive, send)

    async def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if reason := self._host_or_origin_error(headers, is_mcp=scope["path"] == "/mcp"):
            return json_response({"error": reason}, 403)
        is_public = scope["path"] == "/" or any(
            f"{scope['path']}/".startswith(f"{path}/") for path in self._public_paths
        )
        if is_public or asks_for_a_page(scope):
            return None
        credential = parse_bearer(headers.get("authorization", "")) or headers.get("x-barry-secret", "")
        try:
            scope["sender"], scope["credential"] = await self._identify(credential), credential
        except Unavailable as error:
            return json_response({"error": str(error)}, 503)
        except Refusal:
            advice = "Send a valid credential, as a bearer token or in x-barry-secret."
            return json_response({"error": advice}, 401, {"www-authenticate": "Bearer"})
        return None

    def _host_or_origin_error(self, headers: Headers, *, is_mcp: bool) -> str | None:
        """Stops DNS rebinding, in which a web page reaches Barry through a name that points at this machine."""
        host = headers.get("host", "").lower()
        try:
            name, origin = urlsplit(f"//{host}").hostname, urlsplit(headers.get("origin", f"//{host}").lower())
        except ValueError:
            return "The Host or Origin header makes no sense."
        if name not in (*LOOPBACK_NAMES, *self._hosts):
            return "Barry doesn't answer to this host name. `http.hosts`, in its settings, lists the others."
        if is_mcp and name not in LOOPBACK_NAMES:
            return "/mcp is served on loopback only."
        if origin.netloc != host and not (is_mcp and origin.hostname in LOOPBACK_NAMES):
            return "Barry takes no request from another origin."
        return None
