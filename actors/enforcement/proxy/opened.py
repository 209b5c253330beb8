"""Carries a tunnel. For a host that has a secret or a path rule, the proxy is the other end of its TLS, and reads each
request.
"""

import re
import select
import socket
import ssl
from contextlib import ExitStack
from http import HTTPStatus

import h11
import trio

from barry.actors.enforcement.proxy.egress import (
    DIAL_SECONDS,
    HEAD_SECONDS,
    Destination,
    Egress,
    ProxyError,
    canonical,
    tunnel,
)
from barry.actors.enforcement.proxy.exchange import exchange, request_headers, serve_requests
from barry.actors.enforcement.proxy.peer import Peer
from barry.actors.enforcement.proxy.streams import BATCH_BYTES, Stream, TlsStream
from barry.ipc import sockets
from barry.policy.findings import quote

_TLS_HANDSHAKE = b"\x16"
_HTTP = re.compile(rb"[A-Z]+ /")


async def carry(
    client: socket.socket, already_read: bytes, server: socket.socket, destination: Destination, egress: Egress
) -> None:
    """`server` is connected already, since a client must hear that a host is denied or down before it sends."""
    if egress.opens(destination):
        already_read = already_read or await _first_bytes(client, server)
        # Under a path rule, junk before a request must not pass for another protocol.
        is_http = _HTTP.match(already_read) or (egress.judges_requests and already_read[:4] not in (b"", b"SSH-"))
        if already_read.startswith(_TLS_HANDSHAKE) or is_http:
            return await _serve(client, already_read, server, destination, egress)
        if not await egress.allows_other_protocols(destination):
            return None
        if not already_read and egress.judges_requests and not await _has_spoken(server):
            return None
    await sockets.send_all(server, already_read)
    return await tunnel(client, server)


async def _first_bytes(client: socket.socket, server: socket.socket) -> bytes:
    """The client's, or none if the server speaks first."""

    async def wait_for(sock: socket.socket) -> None:
        await trio.lowlevel.wait_readable(sock)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait_for, client)
        nursery.start_soon(wait_for, server)
    return await sockets.receive(client, BATCH_BYTES) if _is_readable(client) else b""


async def _has_spoken(server: socket.socket) -> bool:
    return _is_readable(server) and bool(await sockets.receive(server, 1, socket.MSG_PEEK))


def _is_readable(sock: socket.socket) -> bool:
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


async def _serve(
    client_socket: socket.socket, first: bytes, dialled: socket.socket, destination: Destination, egress: Egress
) -> None:
    is_secure, stream, server = first.startswith(_TLS_HANDSHAKE), Stream(client_socket, first), None
    if is_secure:
        stream = TlsStream(client_socket, egress.secrets.context_as(destination.host), first)
        with trio.move_on_after(HEAD_SECONDS) as waiting:
            await stream.shake_hands()
        if waiting.cancelled_caught:
            return
    client = Peer(stream, h11.SERVER)
    # A server with many sites could otherwise be asked, with this host's secret, for a site that was not judged.
    authority = str(canonical(destination)).removesuffix(":443" if is_secure else ":80").encode()

    async def handle(request: h11.Request) -> None:
        nonlocal server
        if not request.target.startswith(b"/") and (request.method, request.target) != (b"OPTIONS", b"*"):
            raise ProxyError(HTTPStatus.BAD_REQUEST, "Inside a tunnel, a request's target must be a path.")
        await egress.authorize_request(destination, await egress.uses_of(destination, request, request.target, client))
        swaps = egress.secrets.swaps_at(destination.host, destination.port, is_secure=is_secure)
        target, headers, on_body = egress.secrets.swap(
            swaps, destination.host, request.target, request_headers(request, swaps)
        )
        if (
            server
            and server.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}
            and not _is_readable(server.stream.socket)
        ):
            server.http.start_next_cycle()
        else:
            redialled.close()
            sock = redialled.enter_context(await egress.open_tunnel("CONNECT", destination)) if server else dialled
            server = Peer(await _secured(sock, destination, egress) if is_secure else Stream(sock), h11.CLIENT)
        forwarded = h11.Request(method=request.method, target=target, headers=[(b"Host", authority), *headers])
        await exchange(client, server, forwarded, swaps, on_body)

    with ExitStack() as redialled:
        await serve_requests(client, handle)
    if client.http.our_state is not h11.SEND_BODY:  # a body that is cut short must look it
        await stream.finish_sending()


async def _secured(sock: socket.socket, destination: Destination, egress: Egress) -> Stream:
    stream, cause = (
        TlsStream(sock, egress.secrets.verifying_context, server_name=canonical(destination).host),
        "no answer",
    )
    with trio.move_on_after(DIAL_SECONDS):
        try:
            await stream.shake_hands()
            return stream
        except OSError as error:
            cause = error.verify_message if isinstance(error, ssl.SSLCertVerificationError) else str(error)
    raise ProxyError(HTTPStatus.BAD_GATEWAY, f"Barry's proxy can't verify {quote(str(destination))}: {cause}.")
