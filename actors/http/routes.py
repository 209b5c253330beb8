"""The HTTP routes and their handlers.

A route under `/api` only names a bus request. That request is sent with the caller's own authority, so a route can
never permit more than the bus does.
"""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from barry.actors.daemon.authentication import identify
from barry.actors.http.admission import Admission, asks_for_a_page, json_response, read_body
from barry.actors.http.events import changed_topics
from barry.actors.http.mcp import McpEndpoint
from barry.actors.runtime.router import Router
from barry.home import Home
from barry.protocol import audit, checkpoints, gate, report, resolver, runs, schedules, sessions
from barry.protocol.actions import LONGEST_EVENT
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import OWNER, Refusal, Reply, Request, Scope, Sender, Unavailable
from barry.protocol.secrets import DeviceToken, RedeemCode, SignOut

API: dict[tuple[str, str], type[Request[Any]]] = {
    ("GET", "/api/status"): GetStatus,
    ("GET", "/api/sessions"): sessions.ListSessions,
    ("GET", "/api/sessions/{session}"): sessions.ReadTranscript,
    ("GET", "/api/sessions/{session}/cost"): sessions.ReadCost,
    ("GET", "/api/sessions/{session}/diff"): checkpoints.ReadSessionDiff,
    ("POST", "/api/sessions/{session}/turns"): sessions.SendTurn,
    ("POST", "/api/sessions/{session}/interrupt"): sessions.InterruptTurn,
    ("POST", "/api/sessions/{session}/stop"): sessions.StopSession,
    ("POST", "/api/sessions/{session}/undo"): checkpoints.UndoSession,
    ("GET", "/api/decisions"): audit.ReadLatest,
    ("GET", "/api/approvals"): gate.ListWaiting,
    ("POST", "/api/approvals/{id}"): gate.Approve,
    ("GET", "/api/policy"): resolver.ShowPolicy,
    ("POST", "/api/policy/check"): resolver.TryCall,
    ("GET", "/api/report"): report.ReadReport,
    ("GET", "/api/timeline"): report.ReadTimeline,
    ("GET", "/api/runs"): runs.ListRuns,
    ("GET", "/api/runs/{run}"): runs.ReadLog,
    ("GET", "/api/runs/{run}/diff"): checkpoints.ReadRunDiff,
    ("POST", "/api/runs/{run}/undo"): checkpoints.UndoRun,
    ("POST", "/api/runs/{run}/cancel"): runs.CancelRun,
    ("GET", "/api/schedules"): schedules.ListSchedules,
    ("GET", "/api/schedules/{schedule:path}"): schedules.ShowSchedule,
    ("POST", "/api/sign-out"): SignOut,
}
"""A request's fields come from the path, and from the query of a GET or the JSON body of a POST."""

_PUBLIC_PATHS = ("/console", "/api/pair", "/webhooks/github")
_LONGEST_BODY = 16 << 20
_EVENT_STATUS = {"accepted": 202, "repeat": 200, "unsigned": 401, "malformed": 400}
_CONSOLE = Path(__file__).with_name("console")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def application(router: Router, home: Home, hosts: Collection[str], *, is_external: bool) -> Starlette:
    files = {f"/console/{path.name}": path for path in _CONSOLE.iterdir() if path.suffix in _MEDIA_TYPES}
    api = [Route(path, partial(_forward, router, kind), methods=[method]) for (method, path), kind in API.items()]
    admission = Middleware(Admission, identify=partial(identify, router, home), hosts=hosts, public_paths=_PUBLIC_PATHS)
    routes = [
        *api,
        Route("/api/scopes", _scopes),
        Route("/api/events", partial(_events, router, home)),
        Route("/api/pair", partial(_pair, router), methods=["POST"]),
        Route("/webhooks/github", partial(_receive_event, router), methods=["POST"]),
        Route("/", RedirectResponse("/console/")),
        Route("/console", RedirectResponse("/console/")),
        Route("/console/", _file(_CONSOLE / "index.html")),
        *(Route(url, _file(path)) for url, path in files.items()),
    ]
    if not is_external:
        routes.append(Route("/mcp", McpEndpoint(home), methods=["GET", "POST"]))
    return Starlette(routes=routes, middleware=[admission], exception_handlers={HTTPException: _http_error})


