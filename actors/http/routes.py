"""What each route does.

A route under `/api` only names a bus request. It is sent with the caller's own authority, so a route can never
open more than its request does.
"""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from barry.actors.daemon.authentication import holder_of
from barry.actors.http.admission import Admission, as_json, body_of
from barry.actors.http.mcp import McpEndpoint
from barry.actors.runtime.router import Router
from barry.home import Home
from barry.protocol import audit, gate, resolver, runs, schedules, sessions
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import OWNER, Refusal, Reply, Request, Scope, Sender, Unavailable
from barry.protocol.secrets import Paired, RedeemCode, SignOut

API: dict[tuple[str, str], type[Request[Any]]] = {
    ("GET", "/api/status"): GetStatus,
    ("GET", "/api/sessions"): sessions.ListSessions,
    ("GET", "/api/sessions/{session}"): sessions.ReadTranscript,
    ("POST", "/api/sessions/{session}/turns"): sessions.SendTurn,
    ("POST", "/api/sessions/{session}/interrupt"): sessions.InterruptTurn,
    ("POST", "/api/sessions/{session}/stop"): sessions.StopSession,
    ("GET", "/api/decisions"): audit.ReadLatest,
    ("GET", "/api/approvals"): gate.ListWaiting,
    ("POST", "/api/approvals/{id}"): gate.Approve,
    ("GET", "/api/policy"): resolver.ShowPolicy,
    ("POST", "/api/policy/check"): resolver.TryCall,
    ("GET", "/api/runs"): runs.ListRuns,
    ("GET", "/api/runs/{run}"): runs.ReadLog,
    ("POST", "/api/runs/{run}/cancel"): runs.CancelRun,
    ("GET", "/api/schedules"): schedules.ListSchedules,
    ("GET", "/api/schedules/{schedule:path}"): schedules.ShowSchedule,
    ("POST", "/api/sign-out"): SignOut,
}
"""A request's fields come from the path, and from the query of a GET or the JSON body of a POST."""

_OPEN = ("/console", "/api/pair", "/webhooks/github")
_LONGEST_BODY = 16 << 20
_LONGEST_EVENT = 25 << 20  # GitHub's own limit
_EVENT_STATUS = {"accepted": 202, "repeat": 200, "unsigned": 401, "malformed": 400, "too large": 413}
_CONSOLE = Path(__file__).with_name("console")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def application(router: Router, home: Home, hosts: Collection[str], *, is_outside: bool) -> Starlette:
    files = {f"/console/{path.name}": path for path in _CONSOLE.iterdir() if path.suffix in _MEDIA_TYPES}
    return Starlette(
        routes=[
            *(Route(path, partial(_ask, router, kind), methods=[method]) for (method, path), kind in API.items()),
            Route("/api/scopes", _scopes),
            Route("/api/pair", partial(_pair, router), methods=["POST"]),
            Route("/webhooks/github", partial(_receive_event, router), methods=["POST"]),
            Route("/console", RedirectResponse("/console/")),
            *(Route(url, _file(path)) for url, path in ({"/console/": _CONSOLE / "index.html"} | files).items()),
            *([] if is_outside else [Route("/mcp", McpEndpoint(home), methods=["GET", "POST"])]),
        ],
        middleware=[Middleware(Admission, identify=partial(holder_of, router, home), hosts=hosts, open=_OPEN)],
        exception_handlers={HTTPException: _http_error},
    )


def _file(path: Path) -> Response:
    return Response(path.read_bytes(), headers=_PAGE_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


def _http_error(request: HttpRequest, error: Any) -> Response:
    return as_json({"error": error.detail}, error.status_code, error.headers)


async def _ask(router: Router, kind: type[Request[Any]], call: HttpRequest) -> Response:
    sender = call.scope["sender"]
    if sender.kind == "session" or not sender.may_send(kind):
        raise HTTPException(403, "This credential doesn't open this route.")
    return as_json(_with_outputs(await _call(router, await _read(call, kind, _LONGEST_BODY), sender)))


async def _scopes(call: HttpRequest) -> Response:
    sender = call.scope["sender"]
    return as_json(get_args(Scope) if sender == OWNER else sender.scopes)


async def _pair(router: Router, call: HttpRequest) -> Response:
    paired: Paired = await _call(router, await _read(call, RedeemCode, 1024), refused=401)
    return as_json(paired)


async def _receive_event(router: Router, call: HttpRequest) -> Response:
    name, delivery, signature = (
        call.headers.get(it, "") for it in ("x-github-event", "x-github-delivery", "x-hub-signature-256")
    )
    received = schedules.Received("unsigned")
    if signature:
        event = schedules.ReceiveEvent(name, delivery, signature, await body_of(call, _LONGEST_EVENT))
        received = await _call(router, event, refused=503)
    return as_json(received, _EVENT_STATUS[received.outcome])


async def _read(call: HttpRequest, kind: type[Request[Reply]], limit: int) -> Request[Reply]:
    try:
        if call.method != "POST":
            return msgspec.convert({**call.query_params, **call.path_params}, kind, strict=False)
        fields = msgspec.json.decode(await body_of(call, limit) or b"{}", type=dict[str, Any])
        return msgspec.convert(fields | call.path_params, kind)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, str(error)) from None


async def _call(router: Router, request: Request[Reply], sender: Sender = OWNER, *, refused: int = 400) -> Reply:
    try:
        return await router.call(request, sender=sender)
    except Refusal as error:
        raise HTTPException(503 if isinstance(error, Unavailable) else refused, str(error)) from None


def _with_outputs(reply: Any) -> Any:
    """Outputs and times as the commands print them, and not as the bus carries them."""
    match reply:
        case runs.Run(output=output):
            return msgspec.structs.asdict(reply) | {"output": msgspec.Raw(output or "null")}
        case runs.RunPage():
            return {"runs": [*map(_with_outputs, reply.runs)], "cursor": reply.cursor}
        case runs.LogPage():
            lines = [msgspec.structs.asdict(it) | {"time": audit.timestamp(it.time)} for it in reply.lines]
            return {"run": _with_outputs(reply.run), "lines": lines, "cursor": reply.cursor}
    return reply
