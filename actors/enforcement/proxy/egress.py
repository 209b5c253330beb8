"""Opens a session's outbound connections.

A name is judged before it is looked up. It is looked up once, and dialled only at an address that was judged too,
unless it is the harness's own endpoint or an upstream proxy looks it up.
"""

import hmac
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

import h11
import trio
from msgspec.structs import replace

from barry.actors.enforcement.proxy import graphql
from barry.actors.enforcement.proxy.peer import Peer
from barry.actors.enforcement.proxy.secrets import ProxySecrets
from barry.actors.enforcement.proxy.streams import Stream
from barry.actors.enforcement.proxy.upstream_proxy import UpstreamProxies, UpstreamProxy
from barry.actors.enforcement.session import GuardedSession
from barry.ipc import sockets
from barry.policy.findings import ALLOWED, quote, refusal
from barry.policy.hosts import Host, parse_host, url_destination
from barry.policy.requests import READ_METHODS, TUNNEL
from barry.protocol.policy import Call, Decision, NetworkUse
from barry.sandbox.rights import restricts_network
from barry.sandbox.variables import proxy_user
from barry.secrets.swapping import basic_login

HEAD_SECONDS = 30
DIAL_SECONDS = 30
IDLE_SECONDS = 3600

_LOOK_UP_SECONDS = 10
_OPTIONAL_LOOK_UP_SECONDS = 2
_ALLOW_ENDPOINT = Decision("allow", "The session's model and login are always reachable.")
_OVERRIDES = (b"x-http-method-override", b"x-http-method", b"x-method-override")
_ALLOW_OWN_SERVER = Decision("allow", "The server runs in the session's own sandbox.")


class ProxyError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = HTTPStatus(status), reason


