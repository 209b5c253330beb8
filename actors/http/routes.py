"""Who may call over HTTP, and what each route does.

A route under `/api` only names a bus request. It is sent with the caller's own authority, so a route can never
open more than its request does.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from actors.authority import holder_of
from actors.http.mcp import McpEndpoint
from actors.runtime.router import Router
from barry.home import Home
from protocol.daemon import GetStatus
from protocol.messages import Refusal, Request, Unavailable
from protocol.sessions import ListSessions

API: dict[str, type[Request[Any]]] = {"/api/status": GetStatus, "/api/sessions": ListSessions}
"""A request's fields are its route's query parameters."""


def application(router: Router, home: Home) -> Starlette:
    return Starlette(
        routes=[
            *(Route(path, _endpoint(router, kind)) for path, kind in API.items()),
            Route("/mcp", McpEndpoint(home), methods=["GET", "POST"]),
        ],
        middleware=[Middleware(_RequireCredential, identify=partial(holder_of, router, home))],
        exception_handlers={HTTPException: _http_error},
    )


def _json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff", **(headers or {})}
    return Response(msgspec.json.encode(value, enc_hook=str), status, headers, "application/json")


def _http_error(request: HttpRequest, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)


class _RequireCredential:
    """Around every route, known or not."""

    def __init__(self, app: ASGIApp, identify: Callable[[str], Any]) -> None:
        self._app, self._identify = app, identify

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        credential = bearer.strip() if scheme.lower() == "bearer" else headers.get("x-barry-secret", "")
        respond = self._app
        try:
            scope["sender"], scope["credential"] = await self._identify(credential), credential
        except Unavailable as error:
            respond = _json({"error": str(error)}, 503)
        except Refusal:
            advice = "Send a valid credential, as a bearer token or in x-barry-secret."
            respond = _json({"error": advice}, 401, {"www-authenticate": "Bearer"})
        return await respond(scope, receive, send)


def _endpoint(router: Router, kind: type[Request[Any]]) -> Callable[[HttpRequest], Any]:
    async def endpoint(call: HttpRequest) -> Response:
        sender = call.scope["sender"]
        if sender.kind == "session" or not sender.may_send(kind):
            raise HTTPException(403, "This credential doesn't open this route.")
        try:
            return _json(await router.call(msgspec.convert(dict(call.query_params), kind, strict=False), sender=sender))
        except Unavailable as error:
            raise HTTPException(503, str(error)) from None
        except (Refusal, msgspec.ValidationError) as error:
            raise HTTPException(400, str(error)) from None

    return endpoint
