"""HTTP from a client that knows it is talking to a proxy: CONNECT, and requests for whole `http://` URLs."""

import re
import socket
from http import HTTPStatus

import h11

from barry.actors.enforcement.proxy.egress import Destination, Egress, ProxyError, canonical
from barry.actors.enforcement.proxy.exchange import exchange, request_headers, serve_requests
from barry.actors.enforcement.proxy.opened import carry
from barry.actors.enforcement.proxy.peer import Peer
from barry.actors.enforcement.proxy.streams import Stream
from barry.ipc import sockets

_AUTHORITY = r"(?:\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<plain>[^\[\]:/?#@\\]+))(?::(?P<port>[0-9]{1,5}))?"
_TUNNEL = re.compile(_AUTHORITY)
_URL = re.compile(rf"(?i:http)://{_AUTHORITY}(?P<path>[/?].*)?")


async def serve(sock: socket.socket, egress: Egress) -> None:
    client = Peer(Stream(sock), h11.SERVER)

    async def handle(request: h11.Request) -> None:
        admitted = egress.admit(dict(request.headers).get(b"proxy-authorization", b""))
        await (_connect if request.method == b"CONNECT" else _forward)(client, request, admitted)

    await serve_requests(client, handle)


def _parse_destination(parts: re.Match[str] | None, default_port: int, form: str) -> Destination:
    if not (parts and 0 < (port := int(parts["port"] or default_port)) < 65536):
        raise ProxyError(HTTPStatus.BAD_REQUEST, f"Barry's proxy needs the request's target as {form}.")
    return Destination(parts["bracketed"] or parts["plain"], port)


async def _connect(client: Peer, request: h11.Request, egress: Egress) -> None:
    destination = _parse_destination(_TUNNEL.fullmatch(request.target.decode("latin-1")), 0, "HOST:PORT")
    if not isinstance(client.http.next_event(), h11.EndOfMessage):
        raise ProxyError(HTTPStatus.BAD_REQUEST, "A CONNECT request takes no body.")
    with await egress.open_tunnel("CONNECT", destination) as server:
        await sockets.send_all(client.stream.socket, b"HTTP/1.1 200 Connection established\r\n\r\n")
        await carry(client.stream.socket, client.http.trailing_data[0], server, destination, egress)


async def _forward(client: Peer, request: h11.Request, egress: Egress) -> None:
    parts = _URL.fullmatch(request.target.decode("latin-1"))
    destination = _parse_destination(parts, 80, "a whole http:// URL; for https://, use CONNECT")
    assert parts
    target = ("/" + (parts["path"] or "").removeprefix("/")).encode("latin-1")
    outbound = await egress.open_for_request(destination, await egress.uses_of(destination, request, target, client))
    with outbound.socket:
        swaps = egress.secrets.swaps_at(destination.host, destination.port, is_secure=False)
        target, headers, on_body = egress.secrets.swap(swaps, destination.host, target, request_headers(request, swaps))
        # `Host` comes from the URL. Otherwise a server with many sites could be asked for a site that was not judged.
        authority = str(canonical(destination)).removesuffix(":80").encode()
        is_upgrade = any(name == b"Upgrade" for name, _ in headers)
        headers = [(b"Host", authority), *headers, *[(b"Connection", b"close")] * (not is_upgrade)]
        if outbound.upstream_proxy:
            target, headers = b"http://" + authority + target, [*headers, *outbound.upstream_proxy.headers]
        forwarded = h11.Request(method=request.method, target=target, headers=headers)
        await exchange(client, Peer(Stream(outbound.socket), h11.CLIENT), forwarded, swaps, on_body)