class Destination(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Outbound(NamedTuple):
    socket: socket.socket
    upstream_proxy: UpstreamProxy | None
    """Set if the socket leads to an upstream proxy, and not to the destination."""


class Egress:
    def __init__(
        self,
        session: GuardedSession,
        endpoints: Iterable[str],
        upstream_proxies: UpstreamProxies,
        dial_own_server: Callable[[int], Awaitable[socket.socket | None]],
    ) -> None:
        """`endpoints` are the URLs of the harness's model and login, which no rule can deny."""
        self._session, self._upstream_proxies, self._dial_own_server = session, upstream_proxies, dial_own_server
        self._endpoints = {(parse_host(use.host or ""), use.port) for use in map(url_destination, endpoints)}
        self.secrets = ProxySecrets(session)
        self.judges_requests = restricts_network(session.compiled.policy)
        """If not, the session has a proxy only for its secrets, and the audit has none of its connections."""

    def admit(self, header: bytes) -> "Egress":
        """The egress for the client that has sent this `Proxy-Authorization`. Raises `ProxyError`.

        On the host's network, any process could use this session's stand-ins if there were no password.
        """
        settings = self._session.keeper.proxy
        user, _, password = (basic_login(header) or b"").partition(b":")
        if settings.password and not hmac.compare_digest(password, settings.password.encode()):
            raise ProxyError(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "This proxy serves only its own session.")
        for index, url in enumerate(settings.tools_proxies):
            if user == proxy_user(index).encode():
                for_the_tool = copy(self)
                for_the_tool._upstream_proxies = self._upstream_proxies.replaced_by(url)
                return for_the_tool
        return self

    def opens(self, destination: Destination) -> bool:
        if self._session.compiled.policy.is_rehearsal and not self._is_endpoint(destination):
            return True
        return bool((host := parse_host(destination.host)) and self.secrets.opens(host, destination.port))

    async def uses_of(
        self, destination: Destination, request: h11.Request, target: bytes, client: Peer
    ) -> tuple[NetworkUse, ...]:
        """Only a run needs to know whether a request that writes can be repeated."""
        uses = _uses_of(destination, request, target)
        if self._session.compiled.policy.run and len(uses) == 1 and await graphql.is_a_query(request, target, client):
            return (replace(uses[0], is_a_query=True),)
        return uses

    async def authorize_request(self, destination: Destination, uses: tuple[NetworkUse, ...]) -> None:
        """Raises `ProxyError`. For a request inside a tunnel, whose host has been judged."""
        if not (self.judges_requests or self._session.compiled.policy.run) or self._is_endpoint(destination):
            return
        call, method = Call(network=uses), uses[0].method or ""
        if self.judges_requests:
            _require_allow(await self._session.authorize(call, method))
        elif write := next((use for use in uses if use.is_a_send), None):
            _require_allow(await self._session.record_send(call, method, write.spelled) or ALLOWED)

    def _is_endpoint(self, destination: Destination) -> bool:
        return (parse_host(destination.host), destination.port) in self._endpoints

    async def allows_other_protocols(self, destination: Destination) -> bool:
        use = NetworkUse(destination.host, destination.port, spelled=f"{TUNNEL} {destination}", method=TUNNEL, path="")
        return await self._allows(use) or (await self._session.authorize(_call(use), TUNNEL)).verdict == "allow"

    async def open_for_request(self, destination: Destination, uses: tuple[NetworkUse, ...]) -> Outbound:
        if not self.judges_requests:
            await self.authorize_request(destination, uses)
        denied = [use for use in uses[1:] if not await self._allows(use)]
        return await self._open(uses[0].method or "", destination, (*denied, *uses)[0], tunnelled=False)

    async def _open(self, method: str, destination: Destination, use: NetworkUse, *, tunnelled: bool) -> Outbound:
        """Raises `ProxyError`. The caller closes the socket."""
        session = self._session
        if not (host := parse_host(destination.host)):
            denial = session.record(_call(use), method, refusal(f"{quote(destination.host)} is not a host."))
            raise ProxyError(HTTPStatus.FORBIDDEN, denial.reason)
        is_endpoint = (host, destination.port) in self._endpoints
        if not is_endpoint and _is_loopback(host) and (own_server := await self._dial_own_server(destination.port)):
            with ExitStack() as on_refusal:
                on_refusal.enter_context(own_server)
                _require_allow(session.record(_call(use), method, _ALLOW_OWN_SERVER))
                on_refusal.pop_all()
            return Outbound(own_server, None)
        proxy, addresses = None, []
        if is_endpoint or await self._allows(use):  # a denied name is never looked up, since it can carry data out
            proxy = self._upstream_proxy_for(host, destination.port, tunnelled=tunnelled)
            # Behind an upstream proxy, outside names often have no address that this machine can learn.
            addresses = await _look_up(host, _OPTIONAL_LOOK_UP_SECONDS if proxy else _LOOK_UP_SECONDS)
        if host.name and not is_endpoint:
            denied = [address for address in addresses if not await self._allows(replace(use, address=address))]
            addresses = [address for address in addresses if address not in denied]
            if denied and (proxy or not addresses):  # an upstream proxy picks the address, so all of them must pass
                use = replace(use, address=denied[0])
        call = _call(use)
        if self.judges_requests:
            _require_allow(
                session.record(call, method, _ALLOW_ENDPOINT) if is_endpoint else await session.authorize(call, method)
            )
        if proxy:
            addresses = await _look_up(parse_host(proxy.host) or Host(None), _LOOK_UP_SECONDS)
            return Outbound(await _dial(addresses, proxy.port, "the proxy that your environment names"), proxy)
        return Outbound(await _dial(addresses, destination.port, quote(str(destination))), None)

    async def open_tunnel(self, method: str, destination: Destination) -> socket.socket:
        use = NetworkUse(destination.host, destination.port, spelled=f"{method} {destination}")
        server, upstream_proxy = await self._open(method, destination, use, tunnelled=True)
        try:
            if upstream_proxy:
                await _ask_for_tunnel(server, upstream_proxy, destination)
        except BaseException:
            server.close()
            raise
        return server

    async def _allows(self, use: NetworkUse) -> bool:
        return (await self._session.judge(_call(use))).verdict == "allow"

    def _upstream_proxy_for(self, host: Host, port: int, *, tunnelled: bool) -> UpstreamProxy | None:
        try:
            return self._upstream_proxies.choose(host, port, tunnelled=tunnelled)
        except ValueError:  # the error's text may quote a password
            reason = "Barry can't use the proxy that your environment names: it must be http://HOST:PORT."
            raise ProxyError(HTTPStatus.BAD_GATEWAY, reason) from None


def _uses_of(destination: Destination, request: h11.Request, target: bytes) -> tuple[NetworkUse, ...]:
    """One for the request's method, and one for each that it asks the server to take in its place."""
    path, _, query = target.decode("latin-1").partition("#")[0].partition("?")
    overrides = [value.decode("latin-1") for name, value in request.headers if name in _OVERRIDES]
    overrides += [value for name, value in parse_qsl(query) if name == "_method"] if "method" in query else []
    methods = dict.fromkeys(method.strip().upper() for method in (request.method.decode(), *overrides))
    changes_nothing = re.fullmatch(
        r"[^;%]*/(?:git-upload-pack|-/npm/v1/security/(?:advisories/bulk|audits/quick))", path
    )
    return tuple(
        NetworkUse(
            destination.host,
            destination.port,
            writes=not (method in READ_METHODS or (method == "POST" and changes_nothing)),
            spelled=f"{method} {destination}{path if path != '/' else ''}",
            method=method,
            path=path,
        )
        for method in methods
    )


def _call(use: NetworkUse) -> Call:
    return Call(network=(use,))


def _require_allow(decision: Decision) -> None:
    if decision.verdict != "allow":
        raise ProxyError(HTTPStatus.FORBIDDEN, decision.reason)


async def tunnel(client: socket.socket, server: socket.socket) -> None:
    await sockets.relay(client, server, idle_seconds=IDLE_SECONDS)


def canonical(destination: Destination) -> Destination:
    """The destination in the spelling that was judged, so that the next hop can't read it another way."""
    host = parse_host(destination.host)
    return destination._replace(host=host.name or str(host.addresses[0])) if host else destination


def _is_loopback(host: Host) -> bool:
    return any(address.is_loopback for address in host.addresses)


async def _look_up(host: Host, seconds: float) -> list[str]:
    if host.addresses or not host.name:
        return [str(address) for address in host.addresses]
    with trio.move_on_after(seconds), suppress(OSError, UnicodeError):
        answers = await trio.socket.getaddrinfo(host.name.encode(), None, type=socket.SOCK_STREAM)
        hosts = filter(None, (parse_host(str(answer[4][0])) for answer in answers))
        return list(dict.fromkeys(str(address) for resolved in hosts for address in resolved.addresses))
    return []


async def _dial(addresses: Sequence[str], port: int, description: str) -> socket.socket:
    try:
        with trio.move_on_after(DIAL_SECONDS):
            return await sockets.dial(addresses, port)
    except OSError as error:
        cause = str(error.strerror).lower() if addresses else "its name has no address"
        raise ProxyError(HTTPStatus.BAD_GATEWAY, f"Barry's proxy can't reach {description}: {cause}.") from None
    raise ProxyError(HTTPStatus.GATEWAY_TIMEOUT, f"Barry's proxy had no answer from {description} in {DIAL_SECONDS} s.")


async def _ask_for_tunnel(server: socket.socket, upstream_proxy: UpstreamProxy, destination: Destination) -> None:
    peer, target = Peer(Stream(server), h11.CLIENT), str(canonical(destination)).encode()
    answer = "nothing"
    with trio.move_on_after(DIAL_SECONDS), suppress(OSError, h11.ProtocolError):
        await peer.send(
            h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *upstream_proxy.headers])
        )
        # Byte by byte, so that the first bytes of a server that speaks first stay in the socket.
        while not isinstance(event := await peer.receive(max_bytes=1), h11.Response | h11.ConnectionClosed):
            pass
        if isinstance(event, h11.Response):
            if 200 <= event.status_code < 300:
                return
            answer = str(event.status_code)
    raise ProxyError(
        HTTPStatus.BAD_GATEWAY, f"The proxy that your environment names answered {answer} for {destination}."
    )
