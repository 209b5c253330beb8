"""HTTP from a client that knows it is talking to a proxy: CONNECT, and requests for whole `http://` URLs."""

import re
import socket
from contextlib import suppress
from http import HTTPStatus

import h11
import trio

from barry.actors.enforcement.proxy.egress import (
    HEAD_SECONDS,
    IDLE_SECONDS,
    Destination,
    Egress,
    Outbound,
    ProxyError,
    canonical,
    tunnel,
)
from barry.actors.enforcement.proxy.peer import Peer
from barry.ipc import sockets

_AUTHORITY = r"(?:\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<plain>[^\[\]:/?#@\\]+))(?::(?P<port>[0-9]{1,5}))?"
_TUNNEL = re.compile(_AUTHORITY)
_URL = re.compile(rf"(?i:http)://{_AUTHORITY}(?P<path>[/?].*)?")
_READ_METHODS = (b"GET", b"HEAD", b"OPTIONS")
_HOP_BY_HOP = b"""connection keep-alive proxy-authenticate proxy-authorization proxy-connection te upgrade""".split()
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_LONGEST_PHRASE = 300


async def serve(sock: socket.socket, egress: Egress) -> None:
    client = Peer(sock, h11.SERVER)
    try:
        while request := await _next_request(client):
            if request.method == b"CONNECT":
                await _connect(client, request, egress)
                return
            await _forward(client, request, egress)
            if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.http.start_next_cycle()
    except h11.RemoteProtocolError as error:
        too_large = error.error_status_hint == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        cause = "its head is over the limit of 64 KiB" if too_large else "it is not valid HTTP/1.1"
        await _refuse(client, ProxyError(431 if too_large else 400, f"Barry's proxy can't read the request: {cause}."))
    except ProxyError as error:
        await _refuse(client, error)


async def _next_request(client: Peer) -> h11.Request | None:
    with trio.move_on_after(HEAD_SECONDS):
        event = await client.receive()
        return event if isinstance(event, h11.Request) else None
    if client.http.trailing_data[0]:
        raise ProxyError(HTTPStatus.REQUEST_TIMEOUT, f"The request's head took more than {HEAD_SECONDS} s to arrive.")
    return None


async def _refuse(client: Peer, error: ProxyError) -> None:
    """The status line has the reason too, since that is all that most clients show of a refused CONNECT."""
    body = f"{error.reason}\n".encode(errors="replace")
    phrase = re.sub(r"[^ -~]", "?", error.reason[:_LONGEST_PHRASE])
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    with trio.move_on_after(HEAD_SECONDS), suppress(h11.LocalProtocolError):  # an answer has begun, or takes no body
        await client.send(
            h11.Response(status_code=error.status, reason=phrase, headers=[*headers, ("Connection", "close")])
        )
        await client.send(h11.Data(body), h11.EndOfMessage())


def _parse_destination(parts: re.Match[str] | None, default_port: int, form: str) -> Destination:
    if not (parts and 0 < (port := int(parts["port"] or default_port)) < 65536):
        raise ProxyError(HTTPStatus.BAD_REQUEST, f"Barry's proxy needs the request's target as {form}.")
    return Destination(parts["bracketed"] or parts["plain"], port)


async def _connect(client: Peer, request: h11.Request, egress: Egress) -> None:
    destination = _parse_destination(_TUNNEL.fullmatch(request.target.decode("latin-1")), 0, "HOST:PORT")
    if not isinstance(client.http.next_event(), h11.EndOfMessage):
        raise ProxyError(HTTPStatus.BAD_REQUEST, "A CONNECT request takes no body.")
    with await egress.open_tunnel("CONNECT", destination) as server:
        await sockets.send_all(client.socket, b"HTTP/1.1 200 Connection established\r\n\r\n")
        await sockets.send_all(server, client.http.trailing_data[0])
        await tunnel(client.socket, server)


async def _forward(client: Peer, request: h11.Request, egress: Egress) -> None:
    parts = _URL.fullmatch(request.target.decode("latin-1"))
    destination = _parse_destination(parts, 80, "a whole http:// URL; for https://, use CONNECT")
    assert parts
    path = "/" + (parts["path"] or "").removeprefix("/")
    # Git's fetch is a POST that changes nothing.
    is_git_fetch = request.method == b"POST" and re.fullmatch(r"[^?#;]*/git-upload-pack", path)
    destination = destination._replace(writes=not (request.method in _READ_METHODS or is_git_fetch))
    outbound = await egress.open(request.method.decode(), destination)
    with outbound.socket:
        await _exchange(
            client, Peer(outbound.socket, h11.CLIENT), _request_to_forward(request, destination, path, outbound)
        )


def _request_to_forward(request: h11.Request, destination: Destination, path: str, outbound: Outbound) -> h11.Request:
    """`Host` comes from the URL. Otherwise a server with many sites could be asked for a site that was not judged."""
    authority = str(canonical(destination)).removesuffix(":80")
    headers = [(b"Host", authority.encode()), *_end_to_end_headers(request), (b"Connection", b"close")]
    if outbound.upstream_proxy:
        path, headers = f"http://{authority}{path}", [*headers, *outbound.upstream_proxy.headers]
    return h11.Request(method=request.method, target=path.encode("latin-1"), headers=headers)


def _end_to_end_headers(message: h11.Request | h11.Response | h11.InformationalResponse) -> list[tuple[bytes, bytes]]:
    values = (value for name, value in message.headers if name == b"connection")
    dropped = {
        b"host",
        *_HOP_BY_HOP,
        *(word.strip().lower() for value in values for word in value.split(b",")),
    } - _FRAMING
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # two framings are how one request is smuggled inside another
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


async def _exchange(client: Peer, server: Peer, request: h11.Request) -> None:
    """The two bodies flow at once, since a server may answer before it has read the whole request."""
    failure = ProxyError(HTTPStatus.GATEWAY_TIMEOUT, f"Nothing was sent either way for {IDLE_SECONDS} s.")

    async def forward_request() -> None:
        nonlocal failure
        try:
            await server.send(request)
            while client.http.their_state is h11.SEND_BODY:
                await server.send(_body_part(await client.receive()))
                scope.deadline = trio.current_time() + IDLE_SECONDS
        except h11.ProtocolError:
            failure = ProxyError(HTTPStatus.BAD_REQUEST, "The request's body is cut short, or wrongly framed.")
            scope.cancel()
        except OSError:
            with suppress(OSError):  # the server's answer may still be there to read
                server.socket.shutdown(socket.SHUT_WR)

    async with trio.open_nursery() as nursery:
        scope = nursery.cancel_scope
        nursery.start_soon(forward_request)
        try:
            while client.http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
                scope.deadline = trio.current_time() + IDLE_SECONDS
                event = await server.receive()
                if isinstance(event, h11.Response | h11.InformationalResponse):
                    head = type(event)(
                        status_code=event.status_code, reason=event.reason, headers=_end_to_end_headers(event)
                    )
                    await client.send(head)
                else:
                    await client.send(_body_part(event))
        except (h11.ProtocolError, OSError):
            failure = ProxyError(HTTPStatus.BAD_GATEWAY, "The server's answer is cut short, or is not valid HTTP.")
        scope.cancel()
    if client.http.our_state is h11.SEND_RESPONSE:
        raise failure


def _body_part(event: object) -> h11.Event:
    """Trailers are dropped, as the other side may have no framing that could carry them."""
    if isinstance(event, h11.Data):
        return h11.Data(event.data)
    if isinstance(event, h11.EndOfMessage):
        return h11.EndOfMessage()
    raise h11.RemoteProtocolError("the message ended early")