def _file(path: Path, status: int = 200) -> Response:
    return Response(path.read_bytes(), status, headers=_PAGE_HEADERS, media_type=_MEDIA_TYPES[path.suffix])


def _http_error(request: HttpRequest, error: Any) -> Response:
    if error.status_code == 404 and asks_for_a_page(request.scope):
        return _file(_CONSOLE / "missing.html", 404)
    return json_response({"error": error.detail}, error.status_code, error.headers)


async def _forward(router: Router, kind: type[Request[Any]], incoming: HttpRequest) -> Response:
    sender = incoming.scope["sender"]
    if sender.kind == "session" or not sender.may_send(kind):
        raise HTTPException(403, "This credential doesn't open this route.")
    request = await _parse_request(incoming, kind, _LONGEST_BODY)
    return json_response(_for_json(await _call(router, request, sender)))


async def _scopes(incoming: HttpRequest) -> Response:
    sender = incoming.scope["sender"]
    return json_response(get_args(Scope) if sender == OWNER else sender.scopes)


async def _events(router: Router, home: Home, incoming: HttpRequest) -> Response:
    if incoming.scope["sender"].kind == "session":
        raise HTTPException(403, "This credential doesn't open this route.")
    topics = changed_topics(router, home, partial(identify, router, home, incoming.scope["credential"]))
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return StreamingResponse(topics, headers=headers, media_type="text/plain", background=BackgroundTask(topics.aclose))


async def _pair(router: Router, incoming: HttpRequest) -> Response:
    paired: DeviceToken = await _call(router, await _parse_request(incoming, RedeemCode, 1024), refusal_status=401)
    return json_response(paired)


async def _receive_event(router: Router, incoming: HttpRequest) -> Response:
    name, delivery, signature = (
        incoming.headers.get(header, "") for header in ("x-github-event", "x-github-delivery", "x-hub-signature-256")
    )
    received = schedules.EventReceipt("unsigned")
    if signature:
        event = schedules.ReceiveEvent(name, delivery, signature, await read_body(incoming, LONGEST_EVENT))
        received = await _call(router, event, refusal_status=503)
    return json_response(received, _EVENT_STATUS[received.outcome])


async def _parse_request(incoming: HttpRequest, kind: type[Request[Reply]], limit: int) -> Request[Reply]:
    try:
        if incoming.method != "POST":
            return msgspec.convert({**incoming.query_params, **incoming.path_params}, kind, strict=False)
        fields = msgspec.json.decode(await read_body(incoming, limit) or b"{}", type=dict[str, Any])
        return msgspec.convert(fields | incoming.path_params, kind)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, str(error)) from None


async def _call(router: Router, request: Request[Reply], sender: Sender = OWNER, *, refusal_status: int = 400) -> Reply:
    try:
        return await router.call(request, sender=sender)
    except Refusal as error:
        raise HTTPException(503 if isinstance(error, Unavailable) else refusal_status, str(error)) from None


def _for_json(reply: Any) -> Any:
    """Gives runs' outputs and times the form that the commands print, in place of the form that the bus carries."""
    match reply:
        case runs.Run(output=output):
            return msgspec.structs.asdict(reply) | {"output": msgspec.Raw(output or "null")}
        case runs.RunPage():
            return {"runs": [*map(_for_json, reply.runs)], "cursor": reply.cursor}
        case runs.LogPage():
            lines = [msgspec.structs.asdict(line) | {"time": audit.timestamp(line.time)} for line in reply.lines]
            return {"run": _for_json(reply.run), "lines": lines, "cursor": reply.cursor}
    return reply
