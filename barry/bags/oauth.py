"""The HTTP and OAuth clients for a remote MCP server."""

import ipaddress
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings, UserAuth

from barry.protocol.mcp import Login
from barry.protocol.messages import Refusal
from barry.protocol.policy import OAuthClient
from barry.system.tls import trusted_context

_ANY_LOOPBACK_PORT = "http://127.0.0.1:0/callback"


def http_client(url: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(**client_options(url))


def client_options(url: str) -> dict[str, Any]:
    """Loopback bypasses any upstream proxy, which couldn't reach it."""
    host = urlsplit(url).hostname or ""
    is_local = host == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(host).is_loopback
    return {"trust_env": not is_local, "timeout": httpx2.Timeout(30, read=None), "verify": trusted_context()}


async def oauth_for(url: str, login: Login, client: OAuthClient | None) -> UserAuth:
    """Raises `Refusal`."""
    store = FileOAuthStore(login.folder, encryption_key=login.key)
    settings = {url: await _settings_for(url, client)} if client else {}
    app = OAuthApp("Barry", store=store, http_client_factory=lambda: http_client(url), server_settings=settings)
    return app.auth(url, user_id="owner")


async def _settings_for(url: str, client: OAuthClient) -> ServerSettings:
    issuer = client.issuer or await _issuer_of(url)
    return ServerSettings(
        client=RegisteredClient(issuer=issuer, client_id=client.client_id, client_secret=client.client_secret),
        scopes=client.scopes,
        redirect_uri=client.redirect_uri or _ANY_LOOPBACK_PORT,
        allow_fixed_redirect_uri=True,  # the client is registered with one issuer, so no other could mix its code up
    )


async def _issuer_of(url: str) -> str:
    parts = urlsplit(url)
    async with http_client(url) as http:
        usual = f"{parts.scheme}://{parts.netloc}/.well-known/oauth-protected-resource"
        addresses = [usual + path for path in (parts.path, parts.path.rstrip("/"), "")]
        with suppress(httpx2.HTTPError):
            async with http.stream(
                "POST", url, json={"jsonrpc": "2.0", "id": 0, "method": "ping"}, timeout=30
            ) as refusal:
                named = re.findall(r'resource_metadata="([^"]+)"', refusal.headers.get("www-authenticate", ""))
            addresses[:0] = [it for it in named if urlsplit(it)[:2] == parts[:2]]  # only at the server itself
        for address in dict.fromkeys(addresses):
            with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
                return str((await http.get(address, timeout=30)).json()["authorization_servers"][0])
    raise Refusal(f"{parts.hostname} names no authorization server. Give its URL as `oauth.issuer`.")
