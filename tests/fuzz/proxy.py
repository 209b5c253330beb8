"""The proxy between a client and made-up servers, all on socket pairs."""

import socket
from contextlib import suppress
from types import SimpleNamespace

import h11
import trio
import trio.testing

from barry.actors.enforcement.proxy.actor import serve_proxied
from barry.actors.enforcement.proxy.egress import Outbound, ProxyError, canonical
from barry.actors.enforcement.proxy.peer import Peer
from barry.actors.enforcement.proxy.secrets import ProxySecrets
from barry.actors.enforcement.proxy.streams import Stream
from barry.ipc import sockets
from barry.policy.hosts import parse_host
from barry.protocol.keeper import ProxySettings
from barry.protocol.policy import NetworkUse


def socket_pair():
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(False)
    return pair


async def read_to_the_end(sock):
    received = bytearray()
    with suppress(ConnectionResetError):
        while data := await sockets.receive(sock, 1 << 16):
            received += data
    return bytes(received)


class FakeEgress:
    """An egress that dials nothing. `seen` has each destination, and what each tunnel carried."""

    def __init__(self, nursery, answer):
        self._nursery, self._answer = nursery, answer
        self.seen = []
        self.secrets = ProxySecrets(SimpleNamespace(keeper=SimpleNamespace(proxy=ProxySettings(), swaps=())))

    def admit(self, header):
        return self

    def opens(self, destination):
        return False

    async def uses_of(self, destination, request, target, client):
        return (NetworkUse(destination.host, method=request.method.decode()),)

    async def open_for_request(self, destination, uses):
        return Outbound(self._open(uses[0].method, destination, self._serve_one_request), None)

    async def open_tunnel(self, method, destination):
        return self._open(method, destination, self._serve_tunnel)

    def _open(self, method, destination, serve):
        self.seen.append((method, destination))
        if not parse_host(destination.host) or destination.host.startswith("denied"):
            raise ProxyError(403, f"{destination} is denied.")
        near, far = socket_pair()
        self._nursery.start_soon(serve, far, method, destination)
        return near

    async def _serve_tunnel(self, sock, method, destination):
        with sock:
            self.seen.append(await read_to_the_end(sock))

    async def _serve_one_request(self, sock, method, destination):
        """It is the one that was judged, and no other rides behind it."""
        with sock, suppress(OSError):
            peer = Peer(Stream(sock), h11.SERVER)
            with suppress(h11.RemoteProtocolError):  # the client's body may be cut short
                if isinstance(request := await peer.receive(), h11.Request):
                    assert request.method == method.encode()
                    assert dict(request.headers)[b"host"].decode() == str(canonical(destination)).removesuffix(":80")
                while peer.http.their_state is h11.SEND_BODY:
                    await peer.receive()
                await sockets.send_all(sock, self._answer)
                sock.shutdown(socket.SHUT_WR)
                assert not peer.http.trailing_data[0] + await read_to_the_end(sock)


def converse(pieces, answer):
    """Where the proxy went, and what it told the client."""

    async def serve(sock, egress):
        with sock, suppress(OSError):
            await serve_proxied(sock, egress)

    async def send_pieces(sock):
        with suppress(OSError):
            for piece in pieces:
                await sockets.send_all(sock, piece)
                await trio.testing.wait_all_tasks_blocked()
            sock.shutdown(socket.SHUT_WR)

    async def main():
        client, theirs = socket_pair()
        with client:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, theirs, egress := FakeEgress(nursery, answer))
                nursery.start_soon(send_pieces, client)
                received = await read_to_the_end(client)
        assert trio.current_time() == 0, "it waited for a time-out, though both sides had finished"
        return egress.seen, received[:12]

    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=1))
