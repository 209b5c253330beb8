"""Puts an MCP server behind a bearer token: `REQUIRED_TOKEN`, or with `OAUTH` those of a small authorization server.

With `CLIENT_SECRET` it registers no client, and knows only `ours`, with that secret.
Its refresh tokens work once. `POST /expire` ends every access token, and `GET /counts` says what has been issued.
Tokens are numbered, so that a later server can be brought to know those of an earlier one.
"""

import os
from collections import Counter
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

access, refresh, counts = set(), set(), Counter()


async def answer(request):
    base = f"http://{request.headers['host']}"
    match request.url.path:
        case "/.well-known/oauth-protected-resource/mcp":
            return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
        case "/.well-known/oauth-authorization-server":
            endpoints = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "registration")}
            if "CLIENT_SECRET" in os.environ:
                del endpoints["registration_endpoint"]
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return JSONResponse(
                {"issuer": base, "token_endpoint_auth_methods_supported": ["none", "client_secret_post"]}
                | endpoints
                | supported
            )
        case "/registration":
            return JSONResponse(await request.json() | {"client_id": "barry"}, 201)
        case "/authorization":
            query = request.query_params
            return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': 'yes', 'state': query['state']})}")
        case "/token":
            return issue(dict(parse_qsl((await request.body()).decode())))
        case "/expire":
            access.clear()
            return JSONResponse({})
        case "/counts":
            return JSONResponse(counts)
    if request.headers.get("authorization", "").removeprefix("Bearer ") in {*access, os.environ.get("REQUIRED_TOKEN")}:
        return None
    challenge = f'Bearer resource_metadata="{base}/.well-known/oauth-protected-resource/mcp"'
    return JSONResponse({}, 401, {"www-authenticate": challenge})


def issue(form):
    if (secret := os.environ.get("CLIENT_SECRET")) and (form["client_id"], form.get("client_secret")) != (
        "ours",
        secret,
    ):
        return JSONResponse({"error": "invalid_client"}, 401)
    if form["grant_type"] == "refresh_token" and form["refresh_token"] not in refresh:
        return JSONResponse({"error": "invalid_grant"}, 400)
    counts[form["grant_type"]] += 1
    tokens = {f"{kind}_token": f"oauth-{kind}-{counts.total()}" for kind in ("access", "refresh")}
    refresh.discard(form.get("refresh_token"))
    refresh.add(tokens["refresh_token"])
    access.add(tokens["access_token"])
    return JSONResponse(tokens | {"token_type": "Bearer", "expires_in": 3600})


def protect(app):
    async def protected(scope, receive, send):
        is_guarded = scope["type"] == "http" and {"OAUTH", "REQUIRED_TOKEN"} & os.environ.keys()
        response = await answer(Request(scope, receive)) if is_guarded else None
        await (response or app)(scope, receive, send)

    return protected
